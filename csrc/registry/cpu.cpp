// Registers every schema, and the CPU kernels.
#include "binding/cpu.h"

#include "registry/operators.h"
#include "registry/switches.h"

namespace torch_ops {
namespace {

void add_all(Operators operators) {
  add_every_operator<CpuBackend>(operators);
  add_switches(operators);
}

}  // namespace
}  // namespace torch_ops

STABLE_TORCH_LIBRARY(torch_ops, library) {
  torch_ops::add_all({library, torch_ops::Operators::Part::kSchemas});
}

// Registering as the default kernel, not for the CPU key, brings sparse and quantised tensors to
// the operators' own checks.
STABLE_TORCH_LIBRARY_IMPL(torch_ops, CompositeExplicitAutograd, library) {
  torch_ops::add_all({library, torch_ops::Operators::Part::kKernels});
}
