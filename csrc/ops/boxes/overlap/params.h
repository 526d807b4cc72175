// One call of box_iou or match_boxes, as the kernels of both devices receive it.
#pragma once

#include "boxes/aligned.h"
#include "core/contexts.h"

namespace torch_ops::overlap {

struct Pairs {
  Table first,
      second;  // an IoU matrix's rows and columns; for matching: the ground truth, and the anchors

  bool is_double() const { return !fits_float(first.dtype) || !fits_float(second.dtype); }
};

struct IouParams : Pairs {
  void* output;

  // Wide integers are computed in double, but give float32.
  TORCH_OPS_INLINE bool gives_double() const {
    return first.dtype == DType::kFloat64 || second.dtype == DType::kFloat64;
  }

  template <class Real>
  TORCH_OPS_INLINE void write(int64_t index, Real iou) const {
    if (sizeof(Real) == 8 && gives_double()) {
      static_cast<double*>(output)[index] = iou;
    } else {
      static_cast<float*>(output)[index] = static_cast<float>(iou);
    }
  }
};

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
