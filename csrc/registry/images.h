// The operators of the images family.
#pragma once

#include "ops/images/crops/op.h"
#include "ops/images/paste/op.h"

namespace torch_ops {

template <class Backend>
void add_images(Operators operators) {
  crops::add_operators<Backend>(operators);
  paste::add_operators<Backend>(operators);
}

}  // namespace torch_ops
