#include "ops/images/batch/params.h"
#include "pool/resample/paint.h"

namespace torch_ops::batch {

void run(const CpuContext&, const Params& params, const std::vector<Placed>& images) {
  const auto picture = [&](int64_t index) {
    return resample::Picture{images.size() > 1 ? images[index] : params.in_batch(images[0], index),
                             std::nullopt};
  };
  for (int64_t index = 0; index < params.count; ++index)
    params.write_placement(index, picture(index));
  resample::paint(params, images[0].image.dtype, picture);
}

}  // namespace torch_ops::batch
