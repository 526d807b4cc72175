// Uninitialised, cache-line-aligned working memory for CPU kernels.
#pragma once

#include <cstddef>
#include <memory>
#include <new>

namespace torch_ops {

class Scratch {
 public:
  // Room for `count` elements. Growing discards the contents.
  template <class T>
  T* reserve(size_t count) {
    if (count * sizeof(T) > bytes_) {
      // Not `*this = {}`, for which Clang 14 leaves the destructor undefined.
      lines_.reset();
      bytes_ = 0;
      lines_.reset(new Line[count * sizeof(T) / sizeof(Line) + 1]);
      bytes_ = count * sizeof(T);
    }
    return reinterpret_cast<T*>(lines_.get());
  }

  size_t bytes() const { return bytes_; }

 private:
  struct alignas(64) Line {
    std::byte bytes[64];
  };
  std::unique_ptr<Line[]> lines_;
  size_t bytes_ = 0;
};

}  // namespace torch_ops
