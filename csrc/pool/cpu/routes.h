// The ways to read a map, and a switch for the tests and the benchmark that compare them.
#pragma once

#include <algorithm>
#include <atomic>
#include <string>

#include "core/check.h"

namespace torch_ops::pool {

// All routes add the same numbers in the same order, so the choice never shows in the result.
enum class Route {
  kCheapest,
  // Of a whole call.
  kWindows,  // large bins read a map of 2x2 maxima, by any route but the next
  kAcross,   // a box in each lane, for small boxes with few channels
  // Of a run of boxes on one map.
  kDirect,       // a bin at a time: too little work to set anything up for
  kInterleaved,  // vectors along the channels of a channels_last map
  kStaged,       // the same, on rows transposed once for many overlapping boxes
  kPlanar,       // vectors along x
  kPacked,       // vectors along the rows of an image with a few interleaved channels
  kScalar,       // any strides
};

constexpr bool is_by_lines(Route route) { return route >= Route::kPlanar; }

inline std::atomic<Route> forced_route{Route::kCheapest};
inline std::atomic<int64_t> forced_runs{0};

// Whether a call that can take this route does. pays() says so, unless one is forced.
template <class Pays>
bool chooses(Route route, Pays pays) {
  const Route forced = forced_route.load(std::memory_order_relaxed);
  if (forced == route) ++forced_runs;
  return forced == Route::kCheapest ? pays() : forced == route;
}

// Has every run take this route if its map allows, or with "" the cheapest again. Returns how many
// runs took the one that was forced until now.
inline int64_t force_route(const std::string& name) {
  constexpr const char* kNames[] = {"",       "windows", "across", "direct", "interleaved",
                                    "staged", "planar",  "packed", "scalar"};
  const auto found = std::find(std::begin(kNames), std::end(kNames), name);
  Check{"_force_route"}(found != std::end(kNames), "there is no route '", name, "'");
  forced_route = static_cast<Route>(found - kNames);
  return forced_runs.exchange(0);
}

}  // namespace torch_ops::pool
