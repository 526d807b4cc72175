// Every operator's kernel, for one back end.
#pragma once

#include <torch/csrc/stable/library.h>

#include "ops/anchors/op.h"
#include "ops/rearrange/op.h"
#include "ops/region_pool/op.h"
#include "ops/upsample/op.h"

namespace torch_ops {

template <class Backend>
void register_kernels(torch::stable::detail::StableLibrary& library) {
  library.impl("roi_align", TORCH_BOX(&region_pool::roi_align<Backend>));
  library.impl("roi_pool", TORCH_BOX(&region_pool::roi_pool<Backend>));
  library.impl("grid_anchors", TORCH_BOX(&anchors::grid_anchors<Backend>));
  library.impl("depth_to_space", TORCH_BOX((&rearrange::depth_and_space<Backend, true>)));
  library.impl("space_to_depth", TORCH_BOX((&rearrange::depth_and_space<Backend, false>)));
  library.impl("pixel_shuffle", TORCH_BOX((&rearrange::shuffle_pixels<Backend, true>)));
  library.impl("pixel_unshuffle", TORCH_BOX((&rearrange::shuffle_pixels<Backend, false>)));
  library.impl("deconv_upsample", TORCH_BOX(&upsample::deconv_upsample<Backend>));
}

}  // namespace torch_ops
