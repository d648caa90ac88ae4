#include "load/checkpoint/tensor_names.h"

#include <algorithm>
#include <optional>
#include <vector>

#include "base/error.h"

namespace minnow::load {
namespace {

using safetensors::TensorSet;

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

}  // namespace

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

void unwrap_language_model(TensorSet& tensors, const std::string& trunk_prefix) {
  // Each is found by itself, since trainers put one inside another.
  unwrap_part(tensors, {"", {"mtp.fc.weight"}, {kHeadPrefix}});
  unwrap_part(tensors, {"", {"lm_head.weight"}, {kOutputPrefix}});
  unwrap_part(tensors, {trunk_prefix,
                        {"layers.0.input_layernorm.weight", "embed_tokens.weight"},
                        {"embed_tokens.", "layers.", "norm."}});
}

void unwrap_network(TensorSet& tensors, std::string_view landmark) {
  drop_layer_wrappers(tensors);
  unwrap_part(tensors, {"", {std::string(landmark)}, {""}});
}

void respell_tensors(TensorSet& tensors, std::initializer_list<Respelling> respellings) {
  tensors.rename([&](std::string name) {
    for (const auto& [stored, usual] : respellings) {
      if (const size_t at = name.find(stored); at != std::string::npos) {
        name.replace(at, stored.size(), usual);
      }
    }
    return name;
  });
}

void split_tensors(TensorSet& tensors, std::string_view ending, const std::vector<int64_t>& shape,
                   const std::vector<TensorPiece>& pieces) {
  std::vector<std::string> names;
  for (const auto& entry : tensors.all()) {
    if (entry.first.ends_with(ending)) names.push_back(entry.first);
  }
  for (const std::string& name : names) {
    const safetensors::Tensor whole = tensors.get(name, shape);
    tensors.erase(name);
    const std::string stem = name.substr(0, name.size() - ending.size());
    const int64_t row_bytes = shape.back() * storage_size(whole.storage());
    int64_t offset = 0;
    for (const TensorPiece& piece : pieces) {
      tensors.insert({.name = stem + piece.ending,
                      .dtype = whole.dtype,
                      .shape = {piece.rows, shape.back()},
                      .data = whole.data.slice(offset, piece.rows * row_bytes),
                      .stored_name = whole.stored_name});
      offset += piece.rows * row_bytes;
    }
  }
}

}  // namespace minnow::load
