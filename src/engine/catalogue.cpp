#include "engine/catalogue.h"

#include <algorithm>
#include <array>

#include "base/ascii.h"
#include "base/json.h"
#include "engine/downloads.h"

namespace minnow::engine {
namespace {

constexpr std::string_view kMnnOwner = "taobao-mnn/";
constexpr int64_t kMegabyte = 1'000'000;

constexpr ListedModel chat_bundle(std::string_view name, int64_t megabytes, std::string_view use) {
  return {name, "chat", ModelForm::kQuantised, megabytes * kMegabyte, use};
}

constexpr ListedModel chat_checkpoint(std::string_view name, int64_t megabytes,
                                      std::string_view use) {
  return {name, "chat", ModelForm::kCheckpoint, megabytes * kMegabyte, use};
}

// The names and sizes of taobao-mnn's bundles are those in the catalogue of MNN's own app. The
// others' sizes are those of their files.
constexpr auto kListedModels = std::to_array<ListedModel>({
    chat_checkpoint("HuggingFaceTB/SmolLM2-135M-Instruct", 271, "A quick first try; knows little"),
    chat_bundle("taobao-mnn/Qwen3-0.6B-MNN", 454, "Small devices; reasoning, tools"),
    chat_checkpoint("HuggingFaceTB/SmolLM2-1.7B-Instruct", 3425, "English chat, rewriting"),
    chat_bundle("taobao-mnn/Qwen3-1.7B-MNN", 1236, "Quick chat; reasoning, tools"),
    chat_bundle("taobao-mnn/Llama-3.2-3B-Instruct-MNN", 2610, "Everyday chat, summaries"),
    chat_bundle("taobao-mnn/Qwen3-4B-Instruct-2507-MNN", 2715, "All-round chat, tools, languages"),
    chat_bundle("taobao-mnn/Qwen3-4B-Thinking-2507-MNN", 2715, "Maths and reasoning; slow"),
    chat_bundle("taobao-mnn/Qwen3-8B-MNN", 5510, "Harder questions; reasoning, tools"),
    chat_bundle("taobao-mnn/Qwen3-14B-MNN", 9435, "The same, better and slower"),
    chat_bundle("taobao-mnn/Qwen3-30B-A3B-Instruct-2507-MNN", 19576,
                "Strong chat, tools; fast for its size"),
    chat_bundle("taobao-mnn/Qwen2.5-Coder-1.5B-Instruct-MNN", 1344, "Completing code in an editor"),
    chat_bundle("taobao-mnn/Qwen2.5-Coder-7B-Instruct-MNN", 5080, "Writing and explaining code"),
    chat_checkpoint("HuggingFaceTB/SmolVLM-256M-Instruct", 517, "Vision: captions for photos"),
    chat_bundle("darkmaniac7/Qwen3.5-2B-MNN", 1455, "Vision: photos, documents; tools"),
    {"sentence-transformers/all-MiniLM-L6-v2", "embedding", ModelForm::kEncoder, 91 * kMegabyte,
     "Embeddings for English search"},
    {"cross-encoder/ms-marco-MiniLM-L6-v2", "reranker", ModelForm::kEncoder, 92 * kMegabyte,
     "Reranking search results"},
    {"yunfengwang/Qwen-Image-2.1-MNN-int4", "image", ModelForm::kPictureBundle, 14400 * kMegabyte,
     "Making pictures; research only"},
});

/// Without its punctuation, so that Ollama's "llama3.2" and "qwen3:4b" are found too.
std::string plain_spelling(std::string_view text) {
  std::string plain = lower_case(text);
  std::erase_if(plain, [](char c) { return c == '-' || c == ':' || c == '.' || c == '_'; });
  return plain;
}

bool has_every_word(const ListedModel& model, std::span<const std::string> words) {
  const std::string text =
      plain_spelling(fmt::format("{} {} {}", model.name, model.kind, model.good_for));
  return std::ranges::all_of(words, [&](const std::string& word) {
    return text.find(plain_spelling(word)) != std::string::npos;
  });
}

}  // namespace

std::string ListedModel::modelscope_name() const {
  if (!name.starts_with(kMnnOwner)) return {};
  return fmt::format("{}MNN/{}", hub::name_prefix(hub::Service::kModelScope),
                     name.substr(kMnnOwner.size()));
}

std::span<const ListedModel> catalogue() { return kListedModels; }

std::vector<Offer> offers(std::span<const std::string> words) {
  std::vector<Offer> found;
  for (const ListedModel& model : catalogue()) {
    if (!has_every_word(model, words)) continue;
    const std::string name(model.name);
    const std::string mirrored = model.modelscope_name();
    Offer& offer = found.emplace_back(Offer{&model});
    offer.downloaded = find_download(name) || (!mirrored.empty() && find_download(mirrored));
    offer.footprint = estimate_footprint(model.form, model.bytes, model.bytes);
    const Footprint to_come =
        offer.downloaded ? Footprint{.memory = offer.footprint.memory} : offer.footprint;
    offer.shortfall = shortfall(to_come, download_cache(name));
  }
  return found;
}

Json offers_json(std::span<const std::string> words) {
  Json list = Json::array();
  for (const Offer& offer : offers(words)) {
    const std::string mirrored = offer.model->modelscope_name();
    list.push_back({{"name", offer.model->name},
                    {"kind", offer.model->kind},
                    {"about", offer.model->good_for},
                    {"bytes", offer.model->bytes},
                    {"disk_bytes", offer.footprint.disk()},
                    {"memory_bytes", offer.footprint.memory},
                    {"fits", offer.shortfall.empty()},
                    {"shortfall", offer.shortfall.empty() ? Json() : Json(offer.shortfall)},
                    {"downloaded", offer.downloaded},
                    {"modelscope", mirrored.empty() ? Json() : Json(mirrored)}});
  }
  return list;
}

}  // namespace minnow::engine
