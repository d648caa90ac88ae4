#include "load/lineage.h"

#include <algorithm>

namespace minnow::load {
namespace {

constexpr double kLlama3Base = 500000;
constexpr std::string_view kLlama3Token = "<|start_header_id|>";
constexpr std::string_view kLlama31Token = "<|eom_id|>";  // Llama 3.0 lacks it.
constexpr std::string_view kSmolLmToken = "<empty_output>";

/// A mark that is left empty or 0 matches any model.
struct KnownLength {
  int64_t tokens = 0;
  std::string_view model_type;
  double rope_base = 0;
  int64_t width = 0;
  int64_t vocabulary = 0;
  std::string_view token;

  [[nodiscard]] bool matches(const Traits& traits) const {
    return (model_type.empty() || model_type == traits.model_type) &&
           (rope_base == 0 || rope_base == traits.rope_base) &&
           (width == 0 || width == traits.width) &&
           (vocabulary == 0 || vocabulary == traits.vocabulary) &&
           (token.empty() || traits.has_token(token));
  }
};

// The first match counts. Variants for longer texts raise the base or scale the frequencies, so
// they match no row that names a base.
constexpr KnownLength kKnownLengths[] = {
    // Llama 3.1 to 3.3, and 3.0.
    {.tokens = 131072, .rope_base = kLlama3Base, .token = kLlama31Token},
    {.tokens = 8192, .rope_base = kLlama3Base, .token = kLlama3Token},
    // Llama 2 7B and 13B, and TinyLlama.
    {.tokens = 4096, .rope_base = 10000, .width = 4096, .vocabulary = 32000},
    {.tokens = 4096, .rope_base = 10000, .width = 5120, .vocabulary = 32000},
    {.tokens = 2048, .rope_base = 10000, .width = 2048, .vocabulary = 32000},
    // SmolLM; SmolLM2 135M and 360M, and 1.7B; SmolLM3.
    {.tokens = 2048, .rope_base = 10000, .vocabulary = 49152, .token = kSmolLmToken},
    {.tokens = 8192, .rope_base = 100000, .token = kSmolLmToken},
    {.tokens = 8192, .rope_base = 130000, .token = kSmolLmToken},
    {.tokens = 65536, .model_type = "smollm3"},
    // Qwen3.5; Qwen1.5 to Qwen3, without YaRN.
    {.tokens = 262144, .model_type = "qwen3_5"},
    {.tokens = 32768, .rope_base = 1000000, .token = "<|im_start|>"},
    {.tokens = 32768, .model_type = "qwen2_vl"},
    // Gemma and Gemma 2; Gemma 3 270M and 1B.
    {.tokens = 8192, .model_type = "gemma2"},
    {.tokens = 8192, .vocabulary = 256000, .token = "<start_of_turn>"},
    {.tokens = 32768, .width = 640, .token = "<start_of_turn>"},
    {.tokens = 32768, .width = 1152, .token = "<start_of_turn>"},
    // Phi-2, Phi-4 and Phi-3. The exporter keeps only LongRoPE's factors for short texts.
    {.tokens = 2048, .model_type = "phi"},
    {.tokens = 16384, .model_type = "phi3", .rope_base = 250000},
    {.tokens = 4096, .model_type = "phi3"},
};

}  // namespace

bool may_be_llama(const Traits& traits) {
  return traits.model_type.empty() || traits.model_type.ends_with("llama");
}

bool is_unscaled_llama3(const Traits& traits) {
  return may_be_llama(traits) && traits.rope_base == kLlama3Base && traits.has_token(kLlama3Token);
}

double lost_llama3_factor(const Traits& traits) {
  if (!is_unscaled_llama3(traits) || !traits.has_token(kLlama31Token)) return 0;
  // Only Llama 3.2's 1B and 3B tie their embeddings, though some exporters store them apart.
  const bool is_small = traits.ties_embeddings || traits.width == 2048 || traits.width == 3072;
  return is_small ? 32 : 8;
}

std::optional<int64_t> family_trained_length(const Traits& traits) {
  const auto* found = std::ranges::find_if(
      kKnownLengths, [&](const KnownLength& known) { return known.matches(traits); });
  if (found == std::end(kKnownLengths)) return std::nullopt;
  return found->tokens;
}

}  // namespace minnow::load
