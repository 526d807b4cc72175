// Every schema, and the CPU kernels. Saved models embed these schemas, so a released one may only
// gain trailing arguments with defaults. Only Python's autograd kernel reads torchvision_backward,
// which the stages of an accelerated detector set.
#include "binding/cpu.h"
#include "binding/kernels.h"
#include "simd/isa.h"

STABLE_TORCH_LIBRARY(torch_ops, library) {
  library.def(
      "roi_align(Tensor input, Tensor[] boxes, bool boxes_per_image, Tensor? batch_indices, "
      "SymInt output_height, SymInt output_width, float spatial_scale, int sampling_ratio, "
      "bool aligned, str mode, bool channels_last) -> Tensor");
  library.def(
      "roi_pool(Tensor input, Tensor[] boxes, bool boxes_per_image, Tensor? batch_indices, "
      "SymInt output_height, SymInt output_width, float spatial_scale, str mode, "
      "bool channels_last) -> Tensor");
  library.def(
      "grid_anchors(Tensor base_anchors, SymInt grid_height, SymInt grid_width, "
      "float stride_y, float stride_x, float? quant_scale) -> Tensor");
  library.def("depth_to_space(Tensor input, int block_size, str mode) -> Tensor");
  library.def("space_to_depth(Tensor input, int block_size, str mode) -> Tensor");
  library.def("pixel_shuffle(Tensor input, int upscale_factor) -> Tensor");
  library.def("pixel_unshuffle(Tensor input, int downscale_factor) -> Tensor");
  library.def("deconv_upsample(Tensor input, int[] stride, int[] padding, float value) -> Tensor");
  library.def("nms(Tensor boxes, Tensor scores, float iou_threshold, int? max_output) -> Tensor");
  library.def(
      "batched_nms(Tensor boxes, Tensor scores, Tensor idxs, float iou_threshold, int? max_output) "
      "-> Tensor");
  library.def("box_iou(Tensor boxes1, Tensor boxes2) -> Tensor");
  library.def(
      "match_boxes(Tensor gt_boxes, Tensor anchors, float high_threshold, float low_threshold, "
      "bool allow_low_quality_matches) -> Tensor");
  library.def(
      "generate_proposals(Tensor[] scores, Tensor[] deltas, Tensor[] anchors, Tensor image_sizes, "
      "int pre_nms_top_n, int post_nms_top_n, float nms_threshold, float min_size, float? "
      "score_threshold, bool legacy_plus_one) -> (Tensor, Tensor)");
  library.def(
      "multiscale_roi_align(Tensor[] features, Tensor[] boxes, bool boxes_per_image, SymInt "
      "output_height, SymInt output_width, float[] spatial_scales, int sampling_ratio, bool "
      "aligned, float canonical_scale, float canonical_level, bool channels_last, bool "
      "torchvision_backward=False) -> Tensor");
  library.def(
      "resized_crops(Tensor[] images, bool images_are_listed, Tensor[] boxes, bool "
      "boxes_per_image, SymInt output_height, SymInt output_width, float[]? mean, float[]? std, "
      "bool antialias, ScalarType dtype, bool channels_last, str dtype_name=\"\") -> Tensor");
  library.def(
      "paste_masks(Tensor masks, Tensor boxes, SymInt image_height, SymInt image_width, float? "
      "threshold, bool torchvision_backward=False) -> Tensor");

  library.def("_limit_isa(str limit) -> str");
}

// Registering as the default kernel, not for the CPU key, brings sparse and quantised tensors to
// the operators' own checks.
STABLE_TORCH_LIBRARY_IMPL(torch_ops, CompositeExplicitAutograd, library) {
  torch_ops::register_kernels<torch_ops::CpuBackend>(library);
  library.impl("_limit_isa", TORCH_BOX(&torch_ops::simd::limit_isa));
}
