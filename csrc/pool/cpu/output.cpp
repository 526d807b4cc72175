#include "pool/cpu/output.h"

#define TORCH_OPS_SIMD_SOURCE "pool/cpu/output_simd.h"
#include "simd/each_isa.h"

namespace torch_ops::pool {

template <class Real>
Output<Real>::Output(const Params& params, Scratch& spare)
    : params_(params),
      spare_(spare),
      element_bytes_(bytes_of(params.epilogue.dtype)),
      takes_reals_(element_bytes_ == sizeof(Real) && params.epilogue.count == 0),
      is_streamed_(element_bytes_ == sizeof(Real) &&
                   params.output_size() * sizeof(Real) >= kStreamingBytes),
      scale_(TORCH_OPS_FOR_ACTIVE_ISA(scale_values<Real>)) {
  with_output_type(params.epilogue.dtype, [&](auto element) {
    using Out = decltype(element);
    copy_ = TORCH_OPS_FOR_ACTIVE_ISA(copy_rows<Real, Out>);
    copy_transposed_ = TORCH_OPS_FOR_ACTIVE_ISA(copy_transposed<Real, Out>);
    fill_ = TORCH_OPS_FOR_ACTIVE_ISA(fill_matrix<Real, Out>);
  });
}

template <class Real>
Output<Real>::~Output() {
  if (is_streamed_) TORCH_OPS_FOR_ACTIVE_ISA(finish_output)();
}

template <class Real>
void Output<Real>::write(const Patch& patch, Real* tile, int64_t stride, bool interleaved) const {
  if (params_.epilogue.count > 0) normalise(patch, tile, stride, interleaved);
  const Matrix target = matrix(patch);
  if (interleaved == params_.output.channels_last) return copy_(tile, stride, target, is_streamed_);
  if ((target.rows == 1 && stride == 1) || (target.columns == 1 && target.stride == 1)) {
    const int64_t size = target.rows * target.columns;
    return copy_(tile, size, {target.data, 1, size, size}, is_streamed_);
  }
  copy_transposed_(tile, stride, target, is_streamed_, spare_);
}

template <class Real>
void Output<Real>::fill(const Patch& patch, Real value) const {
  fill_(matrix(patch), value);
}

template <class Real>
void Output<Real>::normalise(const Patch& patch, Real* tile, int64_t stride,
                             bool interleaved) const {
  const int64_t bins = int64_t{patch.rows.size()} * params_.output.width;
  for (int64_t channel = patch.channels.begin; channel < patch.channels.end; ++channel) {
    scale_(tile, bins, interleaved ? stride : 1, params_.epilogue.gain<Real>(channel),
           params_.epilogue.bias<Real>(channel));
    tile += interleaved ? 1 : stride;
  }
}

template class Output<float>;
template class Output<double>;

}  // namespace torch_ops::pool
