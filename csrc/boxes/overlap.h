// Intersection over union, for scalars and vectors, in torchvision's order of operations. It has no
// include guard: each instruction set and CUDA include it in a namespace of their own.
//
// `extra` is added to every side: 1 in Caffe2's pixel convention, else 0.

// Area, or volume.
template <int kAxes, class V>
TORCH_OPS_INLINE V measure(const Aligned<kAxes, V>& box, V extra = V{}) {
  V product = box.high[0] - box.low[0] + extra;
  TORCH_OPS_UNROLL
  for (int axis = 1; axis < kAxes; ++axis) product *= box.high[axis] - box.low[axis] + extra;
  return product;
}

template <int kAxes, class V>
TORCH_OPS_INLINE V shared_length(const Aligned<kAxes, V>& a, const Aligned<kAxes, V>& b, int axis,
                                 V extra) {
  const V high = a.high[axis] < b.high[axis] ? a.high[axis] : b.high[axis];
  const V low = a.low[axis] > b.low[axis] ? a.low[axis] : b.low[axis];
  const V length = high - low + extra;
  return length < V{} ? V{} : length;
}

template <int kAxes, class V>
TORCH_OPS_INLINE V intersection(const Aligned<kAxes, V>& a, const Aligned<kAxes, V>& b,
                                V extra = V{}) {
  V product = shared_length(a, b, 0, extra);
  TORCH_OPS_UNROLL
  for (int axis = 1; axis < kAxes; ++axis) product *= shared_length(a, b, axis, extra);
  return product;
}

template <class V>
TORCH_OPS_INLINE V iou(V shared, V measure_a, V measure_b) {
  return shared / (measure_a + measure_b - shared);
}
