// The ways to write a box as a row of numbers, and the shapes that those become. Host and device.
//
// Suppression, IoU and matching take a Shape: a box type with a Value, kAxes and bounds().
// overlap.h has their arithmetic.
#pragma once

#include "boxes/rotated.h"

namespace torch_ops {

enum class Format : int8_t { kXyxy, kXywh, kCxcywh, kCxcywhr, kXywhr, kXyxyxyxy, kXyzxyz };

struct BoxTable : Table {
  Format format;
};

// Calls visit(Shape{}) with the shape of a call's boxes.
template <class Visit>
void with_shape(Format format, bool is_double, Visit visit) {
  with_real_type(is_double, [&](auto real) {
    using Real = decltype(real);
    switch (format) {
      case Format::kXyxy:
      case Format::kXywh:
      case Format::kCxcywh:
        return visit(Upright<Real>{});
      case Format::kCxcywhr:
      case Format::kXywhr:
      case Format::kXyxyxyxy:
        return visit(Rotated<Real>{});
      case Format::kXyzxyz:
        return visit(Aligned<3, Real>{});
    }
    impossible();
  });
}

// Turns a box's columns, as they were read, into its corners. V may be a vector.
template <int kAxes, class V>
TORCH_OPS_INLINE void make_corners(Aligned<kAxes, V>& box, Format format) {
  if (format != Format::kXywh && format != Format::kCxcywh) return;
  TORCH_OPS_UNROLL
  for (int axis = 0; axis < kAxes; ++axis) {
    const V position = box.low[axis], size = box.high[axis];
    if (format == Format::kXywh) {
      box.high[axis] = position + size;
    } else {
      box.low[axis] = position - size / 2;
      box.high[axis] = position + size / 2;
    }
  }
}

// It is long, so the CPU's kernels share one copy.
template <class Real>
#ifdef __CUDACC__
TORCH_OPS_INLINE
#else
[[gnu::noinline]]
#endif
    Rotated<Real> read_rotated(const BoxTable& table, int64_t row) {
  double values[8] = {};
  TORCH_OPS_UNROLL
  for (int column = 0; column < 8; ++column) {
    if (column < 5 || table.format == Format::kXyxyxyxy) values[column] = table.at(row, column);
  }
  double x = values[0], y = values[1], width = values[2], height = values[3], side = 1;
  Direction along;
  if (table.format == Format::kXyxyxyxy) {
    // The first three corners make the rectangle, in either winding.
    const double width_x = values[2] - x, width_y = values[3] - y;
    const double height_x = values[4] - values[2], height_y = values[5] - values[3];
    width = sqrt(width_x * width_x + width_y * width_y);
    height = sqrt(height_x * height_x + height_y * height_y);
    along = {width_x / width, -width_y / width};
    if (height_x * along.sin + height_y * along.cos < 0) side = -1;
    if (!is_finite(values[6]) || !is_finite(values[7])) height = 0;
  } else {
    along = Direction::of_degrees(values[4]);
  }
  if (table.format != Format::kCxcywhr) {
    x += (width * along.cos + side * height * along.sin) / 2;
    y += (side * height * along.cos - width * along.sin) / 2;
  }
  return Rotated<Real>::of(x, y, width, height, along);
}

template <class Shape>
TORCH_OPS_INLINE Shape read_box(const BoxTable& table, int64_t row) {
  if constexpr (kIsRotated<Shape>) {
    return read_rotated<typename Shape::Value>(table, row);
  } else {
    Shape box = Shape::read(table, row);
    make_corners(box, table.format);
    return box;
  }
}

// Results are float32 unless an input is float64, even where wide integers made Real double.
template <class Real>
TORCH_OPS_INLINE void write_real(void* output, bool is_double, int64_t index, Real value) {
  if (sizeof(Real) == 8 && is_double) {
    static_cast<double*>(output)[index] = value;
  } else {
    static_cast<float*>(output)[index] = static_cast<float>(value);
  }
}

}  // namespace torch_ops
