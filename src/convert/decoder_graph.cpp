#include "convert/decoder_graph.h"

#include <algorithm>
#include <cmath>

#include "base/checked.h"
#include "convert/rotary.h"
#include "graph/builder.h"
#include "llm/decoder.h"

namespace minnow::convert {
namespace {

constexpr const char* kFullAttention = "full_attention";
constexpr const char* kLinearAttention = "linear_attention";

void refuse_unsupported(const Config& config) {
  const std::string activation = config.text("hidden_act", "silu");
  if (activation != "silu" && activation != "swish") throw config.unsupported("hidden_act");
  if (config.flag("use_sliding_window", false)) throw config.unsupported("use_sliding_window");
  if (config.flag("rope_interleaved", false)) throw config.unsupported("rope_interleaved");
  if (!config.flag("attn_output_gate", true)) throw config.unsupported("attn_output_gate");
}

// For each layer, whether it is Gated DeltaNet.
std::vector<bool> delta_layers(const Config& config, const Family& family) {
  const int64_t layers = config.size("num_hidden_layers");
  const std::vector<std::string> types = config.texts("layer_types");
  if (!types.empty() && std::ssize(types) != layers) {
    throw config.fault("layer_types", fmt::format("must have {} entries", layers));
  }
  const int64_t interval = family.delta_layers ? config.size("full_attention_interval", 4) : 1;
  std::vector<bool> is_delta(layers);
  for (int64_t i = 0; i < layers; ++i) {
    is_delta[i] = types.empty() ? (i + 1) % interval != 0 : types[i] != kFullAttention;
    if (is_delta[i] && !types.empty() && (types[i] != kLinearAttention || !family.delta_layers)) {
      throw config.fault("layer_types", fmt::format("has '{}', which is unsupported", types[i]));
    }
  }
  return is_delta;
}

Projection pick_rows(const Projection& all, std::span<const text::TokenId> rows) {
  const Matrix& matrix = *all.weight;
  const int64_t row_bytes = matrix.columns * storage_size(matrix.storage);
  std::vector<std::byte> data(rows.size() * row_bytes);
  Projection picked;
  for (size_t i = 0; i < rows.size(); ++i) {
    matrix.data.read(rows[i] * row_bytes, std::span(data).subspan(i * row_bytes, row_bytes));
    if (!all.bias.empty()) picked.bias.push_back(all.bias[rows[i]]);
  }
  picked.weight =
      std::make_shared<Matrix>(Matrix{"mtp.lm_head.weight", std::ssize(rows), matrix.columns,
                                      matrix.storage, Bytes(std::move(data))});
  return picked;
}

// The residual stream is [1, rows, width].
class DecoderBuilder {
 public:
  DecoderBuilder(const Checkpoint& checkpoint, Host host)
      : checkpoint_(checkpoint),
        config_(checkpoint.text_config),
        family_(checkpoint.family),
        host_(host),
        width_(checkpoint.width),
        heads_(config_.size("num_attention_heads")),
        kv_heads_(config_.size("num_key_value_heads", heads_)),
        head_size_(config_.size("head_dim", family_.default_head_size != 0
                                                ? family_.default_head_size
                                                : width_ / heads_)),
        epsilon_(static_cast<float>(config_.positive("rms_norm_eps", 1e-6))),
        rows_(builder_.symbol("rows")) {
    refuse_unsupported(config_);
    if (heads_ % kv_heads_ != 0) {
      throw config_.fault("num_key_value_heads", "does not divide 'num_attention_heads'");
    }
  }

  Graph decoder() {
    const ValueId x = stream_input(llm::kEmbeddingsInput);
    add_host_inputs();
    const ValueId hidden = norm(kept_rows(layers(x)), checkpoint_.trunk_prefix + "norm");
    builder_.output(llm::kLogitsOutput, linear(hidden, checkpoint_.output_projection()));
    builder_.output(llm::kHiddenOutput, hidden);
    return builder_.finish();
  }

  Graph head(std::span<const text::TokenId> tokens) {
    const ValueId embeddings = stream_input(kHeadEmbeddingsInput);
    const ValueId hidden = stream_input(llm::kHiddenOutput);
    add_host_inputs();
    ValueId x = builder_.concat(
        {norm(embeddings, "mtp.pre_fc_norm_embedding"), norm(hidden, "mtp.pre_fc_norm_hidden")}, 2);
    x = layer(linear(x, "mtp.fc", width_), "mtp.layers.0.", /*is_delta=*/false);
    builder_.output(llm::kLogitsOutput, linear(norm(kept_rows(x), "mtp.norm"),
                                               pick_rows(checkpoint_.output_projection(), tokens)));
    return builder_.finish();
  }

  Graph text_encoder() {
    const ValueId ids = builder_.input("input_ids", DType::kI32, {1, rows_});
    rotary_.cos = builder_.input("cos", DType::kF32, {rows_, head_size_});
    rotary_.sin = builder_.input("sin", DType::kF32, {rows_, head_size_});
    mask_ = builder_.input("attn_bias", DType::kF32, {1, 1, rows_, rows_});
    const std::shared_ptr<const Matrix> rows = checkpoint_.embeddings();
    const ValueId table = builder_.constant(rows->storage, {rows->rows, width_}, rows->data);
    builder_.output("hidden", layers(builder_.gather(table, ids, 0)));
    return builder_.finish();
  }

 private:
  ValueId layers(ValueId x) {
    const std::string& prefix = checkpoint_.trunk_prefix;
    const std::vector<bool> is_delta = delta_layers(config_, family_);
    for (size_t i = 0; i < is_delta.size(); ++i) {
      x = layer(x, fmt::format("{}layers.{}.", prefix, i), is_delta[i]);
    }
    checkpoint_.refuse_left_out(
        "num_hidden_layers",
        fmt::format("{}layers.{}.input_layernorm.weight", prefix, is_delta.size()));
    return x;
  }

  ValueId stream_input(const char* name) {
    return builder_.reshape(builder_.input(name, DType::kF32, {rows_, 1, width_}),
                            {1, rows_, width_});
  }

  void add_host_inputs() {
    if (host_ == Host::kMnn) builder_.input(kMaskInput, DType::kF32, {1, 1, rows_, rows_});
    const ValueId positions =
        builder_.input(llm::kPositionsInput, DType::kI32, {family_.three_axis_rope ? 3 : 1, rows_});
    if (host_ == Host::kMnn) first_kept_ = builder_.input(kFirstKeptInput, DType::kI32, {1});
    rotary_ = add_rotary_tables(builder_, read_rotary(config_, family_, head_size_), positions);
  }

  ValueId kept_rows(ValueId x) {
    if (host_ != Host::kMnn) return x;
    const Dim first = builder_.read_ints(first_kept_, {0, kDefaultSymbolMax})[0];
    return builder_.slice(x, 1, first, rows_ - first);
  }

  [[nodiscard]] int64_t last_extent(ValueId x) const { return builder_.extent(x, -1).constant(); }

  ValueId linear(ValueId x, Projection projection) {
    builder_.set_name(projection.weight->name);
    return builder_.linear(x, std::move(projection));
  }

  ValueId linear(ValueId x, const std::string& name, int64_t outputs) {
    return linear(x, checkpoint_.projection(name, {outputs, last_extent(x)}));
  }

  ValueId norm(ValueId x, const std::string& name) { return norm(x, name, family_.gains_from_one); }

  ValueId norm(ValueId x, const std::string& name, bool from_one) {
    std::vector<float> gain = checkpoint_.floats(name + ".weight", {last_extent(x)});
    for (float& value : gain) value += from_one ? 1.0F : 0.0F;
    builder_.set_name(name);
    return builder_.norm(x, {.rms = true, .epsilon = epsilon_, .gain = std::move(gain)});
  }

  ValueId layer(ValueId x, const std::string& name, bool is_delta) {
    const ValueId mixed = norm(x, name + "input_layernorm");
    x = builder_.add(x, is_delta ? delta_net(mixed, name + "linear_attn.")
                                 : attention(mixed, name + "self_attn."));
    return builder_.add(x, mlp(norm(x, name + "post_attention_layernorm"), name + "mlp."));
  }

  ValueId mlp(ValueId x, const std::string& name) {
    const int64_t inner = config_.size("intermediate_size");
    const ValueId gate = builder_.unary(UnaryFn::kSilu, linear(x, name + "gate_proj", inner));
    const ValueId gated = builder_.mul(gate, linear(x, name + "up_proj", inner));
    return linear(gated, name + "down_proj", width_);
  }

  // [rows, count, size].
  ValueId project_heads(ValueId x, const std::string& name, int64_t count, int64_t size) {
    return builder_.reshape(linear(x, name, checked_mul(count, size)), {rows_, count, size});
  }

  ValueId placed(ValueId heads, const std::string& norm_name) {
    return builder_.rope(family_.head_norms ? norm(heads, norm_name) : heads, rotary_.cos,
                         rotary_.sin);
  }

  ValueId attention(ValueId x, const std::string& name) {
    const ValueId queries_and_gates =
        project_heads(x, name + "q_proj", heads_, head_size_ * (family_.gated_attention ? 2 : 1));
    const ValueId q = placed(builder_.slice(queries_and_gates, 2, 0, head_size_), name + "q_norm");
    const ValueId k =
        placed(project_heads(x, name + "k_proj", kv_heads_, head_size_), name + "k_norm");
    const ValueId v = project_heads(x, name + "v_proj", kv_heads_, head_size_);
    const Shape joined{1, rows_, heads_ * head_size_};
    op::Attention options;
    if (mask_ == kNoValue) options = {.rule = {.causal = true}, .cache = caches_++};
    ValueId result = builder_.reshape(builder_.attention(q, k, v, options, mask_), joined);
    if (family_.gated_attention) {
      const ValueId gates = builder_.slice(queries_and_gates, 2, head_size_, head_size_);
      result =
          builder_.mul(result, builder_.unary(UnaryFn::kSigmoid, builder_.reshape(gates, joined)));
    }
    return linear(result, name + "o_proj", width_);
  }

  // -exp(A_log) * softplus(a + dt_bias), [rows, heads].
  ValueId log_decay(ValueId x, const std::string& name, int64_t heads) {
    std::vector<float> rates = checkpoint_.floats(name + "A_log", {heads});
    for (float& rate : rates) rate = -std::exp(rate);
    const ValueId a = linear(x, name + "in_proj_a", heads);
    const ValueId bias = builder_.floats(checkpoint_.floats(name + "dt_bias", {heads}), {heads});
    const ValueId time = builder_.unary(UnaryFn::kSoftplus, builder_.add(a, bias));
    return builder_.reshape(builder_.mul(time, builder_.floats(std::move(rates), {heads})),
                            {rows_, heads});
  }

  ValueId delta_net(ValueId x, const std::string& name) {
    op::LinearAttention rule{.key_heads = config_.size("linear_num_key_heads"),
                             .value_heads = config_.size("linear_num_value_heads"),
                             .key_size = config_.size("linear_key_head_dim"),
                             .value_size = config_.size("linear_value_head_dim"),
                             .taps = config_.size("linear_conv_kernel_dim", 4)};
    const int64_t heads = rule.value_heads;
    const int64_t size = rule.value_size;
    const int64_t channels = 2 * rule.key_heads * rule.key_size + heads * size;
    rule.filter = checkpoint_.floats(name + "conv1d.weight", {channels, 1, rule.taps});
    const ValueId qkv =
        builder_.reshape(linear(x, name + "in_proj_qkv", channels), {rows_, channels});
    const ValueId decay = log_decay(x, name, heads);
    const ValueId beta = builder_.reshape(
        builder_.unary(UnaryFn::kSigmoid, linear(x, name + "in_proj_b", heads)), {rows_, heads});
    const ValueId gate =
        builder_.unary(UnaryFn::kSilu, project_heads(x, name + "in_proj_z", heads, size));
    const ValueId mixed = builder_.linear_attention(qkv, decay, beta, std::move(rule));
    const ValueId gated = builder_.mul(norm(mixed, name + "norm", /*from_one=*/false), gate);
    return linear(builder_.reshape(gated, {1, rows_, heads * size}), name + "out_proj", width_);
  }

  const Checkpoint& checkpoint_;
  const Config& config_;
  const Family& family_;
  Host host_;
  int64_t width_;
  int64_t heads_;
  int64_t kv_heads_;
  int64_t head_size_;
  float epsilon_;
  GraphBuilder builder_;
  Dim rows_;
  RotaryTables rotary_;
  ValueId first_kept_ = kNoValue;
  ValueId mask_ = kNoValue;  // If set, attention takes it and keeps no cache.
  int caches_ = 0;
};

}  // namespace

Graph build_decoder(const Checkpoint& checkpoint, Host host) {
  return DecoderBuilder(checkpoint, host).decoder();
}

Graph build_head(const Checkpoint& checkpoint, std::span<const text::TokenId> tokens, Host host) {
  return DecoderBuilder(checkpoint, host).head(tokens);
}

Graph build_text_encoder(const Checkpoint& checkpoint) {
  return DecoderBuilder(checkpoint, Host::kMinnow).text_encoder();
}

}  // namespace minnow::convert
