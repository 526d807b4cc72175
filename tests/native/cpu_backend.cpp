// A second copy of the CPU kernels, built with other flags than the installed one.
#include "binding/cpu.h"
#include "override.h"
#include "pool/cpu/routes.h"
#include "simd/isa.h"

EXPORTED void activate(const char* isa, bool misaligned) {
  torch_ops::simd::limit_isa(isa);
  take_over<torch_ops::CpuBackend>(misaligned);
}

EXPORTED int force_route(const char* name) { return torch_ops::pool::force_route(name); }
