// Reading a row at each lane's own place. Compiled once per instruction set.
//
// Each lane loads 16 bytes and the vectors are transposed, which gives all of a lane's neighbouring
// taps, or all of a pixel's channels, for less than one gather instruction costs.

namespace torch_ops::resample::TORCH_OPS_ISA {

using namespace simd::TORCH_OPS_ISA;

#include "pool/resample/filters.h"

inline constexpr int kQuad = 4;

template <class V>
struct Quad {
  V of[kQuad];
};

template <class V, size_t... kLane>
TORCH_OPS_INLINE auto joined(V low, V high, std::index_sequence<kLane...>) {
  return __builtin_shufflevector(low, high, kLane...);
}

// Piece p comes from base + offsets[p * step].
template <int kPieces = kVectorBytes / 16, class T>
TORCH_OPS_INLINE Vec<float, kQuad * kPieces> gather_pieces(const T* base, const int32_t* offsets,
                                                           int step) {
  if constexpr (kPieces == 1) {
    return load<Vec<float, kQuad>>(base + *offsets);
  } else {
    return joined(gather_pieces<kPieces / 2>(base, offsets, step),
                  gather_pieces<kPieces / 2>(base, offsets + kPieces / 2 * step, step),
                  std::make_index_sequence<kQuad * kPieces>{});
  }
}

// of[i][lane] is the i-th number from base + offsets[lane] on. For bytes, it is the i-th word.
template <class T>
TORCH_OPS_INLINE Quad<Vec<RealFor<T>>> gather(const T* base, const int32_t* offsets) {
  Quad<Vec<RealFor<T>>> quad{};
  TORCH_OPS_UNROLL
  for (int i = 0; i < kQuad; ++i) {
    if constexpr (std::is_same_v<T, double>) {
      TORCH_OPS_UNROLL
      for (int lane = 0; lane < kLanes<T>; ++lane) quad.of[i][lane] = base[offsets[lane] + i];
    } else {
      quad.of[i] = gather_pieces(base, offsets + i, kQuad);
    }
  }
  if constexpr (!std::is_same_v<T, double>) transpose_pieces<float>(quad.of);
  return quad;
}

// `count` elements that lie `stride` apart, in the type that they are computed in.
template <class T>
TORCH_OPS_INLINE void read_line(const T* source, int64_t stride, int count, RealFor<T>* line) {
  if (stride == 1) return convert(source, line, count);
  for (int i = 0; i < count; ++i) line[i] = load_real<RealFor<T>>(source + i * stride);
}

// Calls visit(T{}) with the type of an image that is computed in Real.
template <class Real, class Visit>
TORCH_OPS_INLINE void with_source_type(DType type, Visit visit) {
  with_pixel_type(type, [&](auto element) {
    if constexpr (std::is_same_v<RealFor<decltype(element)>, Real>) visit(element);
  });
}

}  // namespace torch_ops::resample::TORCH_OPS_ISA
