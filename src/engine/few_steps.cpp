#include "engine/few_steps.h"

#include <fmt/format.h>

#include <vector>

#include "base/error.h"

namespace minnow::engine {

std::span<const FewStepAdapter> few_step_adapters() {
  using diffusion::Schedule;
  constexpr const char* kPruna = "PrunaAI/Pruna-Qwen-Image-2.1";
  constexpr const char* kViggle = "Viggle/Qwen-Image-2.1-viggle-turbo";
  constexpr const char* kViggleFile =
      "Qwen-Image-2.1-viggle-turbo-v0.3-6step-lora-r128.safetensors";
  static const std::vector<FewStepAdapter> kAdapters{
      {"linoyts/Qwen-Image-2.1-DMD2-2steps", "pytorch_lora_weights.safetensors",
       Schedule::as_given({1, 0.5F})},
      {"lightx2v/Qwen-Image-2.1-Lightning", "pytorch_lora_weights.safetensors",
       Schedule::shifted({1, 0.75F, 0.5F, 0.25F})},
      {kPruna, "p_qwen_image_2.1_5step_v0.1.safetensors",
       Schedule::as_given({1, 0.94F, 6.0F / 7, 2.0F / 3, 0.4F})},
      {kViggle, kViggleFile, Schedule::shifted({1, 0.9375F, 0.875F, 0.75F, 0.5F, 0.25F})},
      {kViggle, kViggleFile, Schedule::shifted({1, 0.9583F, 0.9167F, 0.875F, 0.75F, 0.5F, 0.25F})},
      {kPruna, "p_qwen_image_2.1_8step_v0.1.safetensors",
       Schedule::as_given(
           {1, 14.0F / 15, 6.0F / 7, 10.0F / 13, 2.0F / 3, 6.0F / 11, 0.4F, 2.0F / 9})}};
  return kAdapters;
}

const FewStepAdapter& few_step_adapter(int steps) {
  std::vector<int> known;
  for (const FewStepAdapter& adapter : few_step_adapters()) {
    if (adapter.steps() == steps) return adapter;
    known.push_back(adapter.steps());
  }
  throw Error(ErrorCode::kInvalidArgument,
              "the published few-step adapters take {} steps, and none takes {}",
              fmt::join(known, ", "), steps);
}

}  // namespace minnow::engine
