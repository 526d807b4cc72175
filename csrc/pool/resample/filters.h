// Interpolation, for scalars and vectors, fused where F.interpolate fuses it: along x, then along
// y. It has no include guard: each instruction set and CUDA include it in a namespace of their own.

template <class V>
TORCH_OPS_INLINE V blend(V first, V first_weight, V second, V second_weight) {
  return multiply_add(first, first_weight, second * second_weight);
}

// Keys' kernel with A = -0.75.
template <class V>
struct CubicWeights {
  V of[4];

  static TORCH_OPS_INLINE CubicWeights at(V fraction) {
    const V rest = 1 - fraction;
    return {{outer(fraction + 1), inner(fraction), inner(rest), outer(rest + 1)}};
  }

  TORCH_OPS_INLINE V apply(V a, V b, V c, V d) const {
    return multiply_add(d, of[3], multiply_add(c, of[2], blend(a, of[0], b, of[1])));
  }

 private:
  static TORCH_OPS_INLINE V inner(V distance) {
    return multiply_add(V{} + 1.25f, distance, V{} - 2.25f) * distance * distance + 1;
  }
  static TORCH_OPS_INLINE V outer(V distance) {
    const V linear = multiply_add(V{} - 0.75f, distance, V{} + 3.75f);
    return multiply_add(linear, distance, V{} - 6) * distance + 3;
  }
};
