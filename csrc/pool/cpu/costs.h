// What region pooling costs on the CPU, in rough cycles: a tap of one channel is 1. They decide
// only the route and the tasks, never the result. docs/architecture.md says how to refit them.
#pragma once

#include "core/portable.h"

namespace torch_ops::pool::cost {

// Every box, on any route.
inline constexpr double kPlanBox = 500, kPlanTap = 50;

// The direct route walks a bin's taps once for each piece of a vector's channels.
inline constexpr double kDirectBin = 8, kDirectPiece = 2;
inline constexpr int kPieceBytes = 16;

// Across boxes: for a box, each of its output rows and columns, and a bin; and in each channel, for
// a bin and a pixel.
inline constexpr double kAcrossBox = 50, kAcrossSide = 30, kAcrossBin = 8;
inline constexpr double kAcrossValue = 3, kAcrossPixel = 1.5;
// What that competes with: a small box's plan, and whole vectors of bins and pixels.
inline constexpr double kSmallBox = 400, kSmallTap = 25, kVectorValue = 1.5, kVectorPixel = 0.25;

// Large bins must make this many reads to repay the windows: for each window, the call, and a box.
inline constexpr double kWindow = 24, kWindowsCall = 1e5, kWindowsBox = 3000;

// The routes by lines: their set-up for a box, and for each of its output rows and columns.
inline constexpr double kLinesBox = 500, kLinesSide = 20;
// And what they do after reducing along y.
inline constexpr double kScalarBin = 2, kPlanarRowBlock = 6, kPackedRowBlock = 4;

// Staging a pixel, against reading it on the planar route.
inline constexpr double kStagedPixel = 2;
// A row costs at least as much as this many pixels.
inline constexpr double kStagedRow = 12;
// With fewer of a vector's lanes in use than this, it never pays.
inline constexpr double kStagedLanes = 0.75;
// Gathering a sample of a rotated box, in staged pixels.
inline constexpr double kRotatedSample = 7;

// Scattered reads of a planar map each move a cache line: the box's width and some, within limits.
inline constexpr double kPlanarOverhang = 8, kScatteredTap = 4;

inline constexpr double kWakeThread = 1e5;

// For smaller boxes, sorting costs more than the cache misses that it saves.
inline constexpr int64_t kSortedChannels = 6, kSortedValues = 48;

}  // namespace torch_ops::pool::cost
