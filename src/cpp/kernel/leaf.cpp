#include "kernel/leaf.h"

#include "kernel/formula.h"
// CMake writes this list of the headers in profiles/.
#include "profile_headers.h"

namespace mercer {

const Profile& find_profile(std::string_view name) {
  const auto found = profiles_by_name().find(name);
  require(found != profiles_by_name().end(), "The kernel names an unknown profile.");
  return *found->second;
}

}  // namespace mercer
