#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <variant>
#include <vector>

#include "embed/encoder_parts.h"
#include "embed/network.h"

namespace minnow::embed {

/// A text, or its token ids with the model's frame around them.
using Input = std::variant<std::string, std::vector<TokenId>>;

struct EmbedRequest {
  std::vector<Input> inputs;
  TextOptions options;
  /// Keeps only the first numbers of each vector, and scales those to unit length.
  std::optional<int64_t> dimensions;
  bool normalize = false;  // Scales to unit length, even if the model does not.
};

struct Embeddings {
  std::vector<float> values;  // A vector for each input, in order.
  int64_t dimensions = 0;
  int64_t tokens = 0;  // That were read, with frames and prompts.

  [[nodiscard]] size_t count() const { return values.size() / dimensions; }
  [[nodiscard]] std::span<const float> operator[](size_t index) const {
    return std::span(values).subspan(index * dimensions, dimensions);
  }
};

struct RerankRequest {
  std::string query;
  std::vector<std::string> documents;
  TextOptions options;
  std::optional<int64_t> top_n;
};

struct Ranking {
  struct Place {
    int64_t index = 0;  // Of the document.
    float score = 0;
  };
  std::vector<Place> places;  // Best first; the earlier document wins a tie.
  int64_t tokens = 0;
};

/// A loaded embedding model or reranker. Any number of threads may use it at once. Whatever is
/// wrong with a request is refused before any text is run.
class Encoder {
 public:
  Encoder(EncoderParts parts, std::shared_ptr<Backend> backend, const NetworkOptions& options);

  /// Less the graphs, which have become the network.
  [[nodiscard]] const EncoderParts& parts() const { return parts_; }
  [[nodiscard]] const Network& network() const { return network_; }
  [[nodiscard]] const Backend& backend() const { return *backend_; }

  [[nodiscard]] Embeddings embed(const EmbedRequest& request, const Monitor& monitor = {}) const;
  [[nodiscard]] Ranking rerank(const RerankRequest& request, const Monitor& monitor = {}) const;

 private:
  EncoderParts parts_;
  std::shared_ptr<Backend> backend_;
  Network network_;
};

/// The refusal of the model `name`, which is for `task`, where another kind is needed.
[[nodiscard]] Error other_task_error(std::string_view name, Task task);

}  // namespace minnow::embed
