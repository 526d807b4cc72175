// What greedy suppression keeps, on either device.
#pragma once

#include "boxes/formats.h"

namespace torch_ops::select {

// Keeps positions within 32 bits.
inline constexpr int64_t kBoxLimit = int64_t{1} << 30;

// A kept box suppresses the later ones of its group whose IoU with it is above the threshold.
template <class Real>
struct Rule {
  Real threshold;
  Real extra;  // see boxes/overlap.h
  int64_t max_kept;
};

}  // namespace torch_ops::select
