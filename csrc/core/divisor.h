// Division by a number that is fixed for a whole kernel, as a multiplication. Host and device.
#pragma once

#include <type_traits>

#include "core/portable.h"

namespace torch_ops {

// Granlund and Montgomery's method, for dividends and divisors that are not negative.
template <class Int>
class Divisor {
 public:
  Divisor() = default;
  explicit Divisor(Int value) : value_(value) {
    while ((Wide{1} << shift_) < static_cast<Wide>(value)) ++shift_;
    magic_ = static_cast<Unsigned>((((Wide{1} << shift_) - value) << kBits) / value + 1);
  }

  TORCH_OPS_INLINE Int value() const { return value_; }

  TORCH_OPS_INLINE Int quotient(Int dividend) const {
    const auto n = static_cast<Unsigned>(dividend);
    return static_cast<Int>((static_cast<Unsigned>(Wide{n} * magic_ >> kBits) + n) >> shift_);
  }

  // Divides `dividend` in place and returns the remainder.
  TORCH_OPS_INLINE Int take(Int& dividend) const {
    const Int whole = dividend;
    dividend = quotient(whole);
    return whole - dividend * value_;
  }

 private:
  static constexpr int kBits = 8 * sizeof(Int);
  using Unsigned = std::make_unsigned_t<Int>;
  using Wide = std::conditional_t<kBits == 32, uint64_t, unsigned __int128>;
  Int value_ = 1;
  Unsigned magic_ = 1;
  int shift_ = 0;
};

}  // namespace torch_ops
