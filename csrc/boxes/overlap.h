// Intersection over union, for scalars and vectors. Aligned boxes follow torchvision's order of
// operations. It has no include guard: each instruction set and CUDA include it in a namespace of
// their own, after boxes/rotated.h.
//
// `extra` is added to every side of an aligned box: 1 in Caffe2's pixel convention, else 0.

// Unlike smaller and larger, these take vectors. They give b if either is NaN.
template <class V>
TORCH_OPS_INLINE V lesser(V a, V b) {
  return a < b ? a : b;
}

template <class V>
TORCH_OPS_INLINE V greater(V a, V b) {
  return a > b ? a : b;
}

template <class V>
TORCH_OPS_INLINE V magnitude(V value) {
  return greater(value, -value);
}

template <class V>
TORCH_OPS_INLINE V within(V value, V low, V high) {
  return lesser(greater(value, low), high);
}

// Area, or volume.
template <int kAxes, class V>
TORCH_OPS_INLINE V measure(const Aligned<kAxes, V>& box, V extra = V{}) {
  V product = box.high[0] - box.low[0] + extra;
  TORCH_OPS_UNROLL
  for (int axis = 1; axis < kAxes; ++axis) product *= box.high[axis] - box.low[axis] + extra;
  return product;
}

template <class V>
TORCH_OPS_INLINE V measure(const Frame<V>& frame) {
  return 4 * frame.half_width * frame.half_height;
}

template <class Real>
TORCH_OPS_INLINE Real measure(const Rotated<Real>& box, Real = 0) {
  return static_cast<Real>(measure(box.frame));
}

// Negative if there is a gap.
template <int kAxes, class V>
TORCH_OPS_INLINE V shared_length(const Aligned<kAxes, V>& a, const Aligned<kAxes, V>& b, int axis) {
  return lesser(a.high[axis], b.high[axis]) - greater(a.low[axis], b.low[axis]);
}

// GCC clamps in one instruction only if it cannot see that `zero` is 0.
template <int kAxes, class V>
TORCH_OPS_INLINE V intersection(const Aligned<kAxes, V>& a, const Aligned<kAxes, V>& b,
                                V extra = V{}, V zero = V{}) {
  V product = greater(zero, shared_length(a, b, 0) + extra);
  TORCH_OPS_UNROLL
  for (int axis = 1; axis < kAxes; ++axis)
    product *= greater(zero, shared_length(a, b, axis) + extra);
  return product;
}

template <class V>
TORCH_OPS_INLINE V iou(V shared, V measure_a, V measure_b) {
  return shared / (measure_a + measure_b - shared);
}

// The edge (x + t dx, y + t dy), for t from -half_length to half_length.
template <class V>
struct Edge {
  V dx, dy, over_dx, over_dy, half_length;

  // The integral of x dy along it, once each of its points is clamped to `window`. That leaves up
  // to three straight pieces that move in y, of which the first and last are upright.
  TORCH_OPS_INLINE V swept(V x, V y, const Frame<V>& window) const {
    const V at_y0 = -y * over_dy, span_y = window.half_height * magnitude(over_dy);
    const V begin = within(at_y0 - span_y, -half_length, half_length);
    const V end = within(at_y0 + span_y, -half_length, half_length);
    const V at_x0 = -x * over_dx, span_x = window.half_width * magnitude(over_dx);
    const V middle = (within(at_x0 - span_x, begin, end) + within(at_x0 + span_x, begin, end)) / 2;
    const V first = within(x + begin * dx, -window.half_width, window.half_width);
    const V last = within(x + end * dx, -window.half_width, window.half_width);
    return dy * (first * (middle - begin) + last * (end - middle));
  }
};

// Along one box's axis: the centres' distance, less both boxes' reach. Boxes that touch count as
// apart, so that they give 0 rather than a rounding error.
template <class V>
TORCH_OPS_INLINE V gap(V distance, V half_side, V other_along, V other_across) {
  return magnitude(distance) - (half_side + other_along + other_across) * (1 - 0x1p-48);
}

// Clamping b's outline to a leaves a closed path whose area is the intersection. That area is
// continuous in every input, so edges that nearly coincide are no special case.
template <class V>
TORCH_OPS_INLINE V intersection(const Frame<V>& a, const Frame<V>& b) {
  // From here on, a is upright and centred.
  const V x = (b.x - a.x) * a.cos - (b.y - a.y) * a.sin;
  const V y = (b.x - a.x) * a.sin + (b.y - a.y) * a.cos;
  V cos = b.cos * a.cos + b.sin * a.sin, sin = b.sin * a.cos - b.cos * a.sin;

  const V c = magnitude(cos), s = magnitude(sin);
  const V widest_gap =
      greater(greater(gap(x, a.half_width, b.half_width * c, b.half_height * s),
                      gap(y, a.half_height, b.half_height * c, b.half_width * s)),
              greater(gap(x * cos - y * sin, b.half_width, a.half_width * c, a.half_height * s),
                      gap(x * sin + y * cos, b.half_height, a.half_height * c, a.half_width * s)));

  const V least = V{} + 1e-30;
  cos = c < least ? least : cos;
  sin = s < least ? least : sin;
  const V over_cos = 1 / cos, over_sin = 1 / sin;
  const Edge<V> side{sin, cos, over_sin, over_cos, b.half_height};
  const Edge<V> top{cos, -sin, over_cos, -over_sin, b.half_width};
  const V side_x = b.half_width * cos, side_y = b.half_width * -sin;
  const V top_x = b.half_height * sin, top_y = b.half_height * cos;
  const V area = (side.swept(x + side_x, y + side_y, a) - side.swept(x - side_x, y - side_y, a)) +
                 (top.swept(x - top_x, y - top_y, a) - top.swept(x + top_x, y + top_y, a));
  return widest_gap < V{} ? within(area, V{}, lesser(measure(a), measure(b))) : V{};
}

// The pair is put in a fixed order, so that swapping it changes no bit.
template <class V>
TORCH_OPS_INLINE V iou(const Frame<V>& a, const Frame<V>& b) {
  V order{};
  TORCH_OPS_UNROLL
  for (int field = Frame<V>::kFields - 1; field >= 0; --field)
    order = a[field] == b[field] ? order : a[field] - b[field];
  Frame<V> first, second;
  TORCH_OPS_UNROLL
  for (int field = 0; field < Frame<V>::kFields; ++field) {
    first[field] = order < V{} ? a[field] : b[field];
    second[field] = order < V{} ? b[field] : a[field];
  }
  const V shared = intersection(first, second);
  return shared > V{} ? iou(shared, measure(a), measure(b)) : V{};
}

// Above 0 unless the bounds and areas of two rotated boxes show that their IoU is 0, or is below
// `floor` by more than rounding.
template <class Real, class V>
TORCH_OPS_INLINE V promise(const Upright<V>& a, const Upright<V>& b, V area_a, V area_b, V floor) {
  constexpr Real kRounding = 1.001, kUnderflow = sizeof(Real) == 4 ? 1e-37 : 1e-307;
  const V width = shared_length(a, b, kX), height = shared_length(a, b, kY);
  const V most = lesser(width * height, lesser(area_a, area_b));
  const V surplus =
      most * ((1 + floor) * kRounding) + kUnderflow - (floor * area_a + floor * area_b);
  return lesser(lesser(width, height), surplus);
}

// The IoU of one pair. Where it is not at least `floor`, this may give 0 instead.
template <int kAxes, class Real>
TORCH_OPS_INLINE Real pair_iou(const Aligned<kAxes, Real>& a, const Aligned<kAxes, Real>& b, Real) {
  const Real shared = intersection(a, b);
  return shared > 0 ? iou(shared, measure(a), measure(b)) : 0;
}

template <class Real>
TORCH_OPS_INLINE bool may_reach(const Rotated<Real>& a, const Rotated<Real>& b, Real floor) {
  return promise<Real>(a.bounds(), b.bounds(), measure(a), measure(b), floor) > 0;
}

template <class Real>
TORCH_OPS_INLINE Real pair_iou(const Rotated<Real>& a, const Rotated<Real>& b, Real floor) {
  return may_reach(a, b, floor) ? static_cast<Real>(iou(a.frame, b.frame)) : 0;
}
