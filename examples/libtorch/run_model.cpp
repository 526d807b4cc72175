// Runs a saved model that uses torch_ops, with no Python.
//
//   run_model LIBRARY MODEL [HEIGHT WIDTH]
//
// LIBRARY is what torch_ops.library_path() returns. MODEL is an AOTInductor package (.pt2), or a
// TorchScript file. It takes a feature map and [K, 5] boxes, or an image if a size is given.
#include <dlfcn.h>
#include <torch/csrc/inductor/aoti_package/model_package_loader.h>
#include <torch/script.h>

#include <iostream>

using Tensors = std::vector<at::Tensor>;

Tensors run(const std::string& path, const Tensors& inputs) {
  if (path.ends_with(".pt2")) return torch::inductor::AOTIModelPackageLoader(path).run(inputs);
  return {torch::jit::load(path).forward({inputs.begin(), inputs.end()}).toTensor()};
}

int main(int count, char** arguments) {
  if (count != 3 && count != 5) {
    std::cerr << "usage: run_model LIBRARY MODEL [HEIGHT WIDTH]\n";
    return 2;
  }
  // Loading the library registers its operators.
  if (!dlopen(arguments[1], RTLD_NOW)) {
    std::cerr << dlerror() << '\n';
    return 1;
  }
  const c10::InferenceMode no_autograd;
  const Tensors inputs =
      count == 5 ? Tensors{at::rand({3, std::stoi(arguments[3]), std::stoi(arguments[4])})}
                 : Tensors{at::arange(64.0).reshape({1, 1, 8, 8}),
                           at::tensor({0.0f, 1.0f, 1.0f, 5.0f, 5.0f}).reshape({1, 5})};
  for (const at::Tensor& output : run(arguments[2], inputs)) {
    if (output.numel() > 16) {
      std::cout << output.toString() << output.sizes() << '\n';
    } else {
      std::cout << output << '\n';
    }
  }
}
