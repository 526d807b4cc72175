// Soft suppression's arithmetic, for scalars and vectors. It has no include guard, for the reason
// that boxes/overlap.h has none.

// 2^power for a power of 0 or less, within two units in the last place and the same on every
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

  // Taylor's series. Its coefficients are known when this is compiled.
  constexpr int kDegree = kIsDouble ? 12 : 6;
  double coefficient = 1;
  TORCH_OPS_UNROLL
  for (int term = 1; term <= kDegree; ++term) coefficient *= 0.6931471805599453 / term;
  V sum = V{} + static_cast<Real>(coefficient);
  TORCH_OPS_UNROLL
  for (int term = kDegree; term > 0; --term) {
    coefficient *= term / 0.6931471805599453;
    sum = sum * rest + (term == 1 ? Real{1} : static_cast<Real>(coefficient));
  }
  return sum * whole;
}

// No score rises, not even a negative one. An IoU of NaN changes nothing, and NaN stays NaN.
template <class Bits, class Real, class V>
TORCH_OPS_INLINE V decayed(V score, V overlap, const Decay<Real>& decay) {
  overlap = greater(overlap, V{});
  const V weight = decay.is_gaussian ? power_of_two<Real, Bits>(overlap * overlap * decay.exponent)
                                     : 1 - (overlap >= decay.floor ? overlap : V{});
  return lesser(score * weight, score);
}
