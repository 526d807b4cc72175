// Runs suppression on three-dimensional boxes, with both devices' code, against every pair in turn.
// No operator takes that shape, so this is what keeps the shape a parameter.
#include <cstdio>
#include <random>

#include "bare_context.h"
#include "select/cpu/suppress.cpp"
#include "select/cuda/suppress.cuh"

namespace torch_ops::select {
namespace {

using Cuboid = Aligned<3, float>;
constexpr int kCount = 1500;
constexpr Rule<float> kRule{0.2f, 0, kCount};

double volume(const Cuboid& a, const Cuboid& b) {
  double product = 1;
  for (int axis = 0; axis < 3; ++axis)
    product *=
        std::max(std::min(a.high[axis], b.high[axis]) - std::max(a.low[axis], b.low[axis]), 0.0f);
  return product;
}

std::vector<int32_t> by_every_pair(const std::vector<Cuboid>& boxes) {
  std::vector<int32_t> kept;
  for (int32_t i = 0; i < kCount; ++i) {
    const auto suppresses = [&](int32_t better) {
      const Cuboid &a = boxes[better], &b = boxes[i];
      return volume(a, b) > kRule.threshold * (volume(a, a) + volume(b, b) - volume(a, b));
    };
    if (std::none_of(kept.begin(), kept.end(), suppresses)) kept.push_back(i);
  }
  return kept;
}

std::vector<int32_t> on_launcher(const std::vector<Cuboid>& boxes) {
  std::vector<gpu::Candidate<Cuboid>> candidates;
  for (const Cuboid& box : boxes) candidates.push_back({box, 0, 0});
  const BareContext context("other_shape");
  const auto solved =
      gpu::suppress<Cuboid>(context, {candidates.data(), 1, kCount, kRule, nullptr, nullptr});
  return {solved.kept, solved.kept + *solved.kept_counts};
}

}  // namespace
}  // namespace torch_ops::select

int main() {
  using namespace torch_ops::select;
  std::mt19937 engine(0);
  std::vector<Cuboid> boxes(kCount);
  for (Cuboid& box : boxes) {
    for (int axis = 0; axis < 3; ++axis) {
      box.low[axis] = engine() % 6400 / 64.0f;
      box.high[axis] = box.low[axis] + 8 + engine() % 1280 / 64.0f;
    }
  }
  const std::vector<int32_t> expected = by_every_pair(boxes);
  std::printf("%zu %d %d\n", expected.size(), suppress(boxes, {}, kRule) == expected,
              on_launcher(boxes) == expected);
}
