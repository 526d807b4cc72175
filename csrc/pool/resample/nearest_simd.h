// Resizing to the nearest pixel, for elements of any size. Each 16 bytes of a row are shuffled out
// of a short span of the source's, and a row that repeats is copied.
// Compiled once per instruction set.

namespace torch_ops::resample::TORCH_OPS_ISA {

class Nearest {
 public:
  // For images with the sizes and strides of `like`.
  Nearest(const Image& like, int element_bytes, int height, int width)
      : element_bytes_(element_bytes), y_(like.height, height), sources_(width) {
    const Axis<float> x(like.width, width);
    for (int i = 0; i < width; ++i) sources_[i] = x.nearest(i);
    if (kShufflesBytes && like.column_stride == 1) plan_shuffles(like.width * element_bytes);
  }

  // Only `columns` of the result will be written.
  void begin(const Image& image, Range<int> columns) {
    image_ = image;
    columns_ = columns;
    last_source_y_ = -1;
  }

  // `target` is the start of the row, which must stay as it is until the next has been written.
  TORCH_OPS_INLINE void write(int y, char* target) {
    const int source_y = y_.nearest(y);
    const Range<int> bytes{columns_.begin * element_bytes_, columns_.end * element_bytes_};
    const char* const source =
        static_cast<const char*>(image_.data) + source_y * image_.row_stride * element_bytes_;
    if (source_y == last_source_y_) {
      copy_runs(last_target_ + bytes.begin, target + bytes.begin, {1, bytes.size(), 0, 0});
    } else if (loads_ > 0) {
      shuffle(source, bytes, target);
    } else {
      pick(source, target);
    }
    last_source_y_ = source_y;
    last_target_ = target;
  }

 private:
  static constexpr int kPiece = 16, kMaxLoads = 8;

  void plan_shuffles(int source_bytes) {
    const int bytes = static_cast<int>(sources_.size()) * element_bytes_;
    const int shift = __builtin_ctz(element_bytes_), padded = round_up(bytes, kVectorBytes);
    const auto source_of = [&](int byte) {
      byte = smaller(byte, bytes - 1);
      return (sources_[byte >> shift] << shift) + (byte & (element_bytes_ - 1));
    };
    int loads = 1;
    for (int at = 0; at < bytes; at += kPiece)
      loads = larger(loads, (source_of(at + kPiece - 1) - source_of(at)) / kPiece + 1);
    if (loads > kMaxLoads || loads * kPiece > source_bytes) return;
    loads_ = loads;
    starts_.resize(padded / kPiece);
    orders_.resize(padded);
    for (int at = 0; at < padded; at += kPiece) {
      const int start = smaller(source_of(at), source_bytes - loads * kPiece);
      starts_[at / kPiece] = start;
      for (int byte = at; byte < at + kPiece; ++byte)
        orders_[byte] = static_cast<int8_t>(source_of(byte) - start);
    }
  }

  [[gnu::noinline, gnu::flatten]] void shuffle(const char* source, Range<int> bytes,
                                               char* target) const {
    using Bytes = Vec<int8_t>;
    const int32_t* const starts = starts_.data();
    const int8_t* const orders = orders_.data();
    const int loads = loads_;
    const auto vector_at = [&](uint32_t at) {
      const auto order = load<Bytes>(orders + at);
      const auto shuffled = [&](int load) {
        const auto pieces = (Words)gather_pieces(source + load * kPiece, starts + at / kPiece, 1);
        return (Bytes)shuffle_bytes(pieces, (Words)(order & (kPiece - 1)));
      };
      Bytes result = shuffled(0);
      for (int load = 1; load < loads; ++load)
        result = order >= static_cast<int8_t>(load * kPiece) ? shuffled(load) : result;
      return result;
    };
    // The table's vectors may reach past either end of the columns.
    const auto store_part = [&](int at) {
      const Bytes whole[2] = {vector_at(at)};  // GCC cannot see that the copy stays in the first
      const int from = larger(at, bytes.begin), to = smaller(at + kVectorBytes, bytes.end);
      copy_runs(reinterpret_cast<const char*>(whole) + (from - at), target + from,
                {1, to - from, 0, 0});
    };
    int at = bytes.begin / kVectorBytes * kVectorBytes;
    if (at < bytes.begin) {
      store_part(at);
      at += kVectorBytes;
    }
    for (; at + kVectorBytes <= bytes.end; at += kVectorBytes) store(target + at, vector_at(at));
    if (at < bytes.end) store_part(at);
  }

  template <int kBytes = kPiece>
  void pick(const char* source, char* target) const {
    if constexpr (kBytes > 1) {
      if (element_bytes_ < kBytes) return pick<kBytes / 2>(source, target);
    }
    const int64_t stride = image_.column_stride * kBytes, end = columns_.end;
    const int32_t* const sources = sources_.data();
#pragma GCC unroll 4
    for (int64_t x = columns_.begin; x < end; ++x)
      __builtin_memcpy(target + x * kBytes, source + sources[x] * stride, kBytes);
  }

  const int element_bytes_;
  const Axis<float> y_;
  std::vector<int32_t> sources_;  // by column
  int loads_ = 0;                 // of 16 bytes each, for a piece; 0 if elements are picked singly
  std::vector<int32_t> starts_;   // by piece
  std::vector<int8_t> orders_;    // by byte, from its piece's start
  Image image_{};
  Range<int> columns_{};
  int last_source_y_ = -1;
  const char* last_target_ = nullptr;
};

}  // namespace torch_ops::resample::TORCH_OPS_ISA
