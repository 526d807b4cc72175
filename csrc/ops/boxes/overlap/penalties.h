// What the generalized, distance and complete IoU take from the plain one, in torchvision's order
// of operations. It has no include guard, for the reason that boxes/overlap.h has none.

// `angle_gap` is the difference of the boxes' aspect angles, which only the complete IoU reads.
template <Metric kMetric, class Real, class V>
TORCH_OPS_INLINE V penalised(V plain, const Upright<V>& a, const Upright<V>& b, V angle_gap) {
  V hull[2], apart[2];
  TORCH_OPS_UNROLL
  for (int axis = 0; axis < 2; ++axis) {
    hull[axis] =
        greater(V{}, greater(a.high[axis], b.high[axis]) - lesser(a.low[axis], b.low[axis]));
    apart[axis] = (a.low[axis] + a.high[axis]) / 2 - (b.low[axis] + b.high[axis]) / 2;
  }
  if constexpr (kMetric == Metric::kGeneralized) {
    const V enclosing = hull[kX] * hull[kY], both = measure(a) + measure(b) - intersection(a, b);
    return plain - (enclosing - both) / enclosing;
  } else {
    constexpr Real kEpsilon = 1e-7, kFourOverPiSquared = 0.4052847345693511;
    const V diagonal = hull[kX] * hull[kX] + hull[kY] * hull[kY] + kEpsilon;
    const V distance_iou = plain - (apart[kX] * apart[kX] + apart[kY] * apart[kY]) / diagonal;
    if constexpr (kMetric == Metric::kDistance) {
      return distance_iou;
    } else {
      const V mismatch = kFourOverPiSquared * (angle_gap * angle_gap);
      return distance_iou - mismatch / (1 - plain + mismatch + kEpsilon) * mismatch;
    }
  }
}
