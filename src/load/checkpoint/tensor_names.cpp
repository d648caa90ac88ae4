#include "load/checkpoint/tensor_names.h"

#include <algorithm>
#include <optional>
#include <vector>

#include "base/error.h"

namespace minnow::load {
namespace {

using safetensors::TensorSet;

struct NamedPart {
  std::string usual_prefix;
  std::vector<std::string> landmarks;  // Tensors by which it is found, in the order of trial.
  std::vector<std::string> members;    // What its tensors' names start with, after the prefix.
};

// These wrap single layers too, so they may stand anywhere in a name.
void drop_layer_wrappers(TensorSet& tensors) {
  tensors.rename([](const std::string& name) {
    std::string framed = "." + name;
    for (const std::string_view word :
         {"._orig_mod.", "._checkpoint_wrapped_module.", "._fsdp_wrapped_module."}) {
      for (size_t at = 0; (at = framed.find(word, at)) != std::string::npos;) {
        framed.erase(at, word.size() - 1);
      }
    }
    return framed.substr(1);
  });
}

std::optional<std::string> prefix_before(const TensorSet& tensors, const std::string& landmark,
                                         const std::string& usual) {
  if (tensors.find(usual + landmark) != nullptr) return usual;
  const safetensors::Tensor* found = nullptr;
  for (const auto& [name, tensor] : tensors.all()) {
    const std::string framed = "." + name;
    // The MTP head has layers of its own, and may have embeddings and an output matrix.
    if (!framed.ends_with("." + landmark) || framed.ends_with(".mtp." + landmark)) continue;
    if (found != nullptr) {
      throw Error(ErrorCode::kBadModel,
                  "{}: it has both '{:.200}' and '{:.200}'; save the model that is wanted alone",
                  tensors.folder().string(), found->stored_name, tensor.stored_name);
    }
    found = &tensor;
  }
  if (found == nullptr) return std::nullopt;
  return found->name.substr(0, found->name.size() - landmark.size());
}

void unwrap_part(TensorSet& tensors, const NamedPart& part) {
  std::optional<std::string> prefix;
  for (const std::string& landmark : part.landmarks) {
    if (!prefix) prefix = prefix_before(tensors, landmark, part.usual_prefix);
  }
  if (!prefix || *prefix == part.usual_prefix) return;
  tensors.rename([&](const std::string& name) {
    const bool belongs = std::ranges::any_of(part.members, [&](const std::string& member) {
      return name.starts_with(*prefix + member);
    });
    return belongs ? part.usual_prefix + name.substr(prefix->size()) : name;
  });
}

}  // namespace

void unwrap_language_model(TensorSet& tensors, const std::string& trunk_prefix) {
  drop_layer_wrappers(tensors);
  // Each is found by itself, since trainers put one inside another.
  unwrap_part(tensors, {"", {"mtp.fc.weight"}, {kHeadPrefix}});
  unwrap_part(tensors, {"", {"lm_head.weight"}, {kOutputPrefix}});
  unwrap_part(tensors, {kTowerPrefix,
                        {"patch_embed.proj.weight"},
                        {"patch_embed.", "pos_embed.", "blocks.", "merger."}});
  unwrap_part(tensors, {trunk_prefix,
                        {"layers.0.input_layernorm.weight", "embed_tokens.weight"},
                        {"embed_tokens.", "layers.", "norm."}});
}

void unwrap_network(TensorSet& tensors, std::string_view landmark) {
  drop_layer_wrappers(tensors);
  unwrap_part(tensors, {"", {std::string(landmark)}, {""}});
}

}  // namespace minnow::load
