// Every operator's kernel, for one back end.
#pragma once

#include <torch/csrc/stable/library.h>

#include "ops/region_pool/op.h"

namespace torch_ops {

template <class Backend>
void register_kernels(torch::stable::detail::StableLibrary& library) {
  library.impl("roi_align", TORCH_BOX(&region_pool::roi_align<Backend>));
  library.impl("roi_pool", TORCH_BOX(&region_pool::roi_pool<Backend>));
}

}  // namespace torch_ops
