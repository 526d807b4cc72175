// Runs a saved TorchScript model that uses torch_ops, with no Python.
//
//   run_model LIBRARY MODEL
//
// LIBRARY is what torch_ops.library_path() returns. MODEL takes a feature map and [K, 5] boxes.
#include <dlfcn.h>
#include <torch/script.h>

#include <iostream>

int main(int count, char** arguments) {
  if (count != 3) {
    std::cerr << "usage: run_model LIBRARY MODEL\n";
    return 2;
  }
  // Loading the library registers its operators.
  if (!dlopen(arguments[1], RTLD_NOW)) {
    std::cerr << dlerror() << '\n';
    return 1;
  }
  const c10::InferenceMode no_autograd;
  torch::jit::Module model = torch::jit::load(arguments[2]);
  const torch::Tensor features = torch::arange(64.0).reshape({1, 1, 8, 8});
  const torch::Tensor boxes = torch::tensor({{0.0, 1.0, 1.0, 5.0, 5.0}});
  std::cout << model.forward({features, boxes}).toTensor() << '\n';
}
