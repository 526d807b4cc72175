// Every operator's kernel, for one back end.
#pragma once

#include <torch/csrc/stable/library.h>

#include "ops/anchors/op.h"
#include "ops/crops/op.h"
#include "ops/nms/op.h"
#include "ops/overlap/op.h"
#include "ops/paste/op.h"
#include "ops/proposals/op.h"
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
  library.impl("nms", TORCH_BOX(&nms::nms<Backend>));
  library.impl("batched_nms", TORCH_BOX(&nms::batched_nms<Backend>));
  library.impl("box_iou", TORCH_BOX(&overlap::box_iou<Backend>));
  library.impl("match_boxes", TORCH_BOX(&overlap::match_boxes<Backend>));
  library.impl("generate_proposals", TORCH_BOX(&proposals::generate_proposals<Backend>));
  library.impl("multiscale_roi_align", TORCH_BOX(&region_pool::multiscale_roi_align<Backend>));
  library.impl("resized_crops", TORCH_BOX(&crops::resized_crops<Backend>));
  library.impl("paste_masks", TORCH_BOX(&paste::paste_masks<Backend>));
}

}  // namespace torch_ops
