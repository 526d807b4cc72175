// What a family's add_operators is given: it defines schemas in one library and kernels in another.
#pragma once

#include <torch/csrc/stable/library.h>

#include <cstring>
#include <string>

namespace torch_ops {

class Operators {
 public:
  enum class Part { kSchemas, kKernels };

  Operators(torch::stable::detail::StableLibrary& library, Part part)
      : library_(library), part_(part) {}

  // Saved models embed the schema, so a released one may only gain trailing arguments with
  // defaults.
  void add(const char* schema, void (*kernel)(StableIValue*, uint64_t, uint64_t)) {
    if (part_ == Part::kSchemas) {
      library_.def(schema);
    } else {
      library_.impl(std::string(schema, std::strcspn(schema, "(")).c_str(), kernel);
    }
  }

 private:
  torch::stable::detail::StableLibrary& library_;
  const Part part_;
};

}  // namespace torch_ops
