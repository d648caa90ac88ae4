#pragma once

// See kernels/matmul_simd.h, which is the header to include.

namespace minnow::kernels::simd {
namespace {

inline constexpr Isa kMatmulIsa = Isa::kPortable;
inline constexpr int kTileRows = 2;
inline constexpr int kTileVectors = 4;
inline constexpr bool kWideDot = false;

inline Ints dot(Ints sums, Ints levels, Ints x) {
  using Words = uint16_t __attribute__((vector_size(16)));
  using SignedWords = int16_t __attribute__((vector_size(16)));
  const auto even = Words(SignedWords(Words(x) << 8) >> 8);
  const auto odd = Words(SignedWords(x) >> 8);
  return Ints(Words(sums) + (Words(levels) & 0xFF) * even + (Words(levels) >> 8) * odd);
}

inline Ints add_halves(Ints sums) { return ((sums << 16) >> 16) + (sums >> 16); }

inline Ints load_words(const std::byte* from) {
  using Words = int16_t __attribute__((vector_size(8)));
  return __builtin_convertvector(read_as<Words>(from), Ints);
}

inline Cell narrow(const Ints (&lanes)[4]) {
  Cell cell{};
  for (int i = 0; i < kCellBytes; ++i) cell[i] = static_cast<int8_t>(lanes[i / 4][i % 4]);
  return cell;
}

}  // namespace
}  // namespace minnow::kernels::simd
