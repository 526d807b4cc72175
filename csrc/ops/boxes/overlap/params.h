// One call of an IoU operator or of match_boxes, as the kernels of both devices receive it.
#pragma once

#include "boxes/formats.h"
#include "core/contexts.h"

namespace torch_ops::overlap {

struct Pairs {
  // An IoU matrix's rows and columns. For matching: the ground truth, and the anchors.
  BoxTable first, second;

  bool is_double() const { return !fits_float(first.dtype) || !fits_float(second.dtype); }
};

// All but the first take only upright boxes.
enum class Metric { kIou, kGeneralized, kDistance, kComplete };

inline constexpr int kMaxLeadingAxes = 8;

struct IouParams : Pairs {
  struct LeadingAxis {
    int64_t size, first_bytes, second_bytes;  // a step is 0 where that input is broadcast
  };

  Metric metric;
  int64_t matrices;
  int leading_axes, first_element_bytes, second_element_bytes;
  LeadingAxis leading[kMaxLeadingAxes];  // innermost first, without those of size 1
  void* output;

  TORCH_OPS_INLINE Pairs pairs_of(int64_t matrix) const {
    Pairs pairs = *this;
    TORCH_OPS_NO_UNROLL
    for (int axis = 0; axis < leading_axes; matrix /= leading[axis++].size) {
      const int64_t index = matrix % leading[axis].size;
      pairs.first.data =
          static_cast<const char*>(pairs.first.data) + index * leading[axis].first_bytes;
      pairs.second.data =
          static_cast<const char*>(pairs.second.data) + index * leading[axis].second_bytes;
    }
    return pairs;
  }

  TORCH_OPS_INLINE bool gives_double() const {
    return first.dtype == DType::kFloat64 || second.dtype == DType::kFloat64;
  }

  template <class Real>
  TORCH_OPS_INLINE void write(int64_t index, Real iou) const {
    write_real(output, gives_double(), index, iou);
  }

  // Calls visit(Shape{}, a constant of the metric).
  template <class Visit>
  void with_shape_and_metric(Visit visit) const {
    with_shape(first.format, is_double(), [&](auto shape) {
      if (metric == Metric::kIou) return visit(shape, Constant<Metric::kIou>{});
      if constexpr (std::is_same_v<decltype(shape), Upright<typename decltype(shape)::Value>>) {
        if (metric == Metric::kGeneralized) return visit(shape, Constant<Metric::kGeneralized>{});
        if (metric == Metric::kDistance) return visit(shape, Constant<Metric::kDistance>{});
        if (metric == Metric::kComplete) return visit(shape, Constant<Metric::kComplete>{});
      }
      impossible();
    });
  }

  template <Metric kMetric>
  using Constant = std::integral_constant<Metric, kMetric>;
};

// The complete IoU compares these.
template <class Real>
TORCH_OPS_INLINE Real aspect_angle(const Upright<Real>& box) {
  return std::atan((box.high[kX] - box.low[kX]) / (box.high[kY] - box.low[kY]));
}

struct MatchParams : Pairs {
  double high_threshold, low_threshold;
  bool allow_low_quality;
  int64_t* output;

  // What an anchor gets whose best IoU, with ground truth `index`, is `iou`.
  template <class Real>
  TORCH_OPS_INLINE int64_t verdict(Real iou, int64_t index) const {
    if (first.count == 0 || iou < static_cast<Real>(low_threshold)) return -1;
    return iou < static_cast<Real>(high_threshold) ? -2 : index;
  }
};

void run(const CpuContext& context, const IouParams& params);
void run(const CudaContext& context, const IouParams& params);
void run(const CpuContext& context, const MatchParams& params);
void run(const CudaContext& context, const MatchParams& params);

}  // namespace torch_ops::overlap
