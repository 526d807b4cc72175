// Moves a block of a plan's rows. Compiled once per instruction set.

// clang-format off
#include "simd/copy.h"
#include "simd/interleave.h"
// clang-format on

namespace torch_ops::rearrange::TORCH_OPS_ISA {

using namespace simd::TORCH_OPS_ISA;

template <bool kPack>
class Mover {
 public:
  Mover(const Plan& plan, const Blocks& blocks)
      : plan_(plan),
        blocks_(blocks),
        direct_(plan.element_bytes, plan.ways, blocks.way_offsets.data(), plan.ways, nullptr),
        joined_(plan.element_bytes, plan.ways, blocks.joined_offsets.data(), plan.ways, nullptr) {}

  void operator()(char* streams, char* packed, int64_t rows, int64_t length) {
    const Loop& loop = blocks_.row_loop;
    const int64_t bytes = length * plan_.element_bytes;
    if (plan_.ways == 1) return copy_runs(streams, packed, {rows, bytes, loop.from, loop.to});
    const Interleaver::Rows shape{rows, length, loop.from, loop.to};
    if (blocks_.joined_offsets.empty() || bytes >= kVectorBytes ||
        (!kPack && direct_.unpacks_squares(shape))) {
      return direct_.move<kPack>(streams, packed, shape);
    }

    // Rows shorter than a vector are joined into one, through a buffer where they are apart.
    const bool streams_apart = loop.from != bytes, packed_apart = loop.to != bytes * plan_.ways;
    const auto copy_streams = [&] {
      for (int64_t way = 0; streams_apart && way < plan_.ways; ++way) {
        copy_rows<kPack>(streams + blocks_.way_offsets[way], loop.from,
                         stream_buffer_ + blocks_.joined_offsets[way], rows, bytes);
      }
    };
    const auto copy_packed = [&] {
      if (packed_apart)
        copy_rows<!kPack>(packed, loop.to, packed_buffer_, rows, bytes * plan_.ways);
    };
    if (kPack) copy_streams();
    if (!kPack) copy_packed();
    (streams_apart ? joined_ : direct_)
        .template move<kPack>(streams_apart ? stream_buffer_ : streams,
                              packed_apart ? packed_buffer_ : packed, {1, rows * length, 0, 0});
    if (kPack) copy_packed();
    if (!kPack) copy_streams();
  }

 private:
  template <bool kIntoBuffer>
  static void copy_rows(char* tensor, int64_t stride, char* buffer, int64_t rows, int64_t bytes) {
    if constexpr (kIntoBuffer) {
      copy_runs(tensor, buffer, {rows, bytes, stride, bytes});
    } else {
      copy_runs(buffer, tensor, {rows, bytes, bytes, stride});
    }
  }

  const Plan& plan_;
  const Blocks& blocks_;
  const Interleaver direct_, joined_;
  alignas(64) char stream_buffer_[kBlockBytes], packed_buffer_[kBlockBytes];
};

template <bool kPack>
void move_blocks(const Plan& plan, const Blocks& blocks, Range<int64_t> range) {
  Mover<kPack> mover(plan, blocks);
  blocks.for_each(range, [&](int64_t from, int64_t to, int64_t rows, int64_t length) {
    mover(plan.streams + from, plan.packed + to, rows, length);
  });
}

}  // namespace torch_ops::rearrange::TORCH_OPS_ISA
