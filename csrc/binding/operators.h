// What a family's add_operators is given: it defines schemas in one library and kernels in another.
#pragma once

#include <torch/csrc/stable/library.h>

#include <cstring>
#include <string>

#include "binding/destination.h"

namespace torch_ops {

class Operators {
 public:
  enum class Part { kSchemas, kKernels };

  Operators(torch::stable::detail::StableLibrary& library, Part part)
      : library_(library), part_(part) {}

  // Saved models embed the schema, so a released one may only gain trailing arguments with
  // defaults.
  void add(const char* schema, BoxedKernel kernel) {
    if (part_ == Part::kSchemas) {
      library_.def(schema);
    } else {
      library_.impl(std::string(schema, std::strcspn(schema, "(")).c_str(), kernel);
    }
  }

  // Also adds the twin `_<name>_into(Tensor(a!) out, ...)`, which returns any second result.
  template <BoxedKernel kKernel>
  void add_with_out(const std::string& schema) {
    add(schema.c_str(), kKernel);
    const size_t open = schema.find('('), arrow = schema.find(" -> ");
    const bool has_second = schema.find(',', arrow) != std::string::npos;
    std::string twin = "_" + schema.substr(0, open) + "_into(Tensor(a!) out, " +
                       schema.substr(open + 1, arrow - open - 1) +
                       (has_second ? " -> Tensor" : " -> ()");
    // torch.compile cannot functionalise an operator that has an argument called "mode".
    if (const size_t at = twin.find("str mode"); at != std::string::npos)
      twin.replace(at, std::strlen("str mode"), "str kind");
    add(twin.c_str(), write_into_first<kKernel>);
  }

 private:
  torch::stable::detail::StableLibrary& library_;
  const Part part_;
};

}  // namespace torch_ops
