// One call of nms or batched_nms, as the kernels of both devices receive it.
#pragma once

#include "core/contexts.h"
#include "select/rule.h"

namespace torch_ops::nms {

struct Params {
  Table boxes, scores, groups;  // groups.data is null for one group
  double threshold;
  int64_t max_kept;

  bool is_double() const { return !fits_float(boxes.dtype); }

  template <class Real>
  select::Rule<Real> rule() const {
    return {static_cast<Real>(threshold), 0, max_kept};
  }

  // Equal for boxes of one group, and only for them.
  TORCH_OPS_INLINE int64_t group_of(int64_t box) const {
    if (!groups.data) return 0;
    if (groups.dtype == DType::kInt64 || groups.dtype == DType::kUInt64) {
      return static_cast<const int64_t*>(groups.data)[box * groups.row_stride];
    }
    return bit_cast<int64_t>(groups.at(box) + 0.0);
  }
};

// Allocates the result, once its length is known.
using MakeResult = std::function<int64_t*(int64_t length)>;

void run(const CpuContext& context, const Params& params, const MakeResult& make_result);
void run(const CudaContext& context, const Params& params, const MakeResult& make_result);

}  // namespace torch_ops::nms
