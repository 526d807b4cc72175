// See primitives_portable.h for what each of these does.

namespace torch_ops::simd::neon {

using baseline::load_pieces;
using baseline::store_pieces;
using baseline::store_streaming;  // Arm's cores notice a stream of whole lines by themselves

TORCH_OPS_INLINE float multiply_add(float a, float b, float c) { return __builtin_fmaf(a, b, c); }

TORCH_OPS_INLINE double multiply_add(double a, double b, double c) {
  return __builtin_fma(a, b, c);
}

TORCH_OPS_INLINE Vec<float> multiply_add(Vec<float> a, Vec<float> b, Vec<float> c) {
  return vfmaq_f32(c, a, b);
}

TORCH_OPS_INLINE Vec<double> multiply_add(Vec<double> a, Vec<double> b, Vec<double> c) {
  return vfmaq_f64(c, a, b);
}

// One instruction, where the form in vec.h takes four.
TORCH_OPS_INLINE Vec<float> maximum(Vec<float> a, Vec<float> b) { return vmaxq_f32(a, b); }

TORCH_OPS_INLINE Vec<double> maximum(Vec<double> a, Vec<double> b) { return vmaxq_f64(a, b); }

// Scalars must choose between 0 and -0 as vectors do.
TORCH_OPS_INLINE float maximum(float a, float b) {
  return vmax_f32(vdup_n_f32(a), vdup_n_f32(b))[0];
}

TORCH_OPS_INLINE double maximum(double a, double b) {
  return vmax_f64(vdup_n_f64(a), vdup_n_f64(b))[0];
}

TORCH_OPS_INLINE Words load_widened(const uint8_t* source) {
  const uint8x8_t bytes = vreinterpret_u8_u32(vdup_n_u32(load<uint32_t>(source)));
  return vmovl_u16(vget_low_u16(vmovl_u8(bytes)));
}

TORCH_OPS_INLINE Words load_widened(const uint16_t* source) {
  return vmovl_u16(load<uint16x4_t>(source));
}

TORCH_OPS_INLINE void store_narrowed(uint16_t* target, Words value) {
  store(target, vmovn_u32(value));
}

TORCH_OPS_INLINE void store_narrowed(uint8_t* target, Words value) {
  const uint16x4_t halves = vmovn_u32(value);
  store(target, vget_lane_u32(vreinterpret_u32_u8(vmovn_u16(vcombine_u16(halves, halves))), 0));
}

TORCH_OPS_INLINE float load_half(const Half* source) {
  float16_t value;
  __builtin_memcpy(&value, source, sizeof value);
  return value;
}

TORCH_OPS_INLINE Vec<float> load_halves(const Half* source) {
  return vcvt_f32_f16(load<float16x4_t>(source));
}

TORCH_OPS_INLINE void store_halves(Half* target, Vec<float> value) {
  store(target, vcvt_f16_f32(value));
}

inline constexpr bool kShufflesBytes = true;

TORCH_OPS_INLINE Words shuffle_bytes(Words value, Words order) {
  return (Words)vqtbl1q_u8((uint8x16_t)value, (uint8x16_t)order);
}

}  // namespace torch_ops::simd::neon
