// A second copy of the CPU kernels, built with other flags than the installed one.
#include "binding/cpu.h"
#include "override.h"
#include "simd/isa.h"

EXPORTED void activate(const char* isa) {
  torch_ops::simd::limit_isa(isa);
  take_over<torch_ops::CpuBackend>();
}
