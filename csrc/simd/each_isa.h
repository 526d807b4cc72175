// Compiles the file that TORCH_OPS_SIMD_SOURCE names once per instruction set. That file has no
// include guard and puts its code in a namespace called TORCH_OPS_ISA.
//
// Include every ordinary header before this one. An inline function first seen inside a target
// region would be compiled with wide instructions, and the linker could hand that copy to the
// baseline path.

#include <algorithm>
#include <array>
#include <limits>
#include <type_traits>
#include <utility>

#include "core/dtype.h"
#include "core/prefetch.h"
#include "simd/isa.h"

#ifdef __x86_64__
// GCC 12 warns about the deliberately undefined vectors in its own AVX-512 header.
#pragma GCC diagnostic push
#pragma GCC diagnostic ignored "-Wuninitialized"
#ifndef __clang__
#pragma GCC diagnostic ignored "-Wmaybe-uninitialized"
#endif
#include <immintrin.h>
#pragma GCC diagnostic pop
#elif defined(__aarch64__)
#include <arm_neon.h>
#endif

#define TORCH_OPS_PRAGMA(...) _Pragma(#__VA_ARGS__)
#ifdef __clang__
#define TORCH_OPS_BEGIN_TARGET(features) \
  TORCH_OPS_PRAGMA(clang attribute push(__attribute__((target(features))), apply_to = function))
#define TORCH_OPS_END_TARGET TORCH_OPS_PRAGMA(clang attribute pop)
#else
#define TORCH_OPS_BEGIN_TARGET(features) \
  TORCH_OPS_PRAGMA(GCC push_options) TORCH_OPS_PRAGMA(GCC target(features))
#define TORCH_OPS_END_TARGET TORCH_OPS_PRAGMA(GCC pop_options)
#endif

#define TORCH_OPS_ISA baseline
#define TORCH_OPS_VECTOR_BYTES 16
#define TORCH_OPS_PRIMITIVES "simd/primitives_portable.h"
#include "simd/one_isa.h"

#ifdef TORCH_OPS_ARM_ISAS
#define TORCH_OPS_ISA neon
#define TORCH_OPS_VECTOR_BYTES 16
#define TORCH_OPS_PRIMITIVES "simd/primitives_neon.h"
#include "simd/one_isa.h"
#endif

#ifdef TORCH_OPS_X86_ISAS

TORCH_OPS_BEGIN_TARGET("avx2,fma,f16c")
#define TORCH_OPS_ISA avx2
#define TORCH_OPS_VECTOR_BYTES 32
#define TORCH_OPS_PRIMITIVES "simd/primitives_avx2.h"
#include "simd/one_isa.h"
TORCH_OPS_END_TARGET

#define TORCH_OPS_ISA avx512
#define TORCH_OPS_VECTOR_BYTES 64
#ifdef TORCH_OPS_PORTABLE_AVX512  // lets tests run 64-byte vectors on any processor
#define TORCH_OPS_PRIMITIVES "simd/primitives_portable.h"
#include "simd/one_isa.h"
#else
TORCH_OPS_BEGIN_TARGET("avx2,fma,f16c,avx512f,avx512bw,avx512dq,avx512vl")
#define TORCH_OPS_PRIMITIVES "simd/primitives_avx512.h"
#include "simd/one_isa.h"
TORCH_OPS_END_TARGET
#endif

#endif
