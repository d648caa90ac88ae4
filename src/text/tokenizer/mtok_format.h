#pragma once

#include <bit>
#include <cstdint>
#include <string_view>

// The tags of tokenizer.mtok's binary part.

namespace minnow::text {

static_assert(std::endian::native == std::endian::little);

enum class NormalizerTag : uint8_t {
  kNone,
  kNfkc,
  kPrepend,
  kReplace,
  kSequence,
  kBert,
  kTable,
  kBertWithTable,
  kStrip,
};

enum class PreTokenizerTag : uint8_t {
  kNone,
  kByteLevel,
  kDigits,
  kMetaspace,
  kSplit,
  kBert,
  kSequence,
};

enum class SplitTag : uint8_t { kIsolated, kRemoved, kMergedWithPrevious };

enum class ModelTag : uint8_t { kBpe, kWordPiece, kUnigram };

enum class DecoderTag : uint8_t {
  kByteLevel,
  kByteFallback,
  kMetaspace,
  kWordPiece,
  kFuse,
  kReplace,
  kStrip,
  kSequence,
};

/// The format loses some of tokenizer.json's settings. After the last field that MNN reads, Minnow
/// writes this mark, a u32 version, a u32 length and Description::settings_json.
inline constexpr std::string_view kSettingsMark = "MINNOW";
inline constexpr uint32_t kSettingsVersion = 1;

}  // namespace minnow::text
