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

  // A caller that never has more than kMostWays gets less code.
  template <bool kPack, int kMostWays = 16>
  [[gnu::noinline]] void move(char* streams, char* packed, const Rows& rows) const {
    if constexpr (!kPack && kMostWays > 4) {
      if (unpacks_squares(rows)) {
        return with_unit<kMostWays>(
            [&](auto unit) { unpack_squares<decltype(unit)>(streams, packed, rows); });
      }
    }
    const bool needs_shuffle = square_ * element_bytes_ < 16 || (!kPack && ways_ < square_);
    if (square_ == 1 || rows.length * element_bytes_ < kVectorBytes ||
        (needs_shuffle && !kShufflesBytes)) {
      return move_elements<kPack>(streams, packed, rows);
    }
    with_unit<kMostWays>([&](auto unit) {
      using Unit = decltype(unit);
      if constexpr (kPieceLanes<Unit> > 2) {
        if (ways_ < square_) return move_vectors<kPack, Unit, true>(streams, packed, rows);
      }
      move_vectors<kPack, Unit, false>(streams, packed, rows);
    });
  }

  // If so, even rows that are shorter than a vector are quick to unpack.
  bool unpacks_squares(const Rows& rows) const {
    const int64_t bytes = rows.length * element_bytes_;
    return square_ > 1 && ways_ > square_ &&
           (bytes >= kVectorBytes || (bytes >= 16 && rows.count >= kVectorBytes / 16));
  }

 private:
  template <int kMostWays, class Visit>
  TORCH_OPS_INLINE void with_unit(Visit visit) const {
    if (square_ == 2) return visit(uint64_t{});
    if constexpr (kMostWays > 4) {
      if (square_ == 8) return visit(uint16_t{});
      if (square_ == 16) return visit(uint8_t{});
    }
    visit(uint32_t{});
  }

  // With more ways than a square has, a unit is an element. All the ways of a position are taken
  // before the next, since reading in order matters more than writing so.
  template <class Unit>
  [[gnu::noinline, gnu::flatten]] void unpack_squares(char* streams, const char* packed,
                                                      const Rows rows) const {
    constexpr int kSquare = kPieceLanes<Unit>, kPieces = kVectorBytes / 16;
    const int64_t ways = ways_, step = ways * sizeof(Unit), bytes = rows.length * sizeof(Unit);
    const int64_t* const offsets = offsets_;
    // It takes `count` vectors of each way, and calls write(offset, vector) for them in turn. The
    // last square overlaps the one before.
    const auto unpack = [&](auto count, const char* source, int64_t piece_step, auto write) {
      const auto square = [&](int64_t way, int64_t done) {
        Vec<Unit> vectors[count.value][kSquare];
        TORCH_OPS_UNROLL
        for (int at = 0; at < count.value; ++at) {
          const char* const first = source + way * sizeof(Unit) + at * kPieces * piece_step;
          TORCH_OPS_UNROLL
          for (int i = 0; i < kSquare; ++i)
            vectors[at][i] = (Vec<Unit>)load_pieces(first + i * step, piece_step);
          transpose_pieces<Unit>(vectors[at]);
        }
        TORCH_OPS_UNROLL
        for (int i = 0; i < kSquare; ++i) {
          if (i < done) continue;
          const int64_t offset = offsets[way + i];
          TORCH_OPS_UNROLL
          for (int at = 0; at < count.value; ++at)
            write(offset + at * kVectorBytes, (Words)vectors[at][i]);
        }
      };
      int64_t way = 0;
      for (; way + kSquare <= ways; way += kSquare) square(way, 0);
      if (way < ways) square(ways - kSquare, way + kSquare - ways);
    };
    const auto along_rows = [&](auto count) {
      constexpr int kBytes = count.value * kVectorBytes;
      for (int64_t row = 0; row < rows.count; ++row) {
        for (int64_t next = 0; next < bytes; next += kBytes) {
          const int64_t at = smaller(next, bytes - kBytes);
          char* const target = streams + row * rows.stream_stride + at;
          unpack(count, packed + row * rows.packed_stride + at * ways, kSquare * step,
                 [&](int64_t offset, Words value) { store(target + offset, value); });
        }
      }
    };

    constexpr std::integral_constant<int, 1> kOne;
    // Ways that lie a power of two apart would evict each other's half-written cache lines.
    if constexpr (kSquare <= 4 && 2 * kVectorBytes == kCacheLine) {
      if (bytes % kCacheLine == 0) return along_rows(std::integral_constant<int, 2>{});
    }
    if (bytes >= kVectorBytes) {
      along_rows(kOne);
    } else if constexpr (kPieces > 1) {  // each piece comes from another row
      for (int64_t next_row = 0; next_row < rows.count; next_row += kPieces) {
        const int64_t row = smaller(next_row, rows.count - kPieces);
        for (int64_t next = 0; next < bytes; next += 16) {
          const int64_t at = smaller(next, bytes - 16);
          char* const target = streams + row * rows.stream_stride + at;
          unpack(kOne, packed + row * rows.packed_stride + at * ways, rows.packed_stride,
                 [&](int64_t offset, Words value) {
                   store_pieces(target + offset, rows.stream_stride, value);
                 });
        }
      }
    }
  }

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

  // With fewer ways than kSquare, a piece holds fewer than 16 useful bytes, and the pieces overlap.
  template <bool kPack, class Unit, bool kOverlap>
  [[gnu::noinline, gnu::flatten]] void move_vectors(char* streams, char* packed,
                                                    const Rows& shape) const {
    constexpr int kSquare = kPieceLanes<Unit>;
    const int64_t count = shape.count, stream_stride = shape.stream_stride,
                  packed_stride = shape.packed_stride;
    const int64_t ways = ways_, last = shape.length * element_bytes_ - kVectorBytes;
    const int64_t piece_step = sizeof(Unit) * ways;
    // Hardware prefetchers lose track of short rows that lie apart.
    const int64_t ahead = ceil_div<int64_t>(3072, (last + kVectorBytes) * ways) * packed_stride;
    const Words mask = load<Words>(masks_[kPack]),
                filler = filler_ ? load<Words>(filler_) : Words{};

    for (int64_t next_way = 0; next_way < ways; next_way += kSquare) {
      const int64_t first_way = clamped<int64_t>(ways - kSquare, 0, next_way);
      const int64_t stored = stored_ways_ - first_way;
      char* starts[kSquare];
      TORCH_OPS_UNROLL
      for (int i = 0; i < kSquare; ++i)
        starts[i] = streams + offsets_[i < stored ? first_way + i : 0];

      const auto move_square = [&](int64_t at, char* pieces) {
        Vec<Unit> vectors[kSquare];
        TORCH_OPS_UNROLL
        for (int i = 0; i < kSquare; ++i) {
          if constexpr (kPack) {
            vectors[i] = i < stored ? load<Vec<Unit>>(starts[i] + at) : (Vec<Unit>)filler;
          } else {
            prefetch(pieces, ahead + i * piece_step * (kVectorBytes / 16));
            // The last vector's pieces are read early, so that none reaches past the row.
            const uint32_t early = kOverlap && i == kSquare - 1 ? 16 - piece_step : 0;
            vectors[i] = (Vec<Unit>)shuffled(
                load_pieces(pieces + i * piece_step - early, kSquare * piece_step),
                mask + early * 0x01010101);
          }
        }
        transpose_pieces<Unit>(vectors);
        TORCH_OPS_UNROLL
        for (int i = 0; i < kSquare; ++i) {
          if constexpr (kPack) {
            vectors[i] = (Vec<Unit>)shuffled((Words)vectors[i], mask);
            if (!kOverlap)
              store_pieces(pieces + i * piece_step, kSquare * piece_step, (Words)vectors[i]);
          } else if (!kOverlap || i < stored) {
            prefetch_for_writing(starts[i] + at, 4 * kCacheLine);
            store(starts[i] + at, vectors[i]);
          }
        }
        if constexpr (kPack && kOverlap)
          store_in_order<Unit>(pieces, piece_step, vectors,
                               std::make_index_sequence<kVectorBytes / 16>{});
      };

      for (int64_t row = 0; row < count; ++row) {
        char* const first = packed + row * packed_stride + first_way * element_bytes_;
        for (int64_t next = 0; next < last + kVectorBytes; next += kVectorBytes) {
          const int64_t at = smaller(next, last);
          move_square(row * stream_stride + at, first + at * ways);
        }
      }
    }
  }

  static TORCH_OPS_INLINE Words shuffled(Words value, Words mask) {
    return kShufflesBytes ? shuffle_bytes(value, mask) : value;
  }

  // Each piece covers the excess of the one before. The last is cut to its `step` bytes, over 8.
  template <class Unit, size_t... kPiece>
  static TORCH_OPS_INLINE void store_in_order(char* target, int64_t step, const Vec<Unit>* vectors,
                                              std::index_sequence<kPiece...>) {
    const auto store_piece = [&](auto index) {
      TORCH_OPS_UNROLL
      for (int i = 0; i < kPieceLanes<Unit>; ++i, target += step) {
        const auto pairs = (Vec<uint64_t>)vectors[i];
        const auto piece =
            __builtin_shufflevector(pairs, pairs, 2 * index.value, 2 * index.value + 1);
        if (index.value + 1 < sizeof...(kPiece) || i + 1 < kPieceLanes<Unit>) {
          store(target, piece);
        } else {
          store(target, piece[0]);
          store(target + step - 8,
                load<uint64_t>(reinterpret_cast<const char*>(&piece) + step - 8));
        }
      }
    };
    (store_piece(std::integral_constant<size_t, kPiece>{}), ...);
  }

  const int64_t element_bytes_, ways_, stored_ways_;
  const int64_t* const offsets_;
  const char* const filler_;  // a vector's worth
  int square_ = 1;
  char masks_[2][kVectorBytes] = {};  // for unpacking and packing
};

}  // namespace torch_ops::simd::TORCH_OPS_ISA
