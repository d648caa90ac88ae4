#include "formats/gguf/tensor_types.h"

#include <algorithm>
#include <array>
#include <cstring>
#include <map>
#include <utility>

#include "base/checked.h"
#include "base/half.h"

// Each struct below is one layout of a group. `d` and `m` are fp16 numbers, for the scale and the
// offset.

namespace minnow::gguf {
namespace {

float half_at(const uint8_t* bytes) { return half_to_float(bytes[0] | bytes[1] << 8); }

// The low nibbles of `kBytes` bytes, and then their high ones.
template <int kBytes>
void split_nibbles(const uint8_t* __restrict bytes, uint8_t* __restrict out) {
  for (int i = 0; i < kBytes; ++i) {
    out[i] = bytes[i] & 15;
    out[kBytes + i] = bytes[i] >> 4;
  }
}

// [d][m, if kHasOffset][the fifth bits, if kBits is 5][nibbles].
template <int kBits, bool kHasOffset>
struct Nibbles {
  static constexpr int kHeader = kHasOffset ? 4 : 2;
  static constexpr int kWeights = 32;
  static constexpr int kBytes = kHeader + 4 * kBits;

  static void indexes(const uint8_t* __restrict group, uint8_t* __restrict out) {
    split_nibbles<16>(group + kBytes - 16, out);
    if constexpr (kBits == 5) {
      for (int i = 0; i < kWeights; ++i) out[i] |= (group[kHeader + i / 8] >> (i % 8) & 1) << 4;
    }
  }

  static GroupScales scales(const uint8_t* group) {
    return {.scale = half_at(group), .offset = kHasOffset ? half_at(group + 2) : 0};
  }
};

// [d][signed bytes].
struct SignedBytes {
  static constexpr int kWeights = 32;
  static constexpr int kBytes = 34;

  static void indexes(const uint8_t* __restrict group, uint8_t* __restrict out) {
    for (int i = 0; i < kWeights; ++i) out[i] = group[2 + i] ^ 128;
  }

  static GroupScales scales(const uint8_t* group) { return {.scale = half_at(group)}; }
};

// [d][-m][16 steps of 6 bits][32 bytes of fifth bits, if kBits is 5][nibbles, in runs of 64].
template <int kBits>
struct SteppedNibbles {
  static constexpr int kWeights = 256;
  static constexpr int kBytes = 16 + 32 * kBits;

  static void indexes(const uint8_t* __restrict group, uint8_t* __restrict out) {
    const uint8_t* nibbles = group + kBytes - 128;
    for (int run = 0; run < 4; ++run) split_nibbles<32>(nibbles + 32 * run, out + 64 * run);
    if constexpr (kBits == 5) {
      for (int block = 0; block < 8; ++block) {
        for (int i = 0; i < 32; ++i) out[32 * block + i] |= (group[16 + i] >> block & 1) << 4;
      }
    }
  }

  // The first four blocks have the low bits of eight bytes. The others share four more bytes, and
  // take their top bits from the first eight.
  static GroupScales scales(const uint8_t* group) {
    GroupScales read{.scale = half_at(group), .offset = -half_at(group + 2)};
    const uint8_t* steps = group + 4;
    for (int i = 0; i < 4; ++i) {
      read.scale_steps[i] = static_cast<int8_t>(steps[i] & 63);
      read.offset_steps[i] = static_cast<int8_t>(steps[4 + i] & 63);
      read.scale_steps[4 + i] = static_cast<int8_t>((steps[8 + i] & 15) | steps[i] >> 6 << 4);
      read.offset_steps[4 + i] = static_cast<int8_t>(steps[8 + i] >> 4 | steps[4 + i] >> 6 << 4);
    }
    return read;
  }
};

// [nibbles, in runs of 128][the top two bits, in the same runs][16 signed steps][d].
struct SixBits {
  static constexpr int kWeights = 256;
  static constexpr int kBytes = 210;

  static void indexes(const uint8_t* __restrict group, uint8_t* __restrict out) {
    for (int run = 0; run < 2; ++run, out += 128) {
      split_nibbles<64>(group + 64 * run, out);
      const uint8_t* tops = group + 128 + 32 * run;
      for (int part = 0; part < 4; ++part) {
        for (int i = 0; i < 32; ++i) out[32 * part + i] |= (tops[i] >> (2 * part) & 3) << 4;
      }
    }
  }

  static GroupScales scales(const uint8_t* group) {
    GroupScales read{.scale = half_at(group + 208)};
    std::memcpy(read.scale_steps.data(), group + 192, 16);
    return read;
  }
};

// [d][the top two bits of 8 steps][their low nibbles][nibbles, in runs of 32].
struct SteppedTable {
  static constexpr int kWeights = 256;
  static constexpr int kBytes = 136;

  static void indexes(const uint8_t* __restrict group, uint8_t* __restrict out) {
    for (int run = 0; run < 8; ++run) split_nibbles<16>(group + 8 + 16 * run, out + 32 * run);
  }

  static GroupScales scales(const uint8_t* group) {
    GroupScales read{.scale = half_at(group)};
    for (int i = 0; i < 8; ++i) {
      const int low = group[4 + i / 2] >> (4 * (i % 2)) & 15;
      const int top = group[2 + i / 4] >> (2 * (i % 4)) & 3;
      read.scale_steps[i] = static_cast<int8_t>((low | top << 4) - 32);
    }
    return read;
  }
};

template <typename Layout>
constexpr GroupFormat format_of(const char* name) {
  return {name, Layout::kWeights, Layout::kBytes,
          [](const std::byte* groups, int64_t count, uint8_t* out) {
            const auto* bytes = reinterpret_cast<const uint8_t*>(groups);
            for (int64_t i = 0; i < count; ++i) {
              Layout::indexes(bytes + i * Layout::kBytes, out + i * Layout::kWeights);
            }
          },
          [](const std::byte* group) {
            return Layout::scales(reinterpret_cast<const uint8_t*>(group));
          }};
}

constexpr GroupFormat kQ40 = format_of<Nibbles<4, false>>("Q4_0");
constexpr GroupFormat kQ41 = format_of<Nibbles<4, true>>("Q4_1");
constexpr GroupFormat kQ50 = format_of<Nibbles<5, false>>("Q5_0");
constexpr GroupFormat kQ51 = format_of<Nibbles<5, true>>("Q5_1");
constexpr GroupFormat kQ80 = format_of<SignedBytes>("Q8_0");
constexpr GroupFormat kQ4K = format_of<SteppedNibbles<4>>("Q4_K");
constexpr GroupFormat kQ5K = format_of<SteppedNibbles<5>>("Q5_K");
constexpr GroupFormat kQ6K = format_of<SixBits>("Q6_K");
constexpr GroupFormat kIq4Nl = format_of<Nibbles<4, false>>("IQ4_NL");
constexpr GroupFormat kIq4Xs = format_of<SteppedTable>("IQ4_XS");

// With no `zero`, blocks have offsets.
TensorType quantised(const GroupFormat& format, int bits, int zero, int64_t block = 32) {
  return {.name = format.name,
          .quantisation = {.bits = bits,
                           .block = block,
                           .zero = zero,
                           .scale_storage = format.weights == block ? Storage::kF16 : Storage::kF32,
                           .has_offset = zero == 0,
                           .groups = &format}};
}

// The IQ4 types index sixteen unevenly spaced values.
TensorType tabled(const GroupFormat& format) {
  TensorType type = quantised(format, 4, 128);
  for (const int value :
       {-127, -104, -83, -65, -49, -35, -22, -10, 1, 13, 25, 38, 53, 69, 89, 113}) {
    type.quantisation.levels.push_back(static_cast<uint8_t>(value + 128));
  }
  return type;
}

const std::map<uint32_t, TensorType>& all_types() {
  static const std::map<uint32_t, TensorType> kTypes{
      {0, {"F32", Storage::kF32}},      {1, {"F16", Storage::kF16}}, {2, quantised(kQ40, 4, 8)},
      {3, quantised(kQ41, 4, 0)},       {6, quantised(kQ50, 5, 16)}, {7, quantised(kQ51, 5, 0)},
      {8, quantised(kQ80, 8, 128)},     {12, quantised(kQ4K, 4, 0)}, {13, quantised(kQ5K, 5, 0)},
      {14, quantised(kQ6K, 6, 32, 16)}, {20, tabled(kIq4Nl)},        {23, tabled(kIq4Xs)},
      {30, {"BF16", Storage::kBf16}}};
  return kTypes;
}

constexpr auto kUnreadTypes = std::to_array<std::pair<uint32_t, std::string_view>>(
    {{9, "Q8_1"},    {10, "Q2_K"},     {11, "Q3_K"},     {15, "Q8_K"},     {16, "IQ2_XXS"},
     {17, "IQ2_XS"}, {18, "IQ3_XXS"},  {19, "IQ1_S"},    {21, "IQ3_S"},    {22, "IQ2_S"},
     {24, "I8"},     {25, "I16"},      {26, "I32"},      {27, "I64"},      {28, "F64"},
     {29, "IQ1_M"},  {31, "Q4_0_4_4"}, {32, "Q4_0_4_8"}, {33, "Q4_0_8_8"}, {34, "TQ1_0"},
     {35, "TQ2_0"},  {39, "MXFP4"},    {40, "NVFP4"},    {41, "Q1_0"}});

}  // namespace

int64_t TensorType::unit() const {
  return storage == Storage::kQuantised ? quantisation.groups->weights : 1;
}

int64_t TensorType::bytes_of(int64_t weights) const {
  const bool has_groups = storage == Storage::kQuantised;
  return checked_mul(weights / unit(),
                     has_groups ? quantisation.groups->bytes : storage_size(storage));
}

const TensorType* find_type(uint32_t number) {
  const auto found = all_types().find(number);
  return found == all_types().end() ? nullptr : &found->second;
}

std::string type_name(uint32_t number) {
  if (const TensorType* type = find_type(number)) return std::string(type->name);
  const auto* found =
      std::ranges::find_if(kUnreadTypes, [&](const auto& entry) { return entry.first == number; });
  return found != kUnreadTypes.end() ? std::string(found->second)
                                     : fmt::format("number {}", number);
}

std::string readable_types() {
  std::string names;
  for (const auto& [number, type] : all_types()) {
    names += fmt::format("{}{}", names.empty() ? "" : ", ", type.name);
  }
  return names;
}

}  // namespace minnow::gguf
