// The operators of the boxes family.
#pragma once

#include "ops/boxes/nms/op.h"
#include "ops/boxes/overlap/op.h"

namespace torch_ops {

template <class Backend>
void add_boxes(Operators operators) {
  nms::add_operators<Backend>(operators);
  overlap::add_operators<Backend>(operators);
}

}  // namespace torch_ops
