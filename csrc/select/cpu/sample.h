// Sampling without a generator, so that every run does the same.
#pragma once

#include <cstdint>

namespace torch_ops::select {

// The i-th sample's index below `count`. Steps of the golden ratio cannot fall in with the period
// of a lattice.
inline uint64_t scattered_index(uint64_t i, uint64_t count) {
  return uint64_t{static_cast<uint32_t>(i * 0x9e3779b9)} * count >> 32;
}

}  // namespace torch_ops::select
