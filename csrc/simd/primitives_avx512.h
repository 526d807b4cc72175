// See primitives_portable.h for what each of these does.

namespace torch_ops::simd::avx512 {

using avx2::load_half;
using avx2::multiply_add;
using avx2::store_streaming;

TORCH_OPS_INLINE Vec<float> multiply_add(Vec<float> a, Vec<float> b, Vec<float> c) {
  return _mm512_fmadd_ps(a, b, c);
}

TORCH_OPS_INLINE Vec<double> multiply_add(Vec<double> a, Vec<double> b, Vec<double> c) {
  return _mm512_fmadd_pd(a, b, c);
}

TORCH_OPS_INLINE Words load_widened(const uint8_t* source) {
  return (Words)_mm512_cvtepu8_epi32(load<__m128i>(source));
}

TORCH_OPS_INLINE Words load_widened(const uint16_t* source) {
  return (Words)_mm512_cvtepu16_epi32(load<__m256i>(source));
}

TORCH_OPS_INLINE void store_narrowed(uint16_t* target, Words value) {
  store(target, _mm512_cvtepi32_epi16((__m512i)value));
}

TORCH_OPS_INLINE void store_narrowed(uint8_t* target, Words value) {
  store(target, _mm512_cvtepi32_epi8((__m512i)value));
}

TORCH_OPS_INLINE Vec<float> load_halves(const Half* source) {
  return _mm512_cvtph_ps(load<__m256i>(source));
}

TORCH_OPS_INLINE void store_halves(Half* target, Vec<float> value) {
  store(target, _mm512_maskz_cvtps_ph(0xffff, value, _MM_FROUND_TO_NEAREST_INT));
}

TORCH_OPS_INLINE void store_streaming(void* target, Words value) {
  _mm512_stream_si512(static_cast<__m512i*>(target), (__m512i)value);
}

inline constexpr bool kShufflesBytes = true;

TORCH_OPS_INLINE Words shuffle_bytes(Words value, Words order) {
  return (Words)_mm512_shuffle_epi8((__m512i)value, (__m512i)order);
}

TORCH_OPS_INLINE Words load_pieces(const char* source, int64_t step) {
  __m512 value = _mm512_castps128_ps512(load<__m128>(source));
  value = _mm512_insertf32x4(value, load<__m128>(source + step), 1);
  value = _mm512_insertf32x4(value, load<__m128>(source + 2 * step), 2);
  return (Words)_mm512_insertf32x4(value, load<__m128>(source + 3 * step), 3);
}

TORCH_OPS_INLINE void store_pieces(char* target, int64_t step, Words value) {
  store(target, _mm512_castps512_ps128((__m512)value));
  store(target + step, _mm512_extractf32x4_ps((__m512)value, 1));
  store(target + 2 * step, _mm512_extractf32x4_ps((__m512)value, 2));
  store(target + 3 * step, _mm512_extractf32x4_ps((__m512)value, 3));
}

}  // namespace torch_ops::simd::avx512
