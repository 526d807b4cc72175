// Every operator, for one back end.
#pragma once

#include "ops/anchors/op.h"
#include "ops/boxes/nms/op.h"
#include "ops/boxes/overlap/op.h"
#include "ops/images/batch/op.h"
#include "ops/images/crops/op.h"
#include "ops/images/keypoints/op.h"
#include "ops/images/masks/op.h"
#include "ops/images/paste/op.h"
#include "ops/postprocess/op.h"
#include "ops/proposals/op.h"
#include "ops/rearrange/op.h"
#include "ops/region_pool/op.h"
#include "ops/upsample/op.h"

namespace torch_ops {

template <class Backend>
void add_every_operator(Operators operators) {
  anchors::add_operators<Backend>(operators);
  batch::add_operators<Backend>(operators);
  crops::add_operators<Backend>(operators);
  keypoints::add_operators<Backend>(operators);
  masks::add_operators<Backend>(operators);
  nms::add_operators<Backend>(operators);
  overlap::add_operators<Backend>(operators);
  paste::add_operators<Backend>(operators);
  postprocess::add_operators<Backend>(operators);
  proposals::add_operators<Backend>(operators);
  rearrange::add_operators<Backend>(operators);
  region_pool::add_operators<Backend>(operators);
  upsample::add_operators<Backend>(operators);
}

}  // namespace torch_ops
