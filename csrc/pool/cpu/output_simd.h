// Moves finished bins from a tile in cache to the output, in its type and layout.
// Compiled once per instruction set.

namespace torch_ops::pool::TORCH_OPS_ISA {

// The part of the output that a tile holds.
struct Patch {
  int64_t box;
  Range<int64_t> channels;
  Range<int> rows;
};

template <class Real>
class Output {
 public:
  virtual ~Output() = default;

  // The tile is [bin][channel] if `interleaved`, else [channel][bin]; `stride` is its row stride.
  // Its memory must reach to a whole number of vectors' worth of rows, and it may be changed.
  virtual void write(const Patch& patch, Real* tile, int64_t stride, bool interleaved) const = 0;
  virtual void fill(const Patch& patch, Real value) const = 0;
  // The patch itself, if it can serve as a [bin][channel] tile with this stride; else null.
  virtual Real* as_tile(const Patch& patch, int64_t stride) const = 0;
  // Fetches the patch's memory while its values are computed, if that memory is one run.
  virtual Prefetcher prefetcher(const Patch& patch) const = 0;
};

template <class Real, class Out>
class TypedOutput final : public Output<Real> {
 public:
  TypedOutput(const Params& params, Scratch& spare)
      : params_(params),
        spare_(spare),
        streaming_(std::is_same_v<Out, Real> &&
                   params.output_size() * sizeof(Out) >= kStreamingBytes) {}

  ~TypedOutput() override { finish_streaming(); }

  void write(const Patch& patch, Real* tile, int64_t stride, bool interleaved) const override {
    if (params_.epilogue.count > 0) normalise(patch, tile, stride, interleaved);
    const Matrix target = matrix(patch);
    if (interleaved == params_.output.channels_last) return copy_rows(tile, stride, target);
    if (target.rows == 1 && stride == 1) return copy_run(tile, 0, 1, target.columns, target.data);
    if (target.columns == 1 && target.stride == 1)
      return copy_run(tile, 0, 1, target.rows, target.data);

    // Stores that straddle cache lines cost several times more than such loads. So transpose into
    // padded rows, and let the copy close the gaps.
    const int64_t rows_at_once = target.columns < 16 ? 256 : 16;
    const int64_t columns =
        target.columns < kStep ? target.columns : round_up(target.columns, kStep);
    const int64_t padded = columns == target.columns ? columns : columns + kStep;
    Real* rows = spare_.reserve<Real>(rows_at_once * padded);
    for_each_part(Range<int64_t>{0, target.rows}, rows_at_once, [&](Range<int64_t> part) {
      transpose(tile + part.begin, stride, columns, part.size(), rows, padded);
      copy_rows(
          rows, padded,
          {target.data + part.begin * target.stride, part.size(), target.columns, target.stride});
    });
  }

  Real* as_tile(const Patch& patch, int64_t stride) const override {
    if constexpr (std::is_same_v<Out, Real>) {
      const Matrix target = matrix(patch);
      const bool same_form = target.columns == stride && target.stride == stride;
      if (params_.output.channels_last && same_form && !streaming_ && params_.epilogue.count == 0)
        return target.data;
    }
    return nullptr;
  }

  Prefetcher prefetcher(const Patch& patch) const override {
    const Matrix target = matrix(patch);
    if (streaming_ || target.stride != target.columns) return {};
    return {target.data, target.rows * target.columns * sizeof(Out)};
  }

  void fill(const Patch& patch, Real value) const override {
    const Out converted = from_real<Out>(value);
    const Matrix target = matrix(patch);
    for (int64_t row = 0; row < target.rows; ++row) {
      std::fill_n(target.data + row * target.stride, target.columns, converted);
    }
  }

 private:
  using V = Vec<Real>;
  static constexpr int64_t kStep = kLanes<Real>;

  struct Matrix {
    Out* data;
    int64_t rows, columns, stride;
  };

  TORCH_OPS_INLINE Matrix matrix(const Patch& patch) const {
    const int64_t first_bin = int64_t{patch.rows.begin} * params_.output.width;
    const int64_t bins = int64_t{patch.rows.size()} * params_.output.width;
    Out* data = static_cast<Out*>(params_.output.data) +
                params_.output.index(patch.box, patch.channels.begin, first_bin);
    if (params_.output.channels_last)
      return {data, bins, patch.channels.size(), params_.output.bin_stride};
    return {data, patch.channels.size(), bins, params_.output.channel_stride};
  }

  void normalise(const Patch& patch, Real* tile, int64_t stride, bool interleaved) const {
    const int64_t bins = int64_t{patch.rows.size()} * params_.output.width,
                  step = interleaved ? stride : 1;
    for (int64_t i = 0; i < patch.channels.size(); ++i) {
      const Real gain = params_.epilogue.gain<Real>(patch.channels.begin + i),
                 bias = params_.epilogue.bias<Real>(patch.channels.begin + i);
      Real* const values = tile + i * (interleaved ? 1 : stride);
      int64_t bin = 0;
      for (; step == 1 && bin + kStep <= bins; bin += kStep)
        store(values + bin, load<V>(values + bin) * gain + bias);
      for (; bin < bins; ++bin) values[bin * step] = values[bin * step] * gain + bias;
    }
  }

  void copy_rows(Real* source, int64_t stride, const Matrix& target) const {
    const bool one_run = target.stride == target.columns;
    if (one_run && stride == target.columns) {
      copy_run(source, 0, 1, target.rows * target.columns, target.data);
    } else if (one_run && target.columns >= kStep && stride >= target.columns + kStep) {
      // With each row's start repeated after the row before, any vector is one load.
      for (Real* row = source; row < source + (target.rows - 1) * stride; row += stride) {
        store(row + target.columns, load<V>(row + stride));
      }
      copy_run(source, stride, target.rows, target.columns, target.data);
    } else {
      for (int64_t row = 0; row < target.rows; ++row) {
        copy_run(source + row * stride, 0, 1, target.columns, target.data + row * target.stride);
      }
    }
  }

  // Joins rows into one run of the output, with aligned stores.
  TORCH_OPS_INLINE void copy_run(const Real* source, int64_t stride, int64_t rows, int64_t columns,
                                 Out* target) const {
    constexpr int64_t kShortestStream = 512 / sizeof(Out);  // partly written lines stream slowly
    const int64_t size = rows * columns, last = size - kStep;
    if (size < kStep) return convert(source, target, size);
    const bool streaming = streaming_ && size >= kShortestStream;
    int64_t at = -reinterpret_cast<uintptr_t>(target) / sizeof(Out) % kStep;
    // An ordinary store into a line that is being streamed costs more than the whole run.
    if (streaming) {
      stream_words(source, target, at);
    } else if (at > 0) {
      store_real(target, load<V>(source));
    }
    for (int64_t row = 0; row < rows; ++row) {
      const Real* from = source + row * (stride - columns);
      const int64_t end = smaller((row + 1) * columns, last + 1);
      if (streaming) {
        for (; at < end; at += kStep) store_streaming(target + at, load<Words>(from + at));
      } else {
        for (; at < end; at += kStep) store_real(target + at, load<V>(from + at));
      }
    }
    source += (rows - 1) * (stride - columns);
    if (streaming) return stream_words(source + at, target + at, size - at);
    if (at < size) store_real(target + last, load<V>(source + last));
  }

  static TORCH_OPS_INLINE void stream_words(const Real* source, Out* target, int64_t count) {
    for (size_t at = 0; at < count * sizeof(Real); at += sizeof(uint32_t)) {
      store_streaming(reinterpret_cast<char*>(target) + at,
                      load<uint32_t>(reinterpret_cast<const char*>(source) + at));
    }
  }

  const Params& params_;
  Scratch& spare_;
  const bool streaming_;
};

template <class Real>
std::unique_ptr<Output<Real>> make_output(const Params& params, Scratch& spare) {
  Output<Real>* output = nullptr;
  with_output_type(params.epilogue.dtype, [&](auto element) {
    output = new TypedOutput<Real, decltype(element)>(params, spare);
  });
  return std::unique_ptr<Output<Real>>(output);
}

}  // namespace torch_ops::pool::TORCH_OPS_ISA
