// The operators of the images family.
#pragma once

#include "ops/images/batch/op.h"
#include "ops/images/crops/op.h"
#include "ops/images/keypoints/op.h"
#include "ops/images/masks/op.h"
#include "ops/images/paste/op.h"

namespace torch_ops {

template <class Backend>
void add_images(Operators operators) {
  batch::add_operators<Backend>(operators);
  crops::add_operators<Backend>(operators);
  keypoints::add_operators<Backend>(operators);
  masks::add_operators<Backend>(operators);
  paste::add_operators<Backend>(operators);
}

}  // namespace torch_ops
