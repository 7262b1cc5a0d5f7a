#include "simd/width.h"

#include "simd/packet.h"

namespace mercer {

int simd_width() { return 8 * sizeof(Packet<float>); }

}  // namespace mercer
