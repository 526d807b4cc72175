// One call of nms, batched_nms or soft_nms, as the kernels of both devices receive it.
#pragma once

#include "core/contexts.h"
#include "select/rule.h"

namespace torch_ops::nms {

struct Params {
  BoxTable boxes;
  Table scores, groups;  // groups.data is null for one group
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

struct SoftParams : Params {
  double sigma, min_score;
  bool is_gaussian;

  bool is_double() const { return Params::is_double() || !fits_float(scores.dtype); }

  TORCH_OPS_INLINE bool gives_double() const {
    return boxes.dtype == DType::kFloat64 || scores.dtype == DType::kFloat64;
  }
};

// How a pick lowers the scores of the boxes that it overlaps.
template <class Real>
struct Decay {
  static constexpr double kLog2OfE = 1.4426950408889634;
  Real floor;     // the least IoU that lowers a score
  Real exponent;  // of 2, per squared IoU
  Real min_score;
  bool is_gaussian;

  explicit Decay(const SoftParams& params)
      : floor(static_cast<Real>(params.is_gaussian ? 0 : params.threshold)),
        exponent(static_cast<Real>(
            params.is_gaussian
                ? larger<double>(-kLog2OfE / params.sigma, std::numeric_limits<Real>::lowest())
                : 0)),
        min_score(static_cast<Real>(params.min_score)),
        is_gaussian(params.is_gaussian) {}
};

template <class Real>
struct Pick {
  Real score;
  int32_t index;

  // False if either score is NaN.
  TORCH_OPS_INLINE bool beats(const Pick& other) const {
    return (score > other.score) | ((score == other.score) & (index < other.index));
  }
};

struct SoftResult {
  void* scores;
  int64_t* indices;
  bool is_double;

  template <class Real>
  TORCH_OPS_INLINE void write(int64_t rank, Pick<Real> pick) const {
    indices[rank] = pick.index;
    write_real(scores, is_double, rank, pick.score);
  }
};

// These allocate the result, once its length is known.
using MakeResult = std::function<int64_t*(int64_t length)>;
using MakeSoftResult = std::function<SoftResult(int64_t length)>;

void run(const CpuContext& context, const Params& params, const MakeResult& make_result);
void run(const CudaContext& context, const Params& params, const MakeResult& make_result);
void run(const CpuContext& context, const SoftParams& params, const MakeSoftResult& make_result);
void run(const CudaContext& context, const SoftParams& params, const MakeSoftResult& make_result);

}  // namespace torch_ops::nms
