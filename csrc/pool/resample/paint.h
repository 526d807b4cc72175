// Painting canvases on the CPU.
#pragma once

#include <functional>
#include <optional>

#include "boxes/aligned.h"
#include "pool/resample/canvas.h"

namespace torch_ops::resample {

struct Picture : Placed {
  // If there is one, this box of a uint8 image is resized, by the rule of resized_crops. The image
  // has been cut to the pixels under it.
  std::optional<Upright<float>> box;
};

// The images are all of `source_type`. picture(index) may be called on any thread.
void paint(const Canvas& canvas, DType source_type, const std::function<Picture(int64_t)>& picture);

}  // namespace torch_ops::resample
