// Element types, and reading a number whose type is known only at run time.
#pragma once

#include <type_traits>

#include "core/portable.h"

#ifdef __CUDACC__
#include <cuda_fp16.h>
#endif

namespace torch_ops {

enum class DType : int8_t {
  kFloat32,
  kFloat64,
  kFloat16,
  kBFloat16,
  kInt8,
  kInt16,
  kInt32,
  kInt64,
  kUInt8,
  kUInt16,
  kUInt32,
  kUInt64,
  kBool,
  kOther,  // can be copied, but not computed with
};

constexpr bool is_floating(DType type) { return type <= DType::kBFloat16; }
constexpr bool is_real(DType type) { return type < DType::kBool; }

// Whether float32 holds every value of the type.
constexpr bool fits_float(DType type) {
  return type != DType::kFloat64 && type != DType::kInt32 && type != DType::kInt64 &&
         type != DType::kUInt32 && type != DType::kUInt64;
}

struct Half {
  uint16_t bits;
};

struct BFloat16 {
  uint16_t bits;
};

// Any byte but 0 is true: masks that come from Pillow hold 255.
struct Bool {
  uint8_t bits;
};

// One value of any type, repeated.
struct alignas(16) Pattern {
  char bytes[16];
};

// The type that coordinates and sums use for elements of type T.
template <class T>
using RealFor = std::conditional_t<std::is_same_v<T, double>, double, float>;

template <class To, class From>
TORCH_OPS_INLINE To bit_cast(From from) {
  static_assert(sizeof(To) == sizeof(From));
  To to;
  memcpy(&to, &from, sizeof to);
  return to;
}

template <class T>
TORCH_OPS_INLINE RealFor<T> to_real(T value) {
  return static_cast<RealFor<T>>(value);
}

TORCH_OPS_INLINE float to_real(Bool value) { return value.bits != 0; }

TORCH_OPS_INLINE float to_real(BFloat16 value) {
  return bit_cast<float>(uint32_t{value.bits} << 16);
}

TORCH_OPS_INLINE float to_real(Half value) {
#ifdef __CUDA_ARCH__
  return __half2float(__ushort_as_half(value.bits));
#else
  const uint32_t magnitude = value.bits & 0x7fffu;
  const uint32_t rebias = magnitude >= 0x7c00 ? 224 : 112;  // inf and NaN keep a full exponent
  const float result = magnitude < 0x400 ? static_cast<float>(magnitude) * 0x1p-24f
                                         : bit_cast<float>((magnitude << 13) + (rebias << 23));
  return value.bits >> 15 ? -result : result;
#endif
}

template <class Real>
TORCH_OPS_INLINE bool is_finite(Real value) {
  return value - value == 0;
}

// Rounds halves up and saturates. NaN gives 0.
template <class Real>
TORCH_OPS_INLINE uint8_t to_pixel(Real value) {
  return value > 0 ? static_cast<uint8_t>(smaller<Real>(value, 255) + Real{0.5}) : 0;
}

TORCH_OPS_INLINE double read_number(const void* data, DType type, int64_t index) {
  switch (type) {
    case DType::kFloat32:
      return static_cast<const float*>(data)[index];
    case DType::kFloat64:
      return static_cast<const double*>(data)[index];
    case DType::kFloat16:
      return to_real(static_cast<const Half*>(data)[index]);
    case DType::kBFloat16:
      return to_real(static_cast<const BFloat16*>(data)[index]);
    case DType::kInt8:
      return static_cast<const int8_t*>(data)[index];
    case DType::kInt16:
      return static_cast<const int16_t*>(data)[index];
    case DType::kInt32:
      return static_cast<const int32_t*>(data)[index];
    case DType::kInt64:
      return static_cast<double>(static_cast<const int64_t*>(data)[index]);
    case DType::kUInt16:
      return static_cast<const uint16_t*>(data)[index];
    case DType::kUInt32:
      return static_cast<const uint32_t*>(data)[index];
    case DType::kUInt64:
      return static_cast<double>(static_cast<const uint64_t*>(data)[index]);
    case DType::kUInt8:
      return static_cast<const uint8_t*>(data)[index];
    default:
      impossible();
  }
}

// These call visit(T{}) with the C++ type of a DType.
TORCH_OPS_EITHER_SIDE
template <class Visit>
TORCH_OPS_INLINE void with_float_type(DType type, Visit visit) {
  switch (type) {
    case DType::kFloat64:
      return visit(double{});
    case DType::kFloat16:
      return visit(Half{});
    case DType::kBFloat16:
      return visit(BFloat16{});
    case DType::kFloat32:
      return visit(float{});
    default:
      impossible();
  }
}

template <class Visit>
void with_pixel_type(DType type, Visit visit) {
  if (type == DType::kBool) return visit(Bool{});
  if (type == DType::kUInt8) return visit(uint8_t{});
  with_float_type(type, visit);
}

// Calls visit(Real{}) with the type that box arithmetic uses.
template <class Visit>
void with_real_type(bool is_double, Visit visit) {
  if (is_double) return visit(double{});
  visit(float{});
}

}  // namespace torch_ops
