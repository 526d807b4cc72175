// What a kernel gets from the binding layer besides its parameters. Each operator overloads `run`
// on these.
#pragma once

#include "core/check.h"

namespace torch_ops {

struct CpuContext {
  Check check;  // for faults that only the data reveals
};

}  // namespace torch_ops
