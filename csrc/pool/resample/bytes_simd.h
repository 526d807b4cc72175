// Reading uint8 pixels four to a lane, which spares the shuffles of widening them in order.
// Compiled once per instruction set.

namespace torch_ops::resample::TORCH_OPS_ISA {

// Masking a byte where it lies leaves it multiplied by this, which costs no precision.
inline constexpr float kByteScales[kQuad] = {1, 1 << 8, 1 << 16, 1};

TORCH_OPS_INLINE Vec<float> scaled_byte(Words words, int byte) {
  const Words alone = byte == kQuad - 1 ? words >> 24 : words & 0xffu << 8 * byte;
  return __builtin_convertvector((Vec<int32_t>)alone, Vec<float>);
}

// The order that has a shuffle take the word that starts at this byte.
TORCH_OPS_INLINE uint32_t word_at(uint32_t byte) { return byte * 0x01010101 + 0x03020100; }

// The order that gives each lane of a piece one of the pixels that lie `step` bytes apart.
TORCH_OPS_INLINE Words pixel_order(int step) {
  Words order{};
  for (int lane = 0; lane < kLanes<float>; ++lane) order[lane] = word_at(lane % kQuad * step);
  return order;
}

// Byte i of each piece of the result is that piece's byte source(i), which must be a constant.
template <class Source, size_t... kByte>
TORCH_OPS_INLINE Words shuffled_by(Words words, Source source, std::index_sequence<kByte...>) {
  return shuffle_bytes(words, (Words)Vec<uint8_t>{static_cast<uint8_t>(source(kByte % 16))...});
}

template <class Source>
TORCH_OPS_INLINE Words shuffled_by(Words words, Source source) {
  return shuffled_by(words, source, std::make_index_sequence<kVectorBytes>{});
}

// The first byte of every lane, then the second of every lane, and so on.
template <size_t... kLane>
TORCH_OPS_INLINE Words in_plane_order(Words words, std::index_sequence<kLane...>) {
  constexpr int kPieces = kVectorBytes / 16;
  words = shuffled_by(words, [](int at) { return at % kQuad * kQuad + at / kQuad; });
  return __builtin_shufflevector(words, words, (kLane % kPieces * kQuad + kLane / kPieces)...);
}

}  // namespace torch_ops::resample::TORCH_OPS_ISA
