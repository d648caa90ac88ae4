#include "load/gguf/gguf_model.h"

#include <vector>

namespace minnow::load {
namespace {

constexpr const char* kPoolingKey = "pooling_type";

enum StatedPooling : int64_t { kUnpooled, kByMean, kByFirst, kByLast, kByRank };

int64_t stated_pooling(const GgufModel& model) {
  const std::vector<int64_t> stated = model.network.integers(kPoolingKey);
  if (!stated.empty() && stated[0] != kUnpooled) return stated[0];
  return model.architecture == "bert" ? kByMean : kUnpooled;
}

}  // namespace

GgufModel::GgufModel(const std::filesystem::path& path)
    : file(path),
      all(Config::of(file.metadata().settings(), file.path().string())),
      architecture(all.section("general").text("architecture")),
      network(all.section(architecture)),
      tokens(all.section("tokenizer")) {
  const std::string type = all.section("general").text("type", "model");
  if (type == "adapter") {
    throw Error(ErrorCode::kUnsupported,
                "{}: this is an adapter, such as a LoRA, and not a whole model; merge it into its "
                "base model, as llama-export-lora does",
                file.path().string());
  }
  if (type == "mmproj" || architecture == "clip") {
    throw Error(ErrorCode::kUnsupported,
                "{}: this is a vision tower (mmproj), and not a whole model; give the language "
                "model's file",
                file.path().string());
  }
}

std::optional<embed::Task> GgufModel::encoder_task() const {
  const int64_t stated = stated_pooling(*this);
  if (stated == kByRank || file.find("cls.output.weight") != nullptr) return embed::Task::kRerank;
  return stated == kUnpooled ? std::nullopt : std::optional(embed::Task::kEmbed);
}

embed::Pooling GgufModel::pooling() const {
  switch (stated_pooling(*this)) {
    case kByMean: return embed::Pooling::kMean;
    case kByFirst: return embed::Pooling::kFirst;
    case kByLast: return embed::Pooling::kLast;
    default: throw network.unsupported(kPoolingKey);
  }
}

}  // namespace minnow::load
