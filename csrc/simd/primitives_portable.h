// The operations that vector extensions lack or compile badly, for any processor and width.
// The other primitives_*.h files define the same names with intrinsics.

namespace torch_ops::simd::TORCH_OPS_ISA {

// a * b + c. Scalars round as vectors do, so that every route through a kernel gives the same bits.
template <class V>
TORCH_OPS_INLINE V multiply_add(V a, V b, V c) {
  return a * b + c;
}

// One lane per element, zero-extended.
template <class Narrow>
TORCH_OPS_INLINE Words load_widened(const Narrow* source) {
  const auto narrow = load<Vec<Narrow, kLanes<uint32_t>>>(source);
  return __builtin_convertvector(__builtin_convertvector(narrow, Vec<uint16_t, kLanes<uint32_t>>),
                                 Words);
}

// Each lane must fit the narrow type.
template <class Narrow>
TORCH_OPS_INLINE void store_narrowed(Narrow* target, Words value) {
  store(target,
        __builtin_convertvector(__builtin_convertvector(value, Vec<uint16_t, kLanes<uint32_t>>),
                                Vec<Narrow, kLanes<uint32_t>>));
}

TORCH_OPS_INLINE float load_half(const Half* source) { return to_real(*source); }

TORCH_OPS_INLINE Vec<float> load_halves(const Half* source) {
  const Words bits = load_widened(&source->bits);
  const auto magnitude = (Vec<int32_t>)(bits & 0x7fff);
  const Vec<int32_t> normal = (magnitude << 13) + (112 << 23);
  const Vec<float> subnormal = __builtin_convertvector(magnitude, Vec<float>) * 0x1p-24f;
  const Vec<int32_t> finite = magnitude < 0x400 ? (Vec<int32_t>)subnormal : normal;
  return (Vec<float>)((Words)(finite | ((magnitude >= 0x7c00) & 0x7f800000)) | (bits >> 15 << 31));
}

// Rounds to nearest, ties to even.
TORCH_OPS_INLINE void store_halves(Half* target, Vec<float> value) {
  const Words magnitude = (Words)value & 0x7fffffff;
  // Adding one half leaves a subnormal result, rounded, in the low bits.
  const Words subnormal = (Words)((Vec<float>)magnitude + 0.5f) - 0x3f000000;
  const Words normal = (magnitude - (112 << 23) + 0xfff + (magnitude >> 13 & 1)) >> 13;
  Words bits = magnitude < (113 << 23) ? subnormal : normal;
  bits = magnitude >= (143 << 23) ? broadcast<Words>(0x7c00u) : bits;
  bits = value != value ? broadcast<Words>(0x7e00u) : bits;
  store_narrowed(&target->bits, bits | ((Words)value >> 31 << 15));
}

// Bypasses the cache where it can. The target must be aligned to the vector's size, and the thread
// must call finish_streaming before another reads it.
TORCH_OPS_INLINE void store_streaming(void* target, Words value) {
  store(__builtin_assume_aligned(target, kVectorBytes), value);
}

TORCH_OPS_INLINE void store_streaming(void* target, uint32_t word) { store(target, word); }

// Each byte of `order` picks a byte of its own 16-byte piece. SSE2 has no such instruction.
inline constexpr bool kShufflesBytes = kVectorBytes > 16;

TORCH_OPS_INLINE Words shuffle_bytes(Words value, Words order) {
  Vec<uint8_t> result{};
  for (int i = 0; i < kVectorBytes; ++i)
    result[i] = ((Vec<uint8_t>)value)[i / 16 * 16 + ((Vec<uint8_t>)order)[i]];
  return (Words)result;
}

// A vector made of 16-byte pieces that lie `step` bytes apart.
TORCH_OPS_INLINE Words load_pieces(const char* source, int64_t step) {
  Words value;
  for (int piece = 0; piece < kVectorBytes / 16; ++piece) {
    __builtin_memcpy(reinterpret_cast<char*>(&value) + 16 * piece, source + piece * step, 16);
  }
  return value;
}

TORCH_OPS_INLINE void store_pieces(char* target, int64_t step, Words value) {
  for (int piece = 0; piece < kVectorBytes / 16; ++piece) {
    __builtin_memcpy(target + piece * step, reinterpret_cast<char*>(&value) + 16 * piece, 16);
  }
}

}  // namespace torch_ops::simd::TORCH_OPS_ISA
