#include "binding/tensor.h"

#include <torch/csrc/stable/ops.h>

#include <atomic>
#include <cmath>
#include <cstdlib>
#include <limits>
#include <vector>

#include "binding/failure.h"

namespace torch_ops {
namespace {

struct KnownType {
  ScalarType scalar_type;
  DType dtype;
  const char* name;
  double lowest, highest;
};

// Past this, an integer has already been rounded on its way into a double.
constexpr double kExact = 0x1p53 - 1, kFloatMax = std::numeric_limits<float>::max();

constexpr KnownType kKnownTypes[] = {
    {ScalarType::Float, DType::kFloat32, "float32", -kFloatMax, kFloatMax},
    {ScalarType::Double, DType::kFloat64, "float64", -INFINITY, INFINITY},
    {ScalarType::Half, DType::kFloat16, "float16", -65504, 65504},
    {ScalarType::BFloat16, DType::kBFloat16, "bfloat16", -0x1.fep127, 0x1.fep127},
    {ScalarType::Char, DType::kInt8, "int8", -128, 127},
    {ScalarType::Short, DType::kInt16, "int16", -32768, 32767},
    {ScalarType::Int, DType::kInt32, "int32", INT32_MIN, INT32_MAX},
    {ScalarType::Long, DType::kInt64, "int64", -kExact, kExact},
    {ScalarType::Byte, DType::kUInt8, "uint8", 0, 255},
    {ScalarType::UInt16, DType::kUInt16, "uint16", 0, 65535},
    {ScalarType::UInt32, DType::kUInt32, "uint32", 0, UINT32_MAX},
    {ScalarType::UInt64, DType::kUInt64, "uint64", 0, kExact},
    {ScalarType::Bool, DType::kBool, "bool", 0, 1},
    {ScalarType::ComplexFloat, DType::kOther, "complex64", -kFloatMax, kFloatMax},
    {ScalarType::ComplexDouble, DType::kOther, "complex128", -INFINITY, INFINITY},
    {ScalarType::ComplexHalf, DType::kOther, "complex32", -65504, 65504},
    {ScalarType::Float8_e5m2, DType::kOther, "float8_e5m2", -57344, 57344},
    {ScalarType::Float8_e5m2fnuz, DType::kOther, "float8_e5m2fnuz", -57344, 57344},
    {ScalarType::Float8_e4m3fn, DType::kOther, "float8_e4m3fn", -448, 448},
    {ScalarType::Float8_e4m3fnuz, DType::kOther, "float8_e4m3fnuz", -240, 240},
    {ScalarType::Float8_e8m0fnu, DType::kOther, "float8_e8m0fnu", 0x1p-127, 0x1p127},
};

KnownType describe(ScalarType type) {
  for (const KnownType& known : kKnownTypes) {
    if (known.scalar_type == type) return known;
  }
  // torch cannot fill the others, such as packed bits, with a number.
  return {type, DType::kOther, torch::headeronly::toString(type), 0, 0};
}

bool is_quantised(ScalarType type) {
  return type == ScalarType::QInt8 || type == ScalarType::QUInt8 || type == ScalarType::QInt32 ||
         type == ScalarType::QUInt4x2 || type == ScalarType::QUInt2x4;
}

// Tensor::scalar_type() throws for types that the stable ABI has no name for, quantised ones among
// them. The raw code is the enumerator's value, which torch's file format keeps fixed.
ScalarType scalar_type_of(const Tensor& tensor) {
  int32_t code = 0;
  TORCH_ERROR_CODE_CHECK(aoti_torch_get_dtype(tensor.get(), &code));
  return static_cast<ScalarType>(code);
}

int64_t size_of(ScalarType type) {
  return static_cast<int64_t>(aoti_torch_dtype_element_size(static_cast<int32_t>(type)));
}

bool is_dense(const Tensor& tensor) {
  int32_t layout = 0;
  TORCH_ERROR_CODE_CHECK(aoti_torch_get_layout(tensor.get(), &layout));
  return layout == aoti_torch_layout_strided();
}

// The Python package refuses a gradient when one flows. The stable ABI cannot join the autograd
// graph, so without the package the only alternative to dropping one is to refuse the call.
std::atomic<bool> python_handles_gradients{false};

bool would_lose_gradient(const Tensor& tensor) {
  if (python_handles_gradients || !aoti_torch_grad_mode_is_enabled()) return false;
  // No operator tells requires_grad, but an alias has a history exactly if it is set.
  StableIValue stack[] = {torch::stable::detail::from(tensor)};
  for (const char* op : {"aten::alias", "aten::is_leaf"})
    TORCH_ERROR_CODE_CHECK(torch_call_dispatcher(op, "", stack, TORCH_ABI_VERSION));
  return !torch::stable::detail::to<bool>(stack[0]);
}

// Asking first spares the stack trace that older versions of torch log when an allocation fails.
bool host_would_refuse(int64_t bytes) {
  constexpr int64_t kWorthAsking = int64_t{1} << 28;
  if (bytes < kWorthAsking) return false;
  void* volatile memory = std::malloc(bytes);
  const bool refused = !memory;
  std::free(memory);
  return refused;
}

// From its first byte to its last. Strides are never negative.
Range<uintptr_t> extent_of(const TensorView& view) {
  int64_t last = 0;
  for (int64_t axis = 0; axis < view.rank(); ++axis) {
    if (view.sizes[axis] == 0) return {0, 0};
    last += (view.sizes[axis] - 1) * view.strides[axis];
  }
  const auto begin = reinterpret_cast<uintptr_t>(view.data);
  return {begin, begin + (last + 1) * view.element_bytes};
}

}  // namespace

extern "C" [[gnu::visibility("default")]] void torch_ops_leave_gradients_to_python() {
  python_handles_gradients = true;
}

std::ostream& operator<<(std::ostream& stream, Device device) {
  if (device.is_cpu()) return stream << "cpu";
  if (device.type == aoti_torch_device_type_cuda()) return stream << "cuda:" << device.index;
  return stream << "a device that is neither cpu nor cuda";
}

std::ostream& operator<<(std::ostream& stream, TypeName name) {
  return stream << describe(name.type).name;
}

DType dtype_of(ScalarType type) { return describe(type).dtype; }

ScalarType type_named(const Check& check, const std::string& name) {
  for (const KnownType& known : kKnownTypes) {
    if (known.name == name) return known.scalar_type;
  }
  check.fail("dtype must be a type that can be computed with; got ", name);
}

Device device_of(const Tensor& tensor) {
  Device device{0, tensor.get_device_index()};
  TORCH_ERROR_CODE_CHECK(aoti_torch_get_device_type(tensor.get(), &device.type));
  if (device.is_cpu()) device.index = -1;
  return device;
}

TensorView Call::view(const char* name, const Tensor& tensor) const {
  check(tensor.defined(), name, " must be a tensor; got None");
  const ScalarType type = scalar_type_of(tensor);
  const Device its_device = device_of(tensor);
  check(is_dense(tensor), name, " must be dense; got a sparse or opaque tensor (use .to_dense())");
  check(!is_quantised(type), name, " must not be quantised; got ", TypeName{type},
        " (use .dequantize())");
  check(its_device == device, name, " must be on the same device as the other tensors, ", device,
        "; got ", its_device);
  if (!needs_gradient_ && would_lose_gradient(tensor)) needs_gradient_ = name;
  const auto sizes = tensor.sizes();
  const auto rank = static_cast<int64_t>(sizes.size());
  const TensorView result{tensor.const_data_ptr(),
                          {sizes.data(), rank},
                          {tensor.strides().data(), rank},
                          describe(type).dtype,
                          type,
                          size_of(type)};
  if (out && out->get() != tensor.get()) {
    const Range<uintptr_t> read = extent_of(result), written = extent_of(view("out", *out));
    check(read.end <= written.begin || written.end <= read.begin, "out must not overlap ", name);
  }
  return result;
}

Pattern Call::encode(const char* name, double value, const TensorView& like) const {
  Pattern pattern{};
  if (bit_cast<uint64_t>(value) == 0) return pattern;
  const KnownType type = describe(like.scalar_type);
  const bool in_range = value >= type.lowest && value <= type.highest;
  const bool whole_only = !is_floating(type.dtype) && type.dtype != DType::kOther;
  const bool has_infinity = like.element_bytes > 1 || like.scalar_type == ScalarType::Float8_e5m2;
  const bool is_special = std::isnan(value) || (std::isinf(value) && has_infinity);
  check(type.highest > 0, name, " must be 0 for ", type.name, "; got ", value);
  check(whole_only ? in_range && value == std::floor(value) : in_range || is_special, name,
        " must be a", whole_only ? " whole" : "", " number from ", type.lowest, " to ",
        type.highest, " for ", type.name, "; got ", value);

  const int64_t count = sizeof pattern / like.element_bytes, stride = 1;
  AtenTensorHandle handle = nullptr;
  TORCH_ERROR_CODE_CHECK(aoti_torch_create_tensor_from_blob(
      &pattern, 1, &count, &stride, 0, static_cast<int32_t>(like.scalar_type),
      aoti_torch_device_type_cpu(), -1, &handle));
  torch::stable::fill_(Tensor(handle), value);
  return pattern;
}

std::vector<int64_t> Call::dense_strides(Dims sizes, ScalarType type, bool channels_last) const {
  const auto element_size = size_of(type);
  std::vector<int64_t> strides(sizes.rank);
  int64_t bytes = element_size;
  const auto place = [&](int64_t axis) {
    strides[axis] = bytes / element_size;
    check(!__builtin_mul_overflow(bytes, std::max<int64_t>(sizes[axis], 1), &bytes),
          "the size of an output of shape ", sizes, " overflows");
  };
  if (channels_last) place(1);
  for (int64_t axis = sizes.rank - 1; axis >= 0; --axis) {
    if (!channels_last || axis != 1) place(axis);
  }
  return strides;
}

void Call::check_gradient(ScalarType type) const {
  if (needs_gradient_ && (is_floating(dtype_of(type)) || dtype_of(type) == DType::kOther)) {
    check.fail<std::runtime_error>(
        "cannot give the gradient that ", needs_gradient_,
        " requires, since it is forward only. For inference, run under c10::InferenceMode. For "
        "training, use torchvision's or torch's own operator.");
  }
}

Tensor Call::allocate(Dims sizes, ScalarType type, bool channels_last) const {
  const auto code = static_cast<int32_t>(type);
  const std::vector<int64_t> strides = dense_strides(sizes, type, channels_last);
  int64_t bytes = size_of(type);
  for (const int64_t size : sizes) bytes *= size;
  if (device.is_cpu() && host_would_refuse(bytes))
    fail_for_memory(*this, "allocate ", bytes, " bytes for a tensor of shape ", sizes);
  AtenTensorHandle handle = nullptr;
  if (aoti_torch_empty_strided(sizes.rank, sizes.values, strides.data(), code, device.type,
                               device.index, &handle) != AOTI_TORCH_SUCCESS) {
    explain_failure(*this, type, "allocate ", bytes, " bytes for a tensor of shape ", sizes);
  }
  return Tensor(handle);
}

Tensor stable_argsort(const Tensor& keys, const char* op) {
  using torch::stable::detail::from;
  // The tensor, stable, dim and descending.
  StableIValue stack[] = {from(keys), from(true), from(int64_t{-1}), from(false)};
  if (torch_call_dispatcher("aten::argsort", "stable", stack, TORCH_ABI_VERSION) !=
      AOTI_TORCH_SUCCESS) {
    explain_failure(Call(op, keys), ScalarType::Long, "sort ", keys.numel(), " scores");
  }
  return torch::stable::detail::to<Tensor>(stack[0]);
}

}  // namespace torch_ops
