// Which pixels each output bin reads, and with what weights. Host and device.
//
// Every method is separable: a bin reads the product of its taps along y and its taps along x.
// The arithmetic follows torchvision's order of operations and must not be contracted into FMAs,
// since one ulp can move a ceil.
#pragma once

#include "ops/region_pool/region.h"

namespace torch_ops::region_pool {

template <class Real>
struct alignas(2 * sizeof(Real)) Tap {
  int32_t pixel;
  Real weight;
};

// One box along one axis.
template <class Real>
class Axis {
 public:
  Axis() = default;
  TORCH_OPS_INLINE Axis(Sampling sampling, Real from, Real to, int bins, int size)
      : method_(sampling.method), adaptive_(sampling.ratio == 0), bins_(bins), size_(size) {
    if (method_ == Method::kPixelMax) {
      start_ = std::round(from);
      end_ = std::round(to);
      bin_ = static_cast<Real>(larger(double{end_} - start_ + 1, 1.0)) / bins;
    } else if (method_ == Method::kBilinear) {
      const Real last = size - 1;
      start_ = from * last;
      end_ = bins > 1 ? to * last : Real{0.5} * (from + to) * last;
      bin_ = bins > 1 ? (to - from) * last / (bins - 1) : 0;
    } else if (method_ == Method::kResize) {
      start_ = from;
      end_ = to;
      bin_ = (to - from) / bins;
    } else {
      const Real offset = sampling.aligned ? 0.5 : 0;
      start_ = from - offset;
      end_ = to - offset;
      bin_ = (sampling.aligned ? end_ - start_ : larger<Real>(end_ - start_, 1)) / bins;
      samples_ = adaptive_ ? larger<Real>(std::ceil(bin_), 0) : sampling.ratio;
    }
  }

  // Calls emit(pixel, weight) for each tap of a bin. No weight is 0, so a NaN or inf reaches only
  // the bins that sample it. kSampleMax emits two taps per sample.
  //
  // Returns whether 0 takes part in a maximum over the bin: it is empty, or a sample or a corner
  // was left out.
  template <class Emit>
  TORCH_OPS_INLINE bool for_each_tap(int bin, Emit&& emit) const {
    switch (method_) {
      case Method::kAverage:
        return average_taps(bin, emit);
      case Method::kPixelMax:
        return pixel_taps(bin, emit);
      case Method::kBilinear:
        return bilinear_taps(bin, emit);
      case Method::kResize:
        return triangle_taps(bin, emit);
      default:
        return corner_taps(bin, emit);
    }
  }

  // Room for a bin's taps, found without visiting them. It is exact for kPixelMax, and only
  // rounding in a box far beyond the map can make it too small.
  TORCH_OPS_INLINE int room_for_taps(int bin) const {
    if (method_ == Method::kPixelMax) return larger(pixels_of(bin).size(), 0);
    if (method_ == Method::kBilinear) return 2;
    if (!adaptive_) return method_ == Method::kResize ? 2 : 2 * static_cast<int>(samples_);
    const int pixels = static_cast<int>(std::ceil(clamped<Real>(bin_, 1, size_)));
    return (method_ == Method::kAverage ? pixels : 2 * pixels) + 2;
  }

 private:
  // Sample i lies at origin + (i + 0.5) * span / divisor. Those not in `indices` miss the map.
  struct SampleRun {
    Real origin, span, divisor;
    Range<int> indices;
  };

  // An adaptive box can have any number of samples, but only about two per pixel fall on the map.
  TORCH_OPS_INLINE SampleRun samples_near_map(int bin) const {
    constexpr int kMargin = 16;  // samples; more than rounding can move one below kAxisLimit
    const Real origin = start_ + bin * bin_;
    if (!adaptive_ || samples_ <= 2 * kMargin) {
      return {origin, bin_, samples_, {0, static_cast<int>(samples_)}};
    }
    if (larger(-start_, end_) > kAxisLimit) return far_samples_near_map(bin);
    const Real density = samples_ / bin_;
    const Real first = clamped<Real>((-1 - origin) * density - kMargin, 0, samples_);
    const Real last = clamped<Real>((size_ - origin) * density + kMargin, 0, samples_);
    return {origin, bin_, samples_, {static_cast<int>(first), static_cast<int>(last)}};
  }

  // Counted from a corner this far away, samples would collapse onto each other in Real and their
  // indices overflow, so count from the edge of the map.
  TORCH_OPS_INLINE SampleRun far_samples_near_map(int bin) const {
    const double length = (double{end_} - start_) / bins_;
    const double step = length / std::ceil(length);
    const double end = start_ + (bin + 1) * length;
    double origin = start_ + bin * length;
    if (origin < -2) {
      const double skipped = (-2 - origin) / step;
      origin = -2 - (skipped - std::floor(skipped)) * step;
    }
    const double count = std::round((smaller(end, size_ + 2.0) - origin) / step);
    return {static_cast<Real>(origin),
            static_cast<Real>(step),
            1,
            {0, static_cast<int>(larger(count, 0.0))}};
  }

  // Calls visit(pixel, fraction) for the samples on the map, in rising order. A sample lies
  // `fraction` of the way to the next pixel. Returns whether any was left out or none exists.
  template <class Visit>
  TORCH_OPS_INLINE bool for_each_sample(int bin, Visit visit) const {
    const SampleRun run = samples_near_map(bin);
    int visited = 0;
    TORCH_OPS_NO_UNROLL
    for (int k = run.indices.begin; k < run.indices.end; ++k) {
      const int i = bin_ < 0 ? run.indices.end - 1 - k : k;
      const Real position = run.origin + (i + Real{0.5}) * run.span / run.divisor;
      if (!(position >= -1 && position <= size_)) continue;
      const Real inside = clamped<Real>(position, 0, size_ - 1);
      const int pixel = static_cast<int>(inside);
      visit(pixel, inside - pixel);
      ++visited;
    }
    return visited == 0 || visited < samples_;
  }

  // Neighbouring samples share pixels, so their weights are merged into one tap per pixel.
  template <class Emit>
  TORCH_OPS_INLINE bool average_taps(int bin, Emit& emit) const {
    const Real share = 1 / larger<Real>(samples_, 1);
    int current = 0;
    Real weight = 0, next_weight = 0;
    const auto advance = [&] {
      if (weight > 0) emit(current, weight * share);
      weight = next_weight;
      next_weight = 0;
      ++current;
    };
    const bool includes_zero = for_each_sample(bin, [&](int pixel, Real fraction) {
      if (pixel > current) advance();
      if (pixel > current) advance();
      current = pixel;
      weight += 1 - fraction;
      next_weight += fraction;
    });
    advance();
    advance();
    return includes_zero;
  }

  template <class Emit>
  TORCH_OPS_INLINE bool corner_taps(int bin, Emit& emit) const {
    bool dropped_corner = false;
    const bool dropped_sample = for_each_sample(bin, [&](int pixel, Real fraction) {
      if (fraction > 0) {
        emit(pixel, 1 - fraction);
        emit(pixel + 1, fraction);
      } else if (method_ == Method::kSampleMax) {
        emit(pixel, Real{0.5});
        emit(pixel, Real{0.5});
      } else {
        emit(pixel, Real{1});
        dropped_corner = true;
      }
    });
    return dropped_sample || dropped_corner;
  }

  TORCH_OPS_INLINE Range<int> pixels_of(int bin) const {
    const auto on_map = [&](Real edge) {
      return static_cast<int>(clamped<double>(double{edge} + start_, 0, size_));
    };
    return {on_map(std::floor(bin * bin_)), on_map(std::ceil((bin + 1) * bin_))};
  }

  template <class Emit>
  TORCH_OPS_INLINE bool pixel_taps(int bin, Emit& emit) const {
    const auto [begin, end] = pixels_of(bin);
    TORCH_OPS_NO_UNROLL
    for (int pixel = begin; pixel < end; ++pixel) emit(pixel, Real{1});
    return begin >= end;
  }

  template <class Emit>
  TORCH_OPS_INLINE bool bilinear_taps(int bin, Emit& emit) const {
    // Stepping to the last sample could round past the edge of the map.
    const Real position = bin == bins_ - 1 ? end_ : bin * bin_ + start_;
    if (!(position >= 0 && position <= size_ - 1)) return true;
    const int pixel = static_cast<int>(position);
    const Real fraction = position - pixel;
    emit(pixel, 1 - fraction);
    if (fraction > 0) emit(pixel + 1, fraction);
    return false;
  }

  // The filter is cut to the pixels under the box and normalised there. Those off the map count as
  // zeros, and may be too many to visit, so the total comes from the two arithmetic series.
  template <class Emit>
  TORCH_OPS_INLINE bool triangle_taps(int bin, Emit& emit) const {
    const double step = (double{end_} - start_) / bins_, radius = adaptive_ ? larger(step, 1.0) : 1;
    const double centre = start_ + step * (bin + 0.5) - 0.5;
    const double first = larger<double>(std::floor(centre - radius) + 1, std::floor(start_));
    const double last = smaller<double>(std::ceil(centre + radius), std::ceil(end_)) - 1;
    const double peak = clamped(std::floor(centre), first - 1, last);
    const double total = (peak - first + 1) * (radius - centre + (first + peak) / 2) +
                         (last - peak) * (radius + centre - (peak + 1 + last) / 2);
    if (!(step > 0 && total > 0)) return true;
    const double share = 1 / total;
    const int end = static_cast<int>(clamped<double>(last + 1, 0, size_));
    TORCH_OPS_NO_UNROLL
    for (int pixel = static_cast<int>(clamped<double>(first, 0, size_)); pixel < end; ++pixel) {
      const auto weight = static_cast<Real>((radius - std::abs(pixel - centre)) * share);
      if (weight > 0) emit(pixel, weight);
    }
    return false;
  }

  Method method_;
  bool adaptive_;
  int bins_, size_;
  Real start_, end_, bin_, samples_ = 0;
};

// How a bin's taps are combined.
enum class Reduction {
  kSum,          // of weight * value
  kMax,          // of value
  kWeightedMax,  // of weight * value
  kPairMax,      // of the sums of consecutive pairs of weight * value
};

template <Reduction kReduction>
using ReductionTag = std::integral_constant<Reduction, kReduction>;

// Calls visit(T{}, ReductionTag{}) for the call's element type and method.
template <class Visit>
void with_kernel_types(const Params& params, Visit visit) {
  with_pixel_type(params.dtype, [&](auto pixel) {
    switch (params.sampling.method) {
      case Method::kSampleMax:
        return visit(pixel, ReductionTag<Reduction::kPairMax>{});
      case Method::kCornerMax:
        return visit(pixel, ReductionTag<Reduction::kWeightedMax>{});
      case Method::kPixelMax:
        // roi_pool takes no masks.
        if constexpr (sizeof pixel > 1) visit(pixel, ReductionTag<Reduction::kMax>{});
        return;
      default:
        return visit(pixel, ReductionTag<Reduction::kSum>{});
    }
  });
}

}  // namespace torch_ops::region_pool
