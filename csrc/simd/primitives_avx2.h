// See primitives_portable.h for what each of these does.

namespace torch_ops::simd::avx2 {

TORCH_OPS_INLINE float multiply_add(float a, float b, float c) { return __builtin_fmaf(a, b, c); }

TORCH_OPS_INLINE double multiply_add(double a, double b, double c) {
  return __builtin_fma(a, b, c);
}

TORCH_OPS_INLINE Vec<float> multiply_add(Vec<float> a, Vec<float> b, Vec<float> c) {
  return _mm256_fmadd_ps(a, b, c);
}

TORCH_OPS_INLINE Vec<double> multiply_add(Vec<double> a, Vec<double> b, Vec<double> c) {
  return _mm256_fmadd_pd(a, b, c);
}

TORCH_OPS_INLINE Vec<float, 4> multiply_add(Vec<float, 4> a, Vec<float, 4> b, Vec<float, 4> c) {
  return _mm_fmadd_ps(a, b, c);
}

TORCH_OPS_INLINE Vec<double, 2> multiply_add(Vec<double, 2> a, Vec<double, 2> b, Vec<double, 2> c) {
  return _mm_fmadd_pd(a, b, c);
}

TORCH_OPS_INLINE Words load_widened(const uint8_t* source) {
  return (Words)_mm256_cvtepu8_epi32(_mm_loadl_epi64(reinterpret_cast<const __m128i_u*>(source)));
}

TORCH_OPS_INLINE Words load_widened(const uint16_t* source) {
  return (Words)_mm256_cvtepu16_epi32(load<__m128i>(source));
}

TORCH_OPS_INLINE void store_narrowed(uint16_t* target, Words value) {
  store(target, _mm_packus_epi32(_mm256_castsi256_si128((__m256i)value),
                                 _mm256_extracti128_si256((__m256i)value, 1)));
}

TORCH_OPS_INLINE void store_narrowed(uint8_t* target, Words value) {
  __m128i halves;
  store_narrowed(reinterpret_cast<uint16_t*>(&halves), value);
  store(target, _mm_cvtsi128_si64(_mm_packus_epi16(halves, halves)));
}

TORCH_OPS_INLINE float load_half(const Half* source) { return _cvtsh_ss(source->bits); }

TORCH_OPS_INLINE Vec<float> load_halves(const Half* source) {
  return _mm256_cvtph_ps(load<__m128i>(source));
}

TORCH_OPS_INLINE void store_halves(Half* target, Vec<float> value) {
  store(target, _mm256_cvtps_ph(value, _MM_FROUND_TO_NEAREST_INT));
}

TORCH_OPS_INLINE void store_streaming(void* target, Words value) {
  _mm256_stream_si256(static_cast<__m256i*>(target), (__m256i)value);
}

TORCH_OPS_INLINE void store_streaming(void* target, uint32_t word) {
  _mm_stream_si32(static_cast<int*>(target), static_cast<int>(word));
}

inline constexpr bool kShufflesBytes = true;

TORCH_OPS_INLINE Words shuffle_bytes(Words value, Words order) {
  return (Words)_mm256_shuffle_epi8((__m256i)value, (__m256i)order);
}

TORCH_OPS_INLINE Words load_pieces(const char* source, int64_t step) {
  return (Words)_mm256_insertf128_ps(_mm256_castps128_ps256(load<__m128>(source)),
                                     load<__m128>(source + step), 1);
}

TORCH_OPS_INLINE void store_pieces(char* target, int64_t step, Words value) {
  store(target, _mm256_castps256_ps128((__m256)value));
  store(target + step, _mm256_extractf128_ps((__m256)value, 1));
}

}  // namespace torch_ops::simd::avx2
