// Every operator, for one back end.
#pragma once

#include "ops/anchors/op.h"
#include "ops/postprocess/op.h"
#include "ops/proposals/op.h"
#include "ops/rearrange/op.h"
#include "ops/region_pool/op.h"
#include "ops/upsample/op.h"
#include "registry/boxes.h"
#include "registry/images.h"

namespace torch_ops {

template <class Backend>
void add_every_operator(Operators operators) {
  anchors::add_operators<Backend>(operators);
  postprocess::add_operators<Backend>(operators);
  proposals::add_operators<Backend>(operators);
  rearrange::add_operators<Backend>(operators);
  region_pool::add_operators<Backend>(operators);
  upsample::add_operators<Backend>(operators);
  add_boxes<Backend>(operators);
  add_images<Backend>(operators);
}

}  // namespace torch_ops
