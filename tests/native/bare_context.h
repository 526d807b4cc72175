// A CudaContext for test programs that run without torch.
#pragma once

#include <list>

#include "core/contexts.h"
#include "core/portable.h"
#include "core/scratch.h"

class BareContext final : public torch_ops::CudaContext {
 public:
  explicit BareContext(const char* name) : CudaContext({name}, nullptr) {}

  void* allocate(int64_t bytes) const override {
    return blocks_.emplace_back().reserve<char>(bytes);
  }

  const int64_t* argsort(int64_t, int64_t, int, const std::function<void(void*)>&) const override {
    torch_ops::impossible();
  }

 private:
  mutable std::list<torch_ops::Scratch> blocks_;
};
