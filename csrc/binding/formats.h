// The `fmt` argument, and boxes that come in one.
#pragma once

#include <string_view>

#include "binding/boxes.h"
#include "boxes/formats.h"

namespace torch_ops {

struct NamedFormat {
  std::string_view name;
  Format format;
  int64_t columns;
};

inline constexpr NamedFormat kFormats[] = {
    {"xyxy", Format::kXyxy, 4},     {"xywh", Format::kXywh, 4},
    {"cxcywh", Format::kCxcywh, 4}, {"cxcywhr", Format::kCxcywhr, 5},
    {"xywhr", Format::kXywhr, 5},   {"xyxyxyxy", Format::kXyxyxyxy, 8},
    {"xyzxyz", Format::kXyzxyz, 6},
};

// For the operators that have no `fmt`.
inline constexpr NamedFormat kOnlyCorners{"", Format::kXyxy, 4};

// As in "'a', 'b' or 'c'". A negative number of columns lists them all.
inline std::string formats_with(int64_t columns) {
  std::vector<std::string> names;
  for (const NamedFormat& each : kFormats) {
    if (columns < 0 || each.columns == columns) names.emplace_back(each.name);
  }
  std::string list;
  for (size_t i = 0; i < names.size(); ++i)
    list += (i == 0 ? "'" : i + 1 < names.size() ? ", '" : " or '") + names[i] + "'";
  return list;
}

inline NamedFormat checked_format(const Check& check, const std::string& fmt) {
  for (const NamedFormat& each : kFormats) {
    if (each.name == fmt) return each;
  }
  check.fail("fmt must be ", formats_with(-1), "; got '", fmt, "'");
}

// The boxes along the last two axes of `view`, of which up to `leading` may come before those.
inline BoxTable checked_boxes(const Check& check, const char* name, const TensorView& view,
                              const NamedFormat& format, int64_t leading = 0) {
  const int64_t skipped = clamped<int64_t>(view.rank() - 2, 0, leading);
  TensorView table = view;
  table.sizes = {view.sizes.values + skipped, view.rank() - skipped};
  table.strides = {view.strides.values + skipped, view.rank() - skipped};
  if (!is_table(table, format.columns)) {
    const bool may_be_fmt = table.rank() == 2 && !format.name.empty();
    const std::string fitting = may_be_fmt ? formats_with(table.sizes[1]) : "";
    check.fail(name, " must be [", skipped ? "..., " : "", "K, ", format.columns, "]; got ",
               view.sizes, may_be_fmt ? " with fmt '" + std::string(format.name) + "'" : "",
               fitting.empty() ? "" : ". That would fit " + fitting);
  }
  return {checked_table(check, name, table), format.format};
}

}  // namespace torch_ops
