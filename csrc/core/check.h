// Argument checks. Python sees std::invalid_argument as ValueError, std::out_of_range as
// IndexError. Since torch 2.15 it tells the first from std::runtime_error only by the message, so
// that of a runtime error must start with "CUDA", "cannot" or "out of memory", and no other may.
#pragma once

#include <cstdint>
#include <sstream>
#include <stdexcept>

namespace torch_ops {

// Spatial sizes stay below this, so that float32 holds every pixel index exactly.
inline constexpr int64_t kAxisLimit = int64_t{1} << 24;

// Raises errors whose message starts with the operator's name.
struct Check {
  const char* op;

  template <class Error = std::invalid_argument, class... Parts>
  [[noreturn, gnu::cold, gnu::noinline]] void fail(const Parts&... parts) const {
    std::ostringstream message;
    message.precision(10);
    ((message << op << ": ") << ... << parts);
    throw Error(message.str());
  }

  template <class... Parts>
  void operator()(bool holds, const Parts&... parts) const {
    if (!holds) fail(parts...);
  }
};

// A borrowed list of sizes or strides, which prints as [2, 3].
struct Dims {
  const int64_t* values;
  int64_t rank;

  int64_t operator[](int64_t axis) const { return values[axis]; }
  const int64_t* begin() const { return values; }
  const int64_t* end() const { return values + rank; }
};

inline std::ostream& operator<<(std::ostream& stream, Dims dims) {
  stream << '[';
  for (int64_t axis = 0; axis < dims.rank; ++axis) stream << (axis ? ", " : "") << dims[axis];
  return stream << ']';
}

}  // namespace torch_ops
