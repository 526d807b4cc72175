// Intersection over union, for scalars and vectors, in torchvision's order of operations. It has no
// include guard: each instruction set and CUDA include it in a namespace of their own.
//
// `extra` is added to every side: 1 in Caffe2's pixel convention, else 0.

template <class V>
TORCH_OPS_INLINE V area(const Box<V>& box, V extra = V{}) {
  return (box.x2 - box.x1 + extra) * (box.y2 - box.y1 + extra);
}

template <class V>
TORCH_OPS_INLINE V shared_length(V from_a, V to_a, V from_b, V to_b, V extra) {
  const V length = (to_a < to_b ? to_a : to_b) - (from_a > from_b ? from_a : from_b) + extra;
  return length < V{} ? V{} : length;
}

template <class V>
TORCH_OPS_INLINE V intersection(const Box<V>& a, const Box<V>& b, V extra = V{}) {
  return shared_length(a.x1, a.x2, b.x1, b.x2, extra) *
         shared_length(a.y1, a.y2, b.y1, b.y2, extra);
}

template <class V>
TORCH_OPS_INLINE V iou(V shared, V area_a, V area_b) {
  return shared / (area_a + area_b - shared);
}
