// Between several streams and the run that takes an element from each in turn, for any number of
// streams and any element size. Compiled once per instruction set.
//
// The streams are taken kSquare at a time. Each 16-byte piece is cut into kSquare units, the units
// are transposed, and one byte shuffle orders the elements within a piece and drops the padding.
// So only kSquare is known at compile time, and the element size is just a shuffle mask.

namespace torch_ops::simd::TORCH_OPS_ISA {

class Interleaver {
 public:
  // Stream i starts at offsets[i]. When packing, those from `stored_ways` on hold only `filler`.
  Interleaver(int64_t element_bytes, int64_t ways, const int64_t* offsets, int64_t stored_ways,
              const char* filler)
      : element_bytes_(element_bytes),
        ways_(ways),
        stored_ways_(stored_ways),
        offsets_(offsets),
        filler_(filler) {
    while (square_ < ways && square_ * element_bytes < 16) square_ *= 2;
    const int64_t unit = 16 / square_, used = smaller<int64_t>(ways, square_);
    for (int64_t way = 0; way < used; ++way) {
      for (int64_t start = 0; start < unit; start += element_bytes) {
        for (int64_t byte = 0; byte < element_bytes; ++byte) {
          const int64_t by_way = way * unit + start + byte,
                        packed = start * used + way * element_bytes + byte;
          for (int piece = 0; piece < kVectorBytes; piece += 16) {
            masks_[true][piece + packed] = static_cast<char>(by_way);
            masks_[false][piece + by_way] = static_cast<char>(packed);
          }
        }
      }
    }
  }

  struct Rows {
    int64_t count, length, stream_stride, packed_stride;
  };

  template <bool kPack>
  [[gnu::noinline]] void move(char* streams, char* packed, const Rows& rows) const {
    const bool needs_shuffle = square_ * element_bytes_ < 16;
    if (square_ == 1 || rows.length * element_bytes_ < kVectorBytes ||
        (needs_shuffle && !kShufflesBytes)) {
      return move_elements<kPack>(streams, packed, rows);
    }
    switch (square_) {
      case 2:
        return move_vectors<kPack, uint64_t>(streams, packed, rows);
      case 4:
        return move_vectors<kPack, uint32_t>(streams, packed, rows);
      case 8:
        return move_vectors<kPack, uint16_t>(streams, packed, rows);
      default:
        return move_vectors<kPack, uint8_t>(streams, packed, rows);
    }
  }

 private:
  template <bool kPack>
  void move_elements(char* streams, char* packed, const Rows& rows) const {
    const int64_t size = element_bytes_, step = ways_ * size;
    for (int64_t row = 0; row < rows.count;
         ++row, streams += rows.stream_stride, packed += rows.packed_stride) {
      for (int64_t way = 0; way < ways_; ++way) {
        if (!kPack) {
          copy_runs(packed + way * size, streams + offsets_[way], {rows.length, size, step, size});
        } else if (way < stored_ways_) {
          copy_runs(streams + offsets_[way], packed + way * size, {rows.length, size, size, step});
        } else {
          copy_runs(filler_, packed + way * size, {rows.length, size, 0, step});
        }
      }
    }
  }

  template <bool kPack, class Unit>
  [[gnu::noinline, gnu::flatten]] void move_vectors(char* streams, char* packed,
                                                    const Rows rows) const {
    constexpr int kSquare = kPieceLanes<Unit>;
    const int64_t ways = ways_, size = element_bytes_, last = rows.length * size - kVectorBytes;
    const int64_t piece_step = sizeof(Unit) * ways;
    const Words mask = load<Words>(masks_[kPack]),
                filler = filler_ ? load<Words>(filler_) : Words{};
    const auto shuffled = [&](Vec<Unit> value) {
      return kShufflesBytes ? (Vec<Unit>)shuffle_bytes((Words)value, mask) : value;
    };

    for (int64_t row = 0; row < rows.count;
         ++row, streams += rows.stream_stride, packed += rows.packed_stride) {
      for (int64_t next_way = 0; next_way < ways; next_way += kSquare) {
        const int64_t first_way = clamped<int64_t>(ways - kSquare, 0, next_way);
        const int64_t stored = stored_ways_ - first_way;
        char* starts[kSquare];
        TORCH_OPS_UNROLL
        for (int i = 0; i < kSquare; ++i)
          starts[i] = streams + offsets_[i < stored ? first_way + i : 0];

        const auto move_block = [&](int64_t at, char* pieces) {
          Vec<Unit> vectors[kSquare];
          TORCH_OPS_UNROLL
          for (int i = 0; i < kSquare; ++i) {
            if constexpr (kPack) {
              vectors[i] = i < stored ? load<Vec<Unit>>(starts[i] + at) : (Vec<Unit>)filler;
            } else {
              vectors[i] =
                  shuffled((Vec<Unit>)load_pieces(pieces + i * piece_step, kSquare * piece_step));
            }
          }
          transpose_pieces<Unit>(vectors);
          TORCH_OPS_UNROLL
          for (int i = 0; i < kSquare; ++i) {
            if constexpr (kPack) {
              vectors[i] = shuffled(vectors[i]);
              if (ways >= kSquare)
                store_pieces(pieces + i * piece_step, kSquare * piece_step, (Words)vectors[i]);
            } else if (i < stored) {
              prefetch_for_writing(starts[i] + at, 4 * kCacheLine);
              store(starts[i] + at, vectors[i]);
            }
          }
          if (kPack && ways < kSquare)
            store_in_order<Unit>(pieces, piece_step, vectors,
                                 std::make_index_sequence<kVectorBytes / 16>{});
        };

        // With fewer ways than kSquare, a piece reaches past its useful bytes. The next piece
        // covers them, except at the end of a row, which therefore goes through `edge`.
        char* const first = packed + first_way * size;
        const int64_t overreach = ways < kSquare ? 16 : 0;
        int64_t at = 0;
        for (; at * ways + overreach <= last * ways; at += kVectorBytes)
          move_block(at, first + at * ways);
        for (; at < last + kVectorBytes; at += kVectorBytes) {
          const int64_t start = smaller(at, last);
          alignas(kVectorBytes) char edge[kSquare * kVectorBytes];
          const Runs block{1, kVectorBytes * ways, 0, 0};
          if (overreach && !kPack) copy_chunks<kVectorBytes>(first + start * ways, edge, block);
          move_block(start, overreach ? edge : first + start * ways);
          if (overreach && kPack) copy_chunks<kVectorBytes>(edge, first + start * ways, block);
        }
      }
    }
  }

  template <class Unit, size_t... kPiece>
  static TORCH_OPS_INLINE void store_in_order(char* target, int64_t step, const Vec<Unit>* vectors,
                                              std::index_sequence<kPiece...>) {
    const auto store_piece = [&](auto piece) {
      TORCH_OPS_UNROLL
      for (int i = 0; i < kPieceLanes<Unit>; ++i, target += step) {
        const auto pairs = (Vec<uint64_t>)vectors[i];
        store(target, __builtin_shufflevector(pairs, pairs, 2 * piece.value, 2 * piece.value + 1));
      }
    };
    (store_piece(std::integral_constant<int, kPiece>{}), ...);
  }

  const int64_t element_bytes_, ways_, stored_ways_;
  const int64_t* const offsets_;
  const char* const filler_;  // a vector's worth
  int square_ = 1;
  char masks_[2][kVectorBytes] = {};  // for unpacking and packing
};

}  // namespace torch_ops::simd::TORCH_OPS_ISA
