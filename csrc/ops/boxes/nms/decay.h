// Soft suppression's arithmetic, for scalars and vectors. It has no include guard, for the reason
// that boxes/overlap.h has none.

// 2^power for a power of 0 or less, within three units in the last place and the same on every
// device. Bits is the unsigned type that has V's size and lanes.
template <class Real, class Bits, class V>
TORCH_OPS_INLINE V power_of_two(V power) {
  constexpr bool kIsDouble = sizeof(Real) == 8;
  constexpr int kFraction = kIsDouble ? 52 : 23, kBias = kIsDouble ? 1023 : 127;
  // Adding this rounds to an integer, and leaves the biased exponent in the low bits.
  constexpr Real kShift = static_cast<Real>(int64_t{3} << (kFraction - 1)) + kBias;
  power = greater(power, V{} - static_cast<Real>(kBias));
  V whole = power + kShift;
  const V rest = power - (whole - kShift);
  Bits bits;
  memcpy(&bits, &whole, sizeof bits);
  bits <<= kFraction;
  memcpy(&whole, &bits, sizeof bits);

  // Taylor's series, summed in pairs: one long chain would leave the processor waiting.
  constexpr int kTerms = kIsDouble ? 13 : 7;
  V terms[kTerms], factor = rest;
  double coefficient = 1;
  TORCH_OPS_UNROLL
  for (int i = 0; i < kTerms; ++i) {
    terms[i] = static_cast<Real>(coefficient) - V{};
    coefficient *= 0.6931471805599453 / (i + 1);
  }
  TORCH_OPS_UNROLL
  for (int level = 0; level < 4; ++level) {
    TORCH_OPS_UNROLL
    for (int i = 0; i < kTerms; ++i) {
      const int step = 1 << level;
      if (i % (2 * step) == 0 && i + step < kTerms) terms[i] += terms[i + step] * factor;
    }
    factor *= factor;
  }
  return terms[0] * whole;
}

// No score rises, not even a negative one. An IoU of NaN changes nothing, and NaN stays NaN.
template <class Bits, class Real, class V>
TORCH_OPS_INLINE V decayed(V score, V overlap, const Decay<Real>& decay) {
  overlap = greater(overlap, V{});
  const V weight = decay.is_gaussian ? power_of_two<Real, Bits>(overlap * overlap * decay.exponent)
                                     : 1 - (overlap >= decay.floor ? overlap : V{});
  return lesser(score * weight, score);
}
