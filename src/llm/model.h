#pragma once

#include <atomic>
#include <cstdint>
#include <filesystem>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "llm/decoder.h"
#include "llm/model_parts.h"
#include "llm/settings.h"
#include "runtime/backend.h"

namespace minnow::llm {

struct CompiledModel;

/// What can be known of a model without packing its weights.
struct ModelFacts {
  std::string model_type;  // Hugging Face's name; may be empty.
  Architecture architecture;
  StateSize state;          // Of one conversation.
  int64_t arena_bytes = 0;  // For a pass of a whole chunk.
  int64_t context = 0;      // In force: the setting, or what training and memory allow.
  std::optional<int64_t> trained_length;  // In tokens, if it is recorded or the family is known.
  bool has_long_frequencies = false;      // Whether the context chose LongRoPE's second set.
  bool sees_images = false;
  std::string tower_fault;            // Why pictures are refused, if it is meant to take them.
  std::vector<std::string> repairs;   // Of what the exporter lost or broke.
  std::vector<std::string> warnings;  // Loading the model gives them too.
  /// Whether passes may join conversations. If not, each must have a single segment.
  bool batches = true;
  int steps = 0;                   // Of the compiled program.
  std::vector<std::string> notes;  // Why ops were left unfused.
  /// The files on which its states depend. Some may be optional ones that do not exist.
  std::vector<std::filesystem::path> sources;
};

/// Checks the parts and compiles the decoder, but reads no weight.
[[nodiscard]] ModelFacts inspect(ModelParts parts, const Settings& settings,
                                 const Backend& backend);

/// A loaded chat model. It is immutable, so any number of threads and conversations may share it.
class Model {
 public:
  /// Parts that do not fit each other throw kBadModel, naming a file.
  [[nodiscard]] static std::shared_ptr<const Model> assemble(ModelParts parts, Settings settings,
                                                             std::shared_ptr<Backend> backend,
                                                             const Monitor& monitor = {});
  ~Model();

  [[nodiscard]] const ModelFiles& paths() const { return parts_.paths; }
  /// Whatever reads its weights must do so through this.
  [[nodiscard]] FileWatch& files() const { return *parts_.files; }
  [[nodiscard]] const Settings& settings() const { return settings_; }
  [[nodiscard]] const ModelFacts& facts() const { return facts_; }
  [[nodiscard]] const Architecture& architecture() const { return facts_.architecture; }
  [[nodiscard]] int64_t context() const { return facts_.context; }
  [[nodiscard]] bool is_recurrent() const { return architecture().recurrent_layers > 0; }
  /// Whether a conversation's state can be cut to any length, so that it needs no checkpoints.
  [[nodiscard]] bool can_cut_state() const { return !is_recurrent() && facts_.state.window == 0; }

  [[nodiscard]] const text::Tokenizer& tokenizer() const { return tokenizer_; }
  /// Parsed on first use, so that a template that cannot be read spoils only chats.
  [[nodiscard]] const ChatFormat& chat_format() const;
  [[nodiscard]] const text::ChatTemplate& chat_template() const {
    return chat_format().chat_template;
  }
  /// Reads its multi-token-prediction head, if it has one. Throws, with the reason, if that is
  /// damaged or is another model's.
  [[nodiscard]] std::optional<HeadGraph> read_head(HeadCheck check) const;
  /// Throws kInvalidArgument unless facts().sees_images.
  [[nodiscard]] MediaEncoder& vision() const;

  [[nodiscard]] const Matrix& embeddings() const { return *parts_.embeddings; }
  /// Null for most models.
  [[nodiscard]] const Matrix* layer_embeddings() const { return parts_.layer_embeddings.get(); }
  [[nodiscard]] float layer_embedding_scale() const { return parts_.layer_embedding_scale; }
  /// Null if the logits do not come from one matrix.
  [[nodiscard]] const Matrix* output_matrix() const { return output_matrix_.get(); }

  [[nodiscard]] const std::shared_ptr<Backend>& backend() const { return backend_; }
  [[nodiscard]] const Executable& executable() const { return *executable_; }
  /// As the decoder was loaded; for graphs that run beside it.
  [[nodiscard]] LoadOptions load_options(const Monitor& monitor = {}) const;
  [[nodiscard]] std::unique_ptr<State> new_state() const { return executable_->new_state(); }

  /// Throws kInvalidArgument if an id is outside the vocabulary.
  void check_tokens(std::span<const TokenId> ids) const;

  /// Warns, once in the model's life, if a text of this length is longer than it was trained on.
  void note_length(int64_t tokens, const Monitor& monitor) const;

 private:
  struct Lazy;

  Model(ModelParts parts, CompiledModel compiled, Settings settings,
        std::shared_ptr<Backend> backend, const Monitor& monitor);

  ModelParts parts_;  // Less the decoder, which has become `executable_`.
  Settings settings_;
  ModelFacts facts_;
  text::Tokenizer tokenizer_;
  std::shared_ptr<const Matrix> output_matrix_;
  std::shared_ptr<Backend> backend_;
  std::shared_ptr<const Executable> executable_;
  std::unique_ptr<Lazy> lazy_;
  mutable std::atomic<bool> owes_length_warning_{true};
};

}  // namespace minnow::llm
