// A BERT checkpoint as an encoder. Its stream starts as norm(word + position + type), and each
// layer computes
//
//   x = norm(x + attention(x));  x = norm(x + output(gelu(intermediate(x))));
//
// The RoBERTas differ only in numbering positions from past the padding token's id, and in the
// names of the head that classifies.

#include <string>
#include <system_error>
#include <utility>

#include "load/checkpoint/component.h"
#include "load/checkpoint/tensor_names.h"
#include "load/checkpoint/tokenizer_config.h"
#include "load/encoder/loaders.h"
#include "load/encoder/post_processor.h"

namespace minnow::load {
namespace {

constexpr const char* kWordTable = "embeddings.word_embeddings.weight";

UnaryFn read_hidden_activation(const Config& config) {
  const std::string name = config.text("hidden_act", "gelu");
  if (name == "gelu") return UnaryFn::kGeluErf;
  if (name == "gelu_new" || name == "gelu_pytorch_tanh") return UnaryFn::kGeluTanh;
  if (name == "silu" || name == "swish") return UnaryFn::kSilu;
  throw config.unsupported("hidden_act");
}

// The first checkpoints came from TensorFlow, and kept its names for a norm's tensors.
std::string with_usual_norm_name(const std::string& name) {
  const std::string stem = name.substr(0, name.rfind('.') + 1);
  if (name.ends_with("LayerNorm.gamma")) return stem + "weight";
  return name.ends_with("LayerNorm.beta") ? stem + "bias" : name;
}

int64_t first_position_of(const Config& config) {
  if (config.text("model_type") == "bert") return 0;
  const std::vector<int64_t> ids = config.integers("pad_token_id");
  const int64_t padding = ids.empty() ? 1 : ids[0];
  if (padding < 0 || padding >= config.size("max_position_embeddings") - 1) {
    throw config.fault("pad_token_id", "leaves no position for any token");
  }
  return padding + 1;
}

// The stream is [rows, width]. `Tensors` has a TensorSource's projection() and floats().
template <typename Tensors>
class BertBuilder {
 public:
  BertBuilder(const Config& config, const Tensors& model)
      : model_(model),
        config_(config),
        width_(config_.size("hidden_size")),
        heads_(config_.size("num_attention_heads")),
        rows_(builder_.symbol("rows")) {
    if (width_ % heads_ != 0)
      throw config_.fault("num_attention_heads", "does not divide the width");
    if (config_.flag("is_decoder", false)) throw config_.unsupported("is_decoder");
    if (config_.text("position_embedding_type", "absolute") != "absolute") {
      throw config_.unsupported("position_embedding_type");
    }
  }

  Graph body() {
    ValueId x = embeddings();
    const int64_t layers = config_.size("num_hidden_layers");
    for (int64_t i = 0; i < layers; ++i) x = layer(x, fmt::format("encoder.layer.{}.", i));
    builder_.output(embed::kStatesOutput, x);
    return builder_.finish();
  }

 private:
  // The rows of a table from `first` on.
  ValueId table(const std::string& name, int64_t count, int64_t first = 0) {
    Matrix rows = *model_.projection(name, {count, width_}).weight;
    if (rows.is_quantised()) {
      rows = Matrix::from_floats(name, count, width_,
                                 model_.floats(name + ".weight", {count, width_}));
    }
    const int64_t skipped = first * width_ * storage_size(rows.storage);
    builder_.set_name(name);
    return builder_.constant(rows.storage, {count - first, width_},
                             rows.data.slice(skipped, rows.data.size() - skipped));
  }

  ValueId embeddings() {
    const ValueId words = builder_.input(embed::kEmbeddingsInput, DType::kF32, {rows_, width_});
    const ValueId positions = builder_.input(embed::kPositionsInput, DType::kI32, {rows_});
    const int64_t type_count = config_.size("type_vocab_size", 2);
    ValueId types = table("embeddings.token_type_embeddings", type_count);
    if (type_count > 1) {
      types =
          builder_.gather(types, builder_.input(embed::kTokenTypesInput, DType::kI32, {rows_}), 0);
    }
    const ValueId places =
        table("embeddings.position_embeddings", config_.size("max_position_embeddings"),
              first_position_of(config_));
    const ValueId placed = builder_.gather(places, positions, 0);
    return norm(builder_.add(builder_.add(words, types), placed), "embeddings.LayerNorm");
  }

  ValueId linear(ValueId x, const std::string& name, int64_t outputs) {
    builder_.set_name(name);
    return builder_.linear(x, model_.projection(name, {outputs, builder_.extent(x, 1).constant()}));
  }

  ValueId norm(ValueId x, const std::string& name) {
    builder_.set_name(name);
    return builder_.norm(x,
                         {.epsilon = static_cast<float>(config_.positive("layer_norm_eps", 1e-12)),
                          .gain = model_.floats(name + ".weight", {width_}),
                          .bias = model_.floats(name + ".bias", {width_})});
  }

  ValueId added_back(ValueId x, ValueId inner, const std::string& name) {
    return norm(builder_.add(x, linear(inner, name + "dense", width_)), name + "LayerNorm");
  }

  ValueId layer(ValueId x, const std::string& name) {
    const auto heads = [&](const char* part) {
      return builder_.reshape(linear(x, name + "attention.self." + part, width_),
                              {rows_, heads_, width_ / heads_});
    };
    const ValueId q = heads("query");
    const ValueId k = heads("key");
    const ValueId v = heads("value");
    const ValueId mixed = builder_.reshape(builder_.attention(q, k, v, {}), {rows_, width_});
    x = added_back(x, mixed, name + "attention.output.");
    const ValueId inner = linear(x, name + "intermediate.dense", config_.size("intermediate_size"));
    return added_back(x, builder_.unary(read_hidden_activation(config_), inner), name + "output.");
  }

  const Tensors& model_;
  const Config& config_;
  int64_t width_;
  int64_t heads_;
  GraphBuilder builder_;
  Dim rows_;
};

ValueId add_classifier(GraphBuilder& builder, ValueId x, const Component& model) {
  const int64_t width = model.config.size("hidden_size");
  const bool is_bert = model.config.text("model_type") == "bert";
  const std::string last = is_bert ? "classifier" : "classifier.out_proj";
  const safetensors::Tensor* scores = model.tensors.find(last + ".weight");
  const int64_t labels = scores != nullptr && !scores->shape.empty() ? scores->shape[0] : 1;
  x = builder.linear(
      x, model.projection(is_bert ? "pooler.dense" : "classifier.dense", {width, width}));
  return builder.linear(builder.unary(UnaryFn::kTanh, x), model.projection(last, {labels, width}));
}

text::Tokenizer read_bert_tokenizer(const std::filesystem::path& file, int64_t vocabulary) {
  std::error_code error;
  if (!std::filesystem::exists(file, error)) {
    throw Error(ErrorCode::kNotFound,
                "{}: the file is missing; transformers writes one in save_pretrained()",
                file.string());
  }
  return text::Tokenizer::load(file, {},
                               read_tokenizer_config(file.parent_path(), vocabulary).extra);
}

}  // namespace

bool is_bert_like(std::string_view model_type) {
  return model_type == "bert" || model_type == "roberta" || model_type == "xlm-roberta" ||
         model_type == "camembert";
}

Graph build_bert(const Config& config, const TensorSource& tensors) {
  return BertBuilder(config, tensors).body();
}

embed::EncoderParts read_bert(const Pipeline& pipeline, const Monitor& monitor) {
  const Config& config = pipeline.config;
  Component model(pipeline.folder, config);
  unwrap_network(model.tensors, kWordTable);
  model.tensors.rename(with_usual_norm_name);
  const int64_t width = config.size("hidden_size");
  const int64_t vocabulary = config.size("vocab_size");
  const int64_t positions = config.size("max_position_embeddings") - first_position_of(config);
  const bool classifies = pipeline.task == embed::Task::kRerank && !pipeline.pooling;
  if (!classifies && !pipeline.pooling) {
    monitor.warn(fmt::format("{}: no modules.json says how to pool, so its tokens are averaged",
                             pipeline.folder.string()));
  }

  const std::filesystem::path tokenizer = pipeline.folder / "tokenizer.json";
  embed::EncoderParts parts{
      .model_type = config.text("model_type"),
      .tokenizer = read_bert_tokenizer(tokenizer, vocabulary),
      .form = form_within(pipeline, positions),
      .positions = positions,
      .embeddings = model.tensors.get(kWordTable, {vocabulary, width}).matrix(),
      .body = BertBuilder(config, model).body(),
      .pooling =
          pipeline.pooling.value_or(classifies ? embed::Pooling::kFirst : embed::Pooling::kMean)};
  model.refuse_left_out("num_hidden_layers", fmt::format("encoder.layer.{}.output.dense.weight",
                                                         config.size("num_hidden_layers")));
  parts.form.frame = read_frame(tokenizer, pipeline.task, vocabulary);
  GraphBuilder head;
  const ValueId pooled = head.input("pooled", DType::kF32, {1, width});
  parts.head =
      finish_head(head, classifies ? add_classifier(head, pooled, model) : pooled, pipeline);

  const auto is_other_head = [](std::string_view name) {
    return !name.starts_with("encoder.") && !name.ends_with("_embeddings.weight");
  };
  model.warn_of_unused(is_other_head, monitor);
  return parts;
}

}  // namespace minnow::load
