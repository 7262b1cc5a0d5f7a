// Reports the SIMD width of this variant.
#pragma once

namespace mercer {

// Returns the number of bits in a packet, for code that is compiled without SIMD flags.
int simd_width();

}  // namespace mercer
