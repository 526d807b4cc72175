// The search of search.h, with vectors along x. Compiled once per instruction set.

#include "pool/resample/gather_simd.h"

namespace torch_ops::keypoints::TORCH_OPS_ISA {

using namespace resample::TORCH_OPS_ISA;

#include "ops/images/keypoints/bound.h"

// The taps of a Lattice's pixels. The last is repeated, so that a vector may start at any.
template <class Real>
class CubicTable {
 public:
  Lattice lattice{};
  std::vector<int32_t> cells;

  void compute(const resample::Axis<Real> axis, Lattice pixels) {
    lattice = pixels;
    pitch_ = round_up(pixels.count, kWidth) + kWidth;
    cells.resize(pitch_);
    weights_.resize(kQuad * pitch_);
    for (int i = 0; i < pitch_; ++i) {
      const auto position = axis.cubic(pixels[smaller(i, pixels.count - 1)]);
      cells[i] = position.cell;
      weights_[i] = position.fraction;
    }
    for (int i = 0; i < pitch_; i += kWidth) {
      const auto weights = CubicWeights<V>::at(load<V>(&weights_[i]));
      for (int tap = 0; tap < kQuad; ++tap) store(&weights_[tap * pitch_ + i], weights.of[tap]);
    }
  }

  // Of consecutive pixels if Unit is a vector, or else of one pixel in every lane.
  template <class Unit>
  TORCH_OPS_INLINE CubicWeights<Vec<Real>> weights(int64_t index) const {
    const auto of = [&](int tap) {
      return broadcast<V>(load<Unit>(&weights_[tap * pitch_ + index]));
    };
    return {{of(0), of(1), of(2), of(3)}};
  }

 private:
  using V = Vec<Real>;
  static constexpr int kWidth = kLanes<Real>;
  int64_t pitch_ = 0;
  std::vector<Real> weights_;  // [tap][pixel]
};

template <class Real>
class Finder {
 public:
  explicit Finder(const Params& params)
      : params_(params),
        height_(params.maps.height),
        width_(params.maps.width),
        pitch_(round_up(width_, kWidth) + 2 * kMargin),
        nodes_(height_ * pitch_),
        bounds_(height_ * pitch_),
        row_bounds_(height_) {}

  void find(int64_t map) {
    const int64_t box = map / params_.keypoints;
    if (box != box_) begin_box(box);
    if (!frame_.is_finite) return frame_.write(params_, map, {});
    stage(box, map % params_.keypoints);
    frame_.write(params_, map, search());
  }

 private:
  using V = Vec<Real>;
  static constexpr int kWidth = kLanes<Real>, kMargin = 2;

  // In cycles, roughly: for a vector of bounds, of a row stretched along x, and of pixels; and for
  // scanning the cells around one node, beyond their pixels.
  static constexpr double kBoundCost = 16, kLineCost = 10, kPixelCost = 3, kVisitCost = 300;

  void begin_box(int64_t box) {
    box_ = box;
    frame_ = Frame<Real>::of(params_, box);
    if (!frame_.is_finite) return;
    for (auto [side, starts] : {std::pair{&frame_.y, &tops_}, std::pair{&frame_.x, &lefts_}}) {
      starts->resize(side->axis.source + 2);
      for (int cell = -1; cell <= side->axis.source; ++cell)
        (*starts)[cell + 1] = side->start_of(cell);
    }
    if (frame_.has_large_cells()) return;
    ys_.compute(frame_.y.axis, {0, 1, frame_.y.axis.target});
    xs_.compute(frame_.x.axis, {0, 1, frame_.x.axis.target});
  }

  TORCH_OPS_INLINE Real* row(int y) { return &nodes_[frame_.y.node(y) * pitch_ + kMargin]; }

  // The margins repeat the nodes at the ends.
  void stage(int64_t box, int64_t keypoint) {
    with_source_type<Real>(params_.maps.dtype, [&](auto element) {
      for (int y = 0; y < height_; ++y) {
        Real* const line = row(y);
        read_line(params_.row<decltype(element)>(box, keypoint, y), params_.maps.column_stride,
                  width_, line);
        line[-2] = line[-1] = line[0];
        std::fill(line + width_, line + pitch_ - kMargin, Real{line[width_ - 1]});
      }
    });
  }

  [[gnu::flatten]] void compute_bounds() {
    const int64_t width = width_;
    for (int y = 0; y < height_; ++y) {
      const Real* const lines[] = {row(y - 1), row(y), row(y + 1)};
      Real* const bounds = &bounds_[y * pitch_];
      V largest = broadcast<V>(Real{-INFINITY});
      for (int64_t x = 0; x < width; x += kWidth) {
        const V bound = node_bound([&](int dy, int dx) { return load<V>(lines[dy + 1] + x + dx); });
        store(bounds + x, bound);
        largest = bound > largest ? bound : largest;
      }
      row_bounds_[y] = largest_lane(largest);
    }
  }

  // NaN if any is.
  static TORCH_OPS_INLINE Real largest_lane(V values) {
    return folded<kWidth / 2>(values, std::make_index_sequence<kWidth>{})[0];
  }

  template <int kDistance, size_t... kLane>
  static TORCH_OPS_INLINE V folded(V values, std::index_sequence<kLane...> lanes) {
    values = maximum(values, __builtin_shufflevector(values, values, (kLane ^ kDistance)...));
    if constexpr (kDistance > 1) values = folded<kDistance / 2>(values, lanes);
    return values;
  }

  // A few of the margin's may be among them.
  int64_t count_bounds_above(Real value) const {
    int64_t count = 0;
    for (int y = 0; y < height_; ++y) {
      if (!(row_bounds_[y] > value)) continue;
      decltype(V{} > 0) counts{};
      for (int x = 0; x < width_; x += kWidth) counts -= load<V>(&bounds_[y * pitch_ + x]) > value;
      for (int lane = 0; lane < kWidth; ++lane) count += counts[lane];
    }
    return count;
  }

  // Trying every pixel is quickest in a small box, and where the bounds rule out little.
  Peak<Real> search() {
    const Range<int> rows{0, frame_.y.axis.target}, columns{0, frame_.x.axis.target};
    const double whole_cost =
        frame_.has_large_cells()
            ? INFINITY
            : ceil_div(columns.end, kWidth) *
                  (smaller(height_, kQuad * rows.end) * kLineCost + rows.end * kPixelCost);
    if (whole_cost < kBoundCost * height_ * ceil_div(width_, kWidth))
      return scan(rows, columns, Peak<Real>::none());

    compute_bounds();
    const auto place_of_largest = [](const Real* values, int count) {
      return static_cast<int>(std::max_element(values, values + count) - values);
    };
    const int y = place_of_largest(row_bounds_.data(), height_),
              x = place_of_largest(&bounds_[y * pitch_], width_);
    const Peak<Real> first = visit(frame_.y.around(y), frame_.x.around(x), Peak<Real>::none());
    if (!frame_.has_large_cells() && count_bounds_above(first.value) * kVisitCost > whole_cost)
      return scan(rows, columns, first);
    auto state = Search<Real>::from(first, frame_);
    for (int cell = -1; cell < height_; ++cell) search_row(cell, state);
    return state.best;
  }

  TORCH_OPS_INLINE void search_row(int cell, Search<Real>& state) {
    const Range<int> rows{tops_[cell + 1], tops_[cell + 2]};
    const int above = frame_.y.node(cell), below = frame_.y.node(cell + 1);
    if (rows.size() == 0 ||
        !state.is_promising(larger(row_bounds_[above], row_bounds_[below]), rows.begin))
      return;
    const Real *const upper = &bounds_[above * pitch_], *const lower = &bounds_[below * pitch_];
    const auto is_promising = [&](int x) {
      const Real bound = larger(upper[x], lower[x]);
      return !(bound < state.best.value) && state.is_promising(bound, rows.begin);
    };
    for (int x = 0; x < width_; ++x) {
      if (!is_promising(x)) continue;
      // A run of nodes, and the cells on both sides of each. Small cells share vectors.
      const int first = x;
      while (x + 1 < width_ && is_promising(x + 1)) ++x;
      const int together = frame_.has_large_cells() ? 1 : x + 2 - first;
      for (int left = first; left < x + 2; left += together) {
        const Range<int> columns{lefts_[left], lefts_[left + together]};
        if (columns.size() > 0) state.best = visit(rows, columns, state.best);
      }
    }
  }

  Peak<Real> visit(Range<int> rows, Range<int> columns, Peak<Real> best) {
    if (!frame_.has_large_cells()) return scan(rows, columns, best);
    best.offer(peak_within(rows, columns, [&](Lattice ys, Lattice xs) {
      ys_.compute(frame_.y.axis, ys);
      xs_.compute(frame_.x.axis, xs);
      return scan({0, ys.count}, {0, xs.count}, Peak<Real>::none());
    }));
    return best;
  }

  // The ranges are of the two tables. It may also try the columns that fill the last vector.
  [[gnu::noinline, gnu::flatten]] Peak<Real> scan(Range<int> rows, Range<int> columns,
                                                  Peak<Real> best) {
    V* const values = value_memory_.reserve<V>(rows.size());
    const int32_t* const cells = ys_.cells.data();
    for (int first = columns.begin; first < columns.end; first += kWidth) {
      const CubicWeights<V> along_x = xs_.template weights<V>(first);
      V lines[kQuad] = {}, largest = broadcast<V>(Real{-INFINITY});
      int next_line = INT32_MIN;
      for (int64_t y = rows.begin; y < rows.end; ++y) {
        for (next_line = larger(next_line, cells[y] - 1); next_line <= cells[y] + 2; ++next_line) {
          const Quad<V> nodes = gather(row(next_line) - 1, &xs_.cells[first]);
          lines[0] = lines[1];
          lines[1] = lines[2];
          lines[2] = lines[3];
          lines[3] = along_x.apply(nodes.of[0], nodes.of[1], nodes.of[2], nodes.of[3]);
        }
        const V value = ys_.template weights<Real>(y).apply(lines[0], lines[1], lines[2], lines[3]);
        values[y - rows.begin] = value;
        largest = maximum(largest, value);
      }
      const Real peak = largest_lane(largest);
      if (peak < best.value || (peak == best.value && ys_.lattice[rows.begin] > best.y)) continue;
      const auto is_peak = [&](Real value) { return value == peak || value != value; };
      for (int lane = 0; lane < smaller(kWidth, xs_.lattice.count - first); ++lane) {
        if (!is_peak(largest[lane])) continue;
        int y = 0;
        while (!is_peak(values[y][lane])) ++y;
        best.offer({values[y][lane], ys_.lattice[rows.begin + y], xs_.lattice[first + lane]});
      }
    }
    return best;
  }

  const Params& params_;
  const int height_, width_;
  const int64_t pitch_;
  std::vector<Real> nodes_, bounds_, row_bounds_;
  Scratch value_memory_;
  int64_t box_ = -1;
  Frame<Real> frame_{};
  std::vector<int> tops_, lefts_;  // of the cells from -1 on
  CubicTable<Real> ys_, xs_;       // of the whole box, unless it has large cells
};

template <class Real>
void search_tasks(const Params& params, int64_t tasks, TaskQueue& queue) {
  Finder<Real> finder(params);
  for (int64_t task; queue.take(task);) {
    const Range<int64_t> maps = share_of(params.boxes.count * params.keypoints, tasks, task);
    for (int64_t map = maps.begin; map < maps.end; ++map) finder.find(map);
  }
}

}  // namespace torch_ops::keypoints::TORCH_OPS_ISA
