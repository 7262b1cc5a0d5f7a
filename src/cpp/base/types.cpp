#include "base/types.h"

namespace mercer {

// It is not inline, because the bindings call it for every matrix and would not vectorise it.
std::vector<Index> all_indices(Index count) {
  std::vector<Index> indices(count);
  std::iota(indices.begin(), indices.end(), Index{0});
  return indices;
}

}  // namespace mercer
