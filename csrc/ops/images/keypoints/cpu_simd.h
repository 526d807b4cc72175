// The search of search.h, with vectors along x. Compiled once per instruction set.

#include "pool/resample/gather_simd.h"

namespace torch_ops::keypoints::TORCH_OPS_ISA {

using namespace resample::TORCH_OPS_ISA;

#include "ops/images/keypoints/bound.h"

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
    compute_bounds();
    frame_.write(params_, map, search());
  }

 private:
  using V = Vec<Real>;
  static constexpr int kWidth = kLanes<Real>, kMargin = 2;

  // The taps of a Lattice, padded to whole vectors with its last pixel.
  struct Taps {
    Lattice lattice{};
    std::vector<int32_t> cells;
    std::vector<Real> weights;  // [vector][tap][lane]

    void compute(const resample::Axis<Real> axis, Lattice pixels) {
      if (pixels.first == lattice.first && pixels.step == lattice.step &&
          pixels.count == lattice.count)
        return;
      lattice = pixels;
      cells.resize(round_up(pixels.count, kWidth));
      weights.resize(kQuad * cells.size());
      for (int first = 0; first < pixels.count; first += kWidth) {
        V fractions{};
        TORCH_OPS_UNROLL
        for (int lane = 0; lane < kWidth; ++lane) {
          const auto position = axis.cubic(pixels[smaller(first + lane, pixels.count - 1)]);
          cells[first + lane] = position.cell;
          fractions[lane] = position.fraction;
        }
        store(&weights[kQuad * first], CubicWeights<V>::at(fractions));
      }
    }

    TORCH_OPS_INLINE CubicWeights<V> in_every_lane(uint32_t index) const {
      const Real* const first = &weights[index / kWidth * kWidth * kQuad + index % kWidth];
      return {{broadcast<V>(first[0]), broadcast<V>(first[kWidth]), broadcast<V>(first[2 * kWidth]),
               broadcast<V>(first[3 * kWidth])}};
    }
  };

  void begin_box(int64_t box) {
    box_ = box;
    frame_ = Frame<Real>::of(params_, box);
    ys_.lattice = xs_.lattice = {};
    if (!frame_.is_finite) return;
    for (auto [side, starts] : {std::pair{&frame_.y, &tops_}, std::pair{&frame_.x, &lefts_}}) {
      starts->resize(side->axis.source + 2);
      for (int cell = -1; cell <= side->axis.source; ++cell)
        (*starts)[cell + 1] = side->start_of(cell);
    }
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
    const int width = width_;
    for (int y = 0; y < height_; ++y) {
      const Real* const lines[] = {row(y - 1), row(y), row(y + 1)};
      Real* const bounds = &bounds_[y * pitch_];
      V largest = broadcast<V>(Real{-INFINITY});
      for (int x = 0; x < width; x += kWidth) {
        const V bound = node_bound([&](int dy, int dx) { return load<V>(lines[dy + 1] + x + dx); });
        store(bounds + x, bound);
        largest = bound > largest ? bound : largest;
      }
      Real of_row = largest[0];
      TORCH_OPS_UNROLL
      for (int lane = 1; lane < kWidth; ++lane) of_row = larger<Real>(of_row, largest[lane]);
      row_bounds_[y] = of_row;
    }
  }

  Peak<Real> search() {
    const auto scan_alone = [&](Lattice ys, Lattice xs) {
      return scan(ys, xs, Peak<Real>::none());
    };
    const auto place_of_largest = [](const Real* values, int count) {
      return static_cast<int>(std::max_element(values, values + count) - values);
    };
    const int first_y = place_of_largest(row_bounds_.data(), height_),
              first_x = place_of_largest(&bounds_[first_y * pitch_], width_);
    auto state = Search<Real>::from(
        peak_within(frame_.y.around(first_y), frame_.x.around(first_x), scan_alone), frame_);

    const bool has_large_cells = frame_.has_large_cells();
    for (int y = -1; y < height_; ++y) {
      const Range<int> rows{tops_[y + 1], tops_[y + 2]};
      const int above = frame_.y.node(y), below = frame_.y.node(y + 1);
      if (rows.size() == 0 ||
          !state.is_promising(larger(row_bounds_[above], row_bounds_[below]), rows.begin))
        continue;
      const Real *const upper = &bounds_[above * pitch_], *const lower = &bounds_[below * pitch_];
      const auto is_promising = [&](int x) {
        const int left = larger(x, 0), right = smaller(x + 1, width_ - 1);
        return state.is_promising(
            larger(larger(upper[left], upper[right]), larger(lower[left], lower[right])),
            rows.begin);
      };
      for (int x = -1; x < width_; ++x) {
        if (!is_promising(x)) continue;
        // Small cells side by side share vectors.
        const int left = lefts_[x + 1];
        while (!has_large_cells && x + 1 < width_ && is_promising(x + 1)) ++x;
        const Range<int> columns{left, lefts_[x + 2]};
        if (columns.size() == 0) continue;
        state.best.offer(has_large_cells
                             ? peak_within(rows, columns, scan_alone)
                             : scan(Lattice::all_of(rows), Lattice::all_of(columns), state.best));
      }
    }
    return state.best;
  }

  [[gnu::noinline, gnu::flatten]] Peak<Real> scan(Lattice ys, Lattice xs, Peak<Real> best) {
    ys_.compute(frame_.y.axis, ys);
    xs_.compute(frame_.x.axis, xs);
    values_.resize(ys.count * kWidth);
    Real* const values = values_.data();
    for (int first = 0; first < xs.count; first += kWidth) {
      const auto along_x = load<CubicWeights<V>>(&xs_.weights[kQuad * first]);
      V largest = broadcast<V>(Real{-INFINITY});
      for (int i = 0; i < ys.count;) {
        const int cell = ys_.cells[i];
        V lines[kQuad];
        TORCH_OPS_UNROLL
        for (int tap = 0; tap < kQuad; ++tap) {
          const Quad<V> nodes = gather(row(cell - 1 + tap) - 1, &xs_.cells[first]);
          lines[tap] = along_x.apply(nodes.of[0], nodes.of[1], nodes.of[2], nodes.of[3]);
        }
        for (; i < ys.count && ys_.cells[i] == cell; ++i) {
          const V value = ys_.in_every_lane(i).apply(lines[0], lines[1], lines[2], lines[3]);
          store(values + i * kWidth, value);
          largest = maximum(largest, value);
        }
      }
      for (int lane = 0; lane < smaller(kWidth, xs.count - first); ++lane) {
        const Real value = largest[lane];
        if (value < best.value || (value == best.value && ys.first > best.y)) continue;
        int i = 0;
        while (values[i * kWidth + lane] < value || (value != value && is_number(i, lane))) ++i;
        best.offer({values[i * kWidth + lane], ys[i], xs[first + lane]});
      }
    }
    return best;
  }

  TORCH_OPS_INLINE bool is_number(int row, int lane) const {
    return !std::isnan(values_[row * kWidth + lane]);
  }

  const Params& params_;
  const int height_, width_;
  const int64_t pitch_;
  std::vector<Real> nodes_, bounds_, row_bounds_, values_;
  int64_t box_ = -1;
  Frame<Real> frame_{};
  std::vector<int> tops_, lefts_;  // of the cells from -1 on
  Taps ys_, xs_;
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
