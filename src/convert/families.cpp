#include "convert/families.h"

#include <algorithm>
#include <array>
#include <string>

namespace minnow::convert {
namespace {

constexpr std::array kFamilies{
    Family{.model_type = "llama"},
    Family{.model_type = "qwen2"},
    Family{.model_type = "qwen3", .default_head_size = 128, .head_norms = true},
    Family{.model_type = "qwen3_5",
           .default_head_size = 256,
           .default_rotary_share = 0.25,
           .head_norms = true,
           .gains_from_one = true,
           .gated_attention = true,
           .delta_layers = true,
           .three_axis_rope = true},
};

// A family's weights under another head, such as a classifier's, would convert into nonsense.
void require_generator(const Config& config) {
  const auto generates = [](std::string_view name) {
    return name.ends_with("ForCausalLM") || name.ends_with("ForConditionalGeneration");
  };
  const std::vector<std::string> names = config.texts("architectures");
  if (!names.empty() && std::ranges::none_of(names, generates)) {
    throw config.unsupported("architectures", "only models that generate text can");
  }
}

}  // namespace

const Family& find_family(const Config& config) {
  const std::string type = config.text("model_type");
  std::string known;
  for (const Family& family : kFamilies) {
    // The text half of a multimodal model, saved alone, has the suffix.
    if (type == family.model_type || type == std::string(family.model_type) + "_text") {
      require_generator(config);
      return family;
    }
    known += fmt::format("{}{}", known.empty() ? "" : ", ", family.model_type);
  }
  const std::vector<std::string> names = config.texts("architectures");
  throw config.unsupported(
      "model_type", fmt::format("the architecture {}is unsupported, and the supported ones are {}",
                                names.empty() ? "" : names[0] + " ", known));
}

}  // namespace minnow::convert
