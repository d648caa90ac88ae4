#pragma once

#include <filesystem>
#include <optional>
#include <vector>

#include "base/bytes.h"
#include "formats/mnn/fields.h"

namespace minnow::mnn {

/// A mapped graph file whose offsets have all been verified, and its weight file.
class Container {
 public:
  Container(std::filesystem::path graph, std::filesystem::path weights);

  [[nodiscard]] const std::filesystem::path& path() const { return path_; }
  [[nodiscard]] const Bytes& graph() const { return graph_; }
  [[nodiscard]] const schema::Net& net() const { return *schema::GetNet(graph_.data()); }
  /// Throws kNotFound if there is no weight file.
  [[nodiscard]] const Bytes& weights() const;

  /// A vector's elements, left in the graph file.
  template <typename T>
  [[nodiscard]] Bytes view(const flatbuffers::Vector<T>* vector) const {
    if (vector == nullptr) return {};
    return graph_.slice(reinterpret_cast<const std::byte*>(vector->Data()) - graph_.data(),
                        int64_t{vector->size()} * sizeof(T));
  }

  /// The first `count` parts that an `external` field lists, those it lacks being empty; or nothing
  /// if the field's owner keeps its data inline.
  [[nodiscard]] std::optional<std::vector<Bytes>> external_parts(
      const flatbuffers::Vector<int64_t>* external, int count) const;

 private:
  std::filesystem::path path_;
  std::filesystem::path weights_path_;
  Bytes graph_;
  std::optional<Bytes> weights_;
};

}  // namespace minnow::mnn
