#include "load/checkpoint/decoder_graph.h"

#include <algorithm>
#include <cmath>

#include "base/checked.h"
#include "graph/builder.h"
#include "llm/decoder.h"
#include "llm/draft/head_graph.h"
#include "load/checkpoint/rotary.h"
#include "load/mnn_bundle/port_names.h"

namespace minnow::load {
namespace {

// The residual stream is [1, rows, width].
class DecoderBuilder {
 public:
  DecoderBuilder(const DecoderSpec& spec, const TensorSource& tensors, Host host)
      : spec_(spec),
        tensors_(tensors),
        host_(host),
        width_(spec.width),
        rows_(builder_.symbol("rows")) {}

  Graph decoder() {
    ValueId x = stream_input(host_ == Host::kMnn ? kMnnEmbeddings : llm::kEmbeddingsInput);
    add_host_inputs();
    if (spec_.deepstack_layers > 0) {
      deepstack_ = builder_.input(llm::kDeepstackInput, DType::kF32,
                                  {spec_.deepstack_layers, rows_, width_});
    }
    if (spec_.embedding_scale != 1) x = times(x, spec_.embedding_scale);
    const ValueId hidden = norm(kept_rows(layers(x)), spec_.prefix + "norm", spec_.final_norm);
    ValueId logits = linear(hidden, tensors_.output_projection());
    if (const float cap = spec_.logit_cap; cap > 0) {
      logits = times(builder_.unary(UnaryFn::kTanh, times(logits, 1 / cap)), cap);
    }
    builder_.output(llm::kLogitsOutput, logits);
    builder_.output(llm::kHiddenOutput, hidden);
    return builder_.finish();
  }

  Graph head(const Projection& output) {
    const bool for_mnn = host_ == Host::kMnn;
    const ValueId embeddings = stream_input(for_mnn ? kMnnHeadEmbeddings : llm::kHeadEmbeddings);
    const ValueId hidden = stream_input(for_mnn ? llm::kHiddenOutput : llm::kHeadHidden);
    add_host_inputs();
    const NormSpec& norms = spec_.head_layer.norms;
    ValueId x = builder_.concat({norm(embeddings, "mtp.pre_fc_norm_embedding", norms),
                                 norm(hidden, "mtp.pre_fc_norm_hidden", norms)},
                                2);
    x = layer(linear(x, "mtp.fc", width_), "mtp.layers.0.", spec_.head_layer);
    x = norm(kept_rows(x), "mtp.norm", norms);
    builder_.output(llm::kHeadLogits, linear(x, output));
    if (!for_mnn) builder_.output(llm::kHeadHidden, x);
    return builder_.finish();
  }

  Graph text_encoder() {
    const ValueId ids = builder_.input("input_ids", DType::kI32, {1, rows_});
    rotaries_.push_back({builder_.input("cos", DType::kF32, {rows_, spec_.head_size}),
                         builder_.input("sin", DType::kF32, {rows_, spec_.head_size})});
    mask_ = builder_.input("attn_bias", DType::kF32, {1, 1, rows_, rows_});
    const std::shared_ptr<const Matrix> rows = tensors_.embeddings();
    const ValueId table = builder_.constant(rows->storage, {rows->rows, width_}, rows->data);
    builder_.output("hidden", layers(builder_.gather(table, ids, 0)));
    return builder_.finish();
  }

 private:
  ValueId layers(ValueId x) {
    for (int64_t i = 0; i < std::ssize(spec_.layers); ++i) {
      x = layer(x, fmt::format("{}layers.{}.", spec_.prefix, i), spec_.layers[i]);
      if (i < spec_.deepstack_layers) x = builder_.add(x, builder_.slice(deepstack_, 0, i, 1));
    }
    return x;
  }

  ValueId stream_input(const char* name) {
    return builder_.reshape(builder_.input(name, DType::kF32, {rows_, 1, width_}),
                            {1, rows_, width_});
  }

  void add_host_inputs() {
    if (host_ == Host::kMnn) builder_.input(kMnnMask, DType::kF32, {1, 1, rows_, rows_});
    const ValueId positions =
        builder_.input(host_ == Host::kMnn ? kMnnPositions : llm::kPositionsInput, DType::kI32,
                       {spec_.position_axes(), rows_});
    if (host_ == Host::kMnn) first_kept_ = builder_.input(kMnnFirstKept, DType::kI32, {1});
    for (const Rotary& rotary : spec_.rotaries) {
      rotaries_.push_back(add_rotary_tables(builder_, rotary, positions));
    }
  }

  ValueId kept_rows(ValueId x) {
    if (host_ != Host::kMnn) return x;
    const Dim first = builder_.read_ints(first_kept_, {0, kDefaultSymbolMax})[0];
    return builder_.slice(x, 1, first, rows_ - first);
  }

  [[nodiscard]] int64_t last_extent(ValueId x) const { return builder_.extent(x, -1).constant(); }

  ValueId times(ValueId x, float factor) { return builder_.mul(x, builder_.scalar(factor)); }

  ValueId linear(ValueId x, Projection projection) {
    builder_.set_name(projection.weight->name);
    return builder_.linear(x, std::move(projection));
  }

  ValueId linear(ValueId x, const std::string& name, int64_t outputs) {
    return linear(x, tensors_.projection(name, {outputs, last_extent(x)}));
  }

  ValueId norm(ValueId x, const std::string& name, const NormSpec& spec) {
    std::vector<float> gain = tensors_.floats(name + ".weight", {last_extent(x)});
    for (float& value : gain) value += spec.gains_from_one ? 1.0F : 0.0F;
    builder_.set_name(name);
    return builder_.norm(x, {.rms = true, .epsilon = spec.epsilon, .gain = std::move(gain)});
  }

  ValueId layer(ValueId x, const std::string& name, const LayerSpec& spec) {
    const auto normed = [&](ValueId y, const char* own) { return norm(y, name + own, spec.norms); };
    const ValueId entering = normed(x, "input_layernorm");
    const ValueId mixed = std::visit(
        [&](const auto& mixer) { return mix(entering, name, mixer, spec.norms); }, spec.mixer);
    const auto fed = [&](ValueId y) {
      return std::visit([&](const auto& kind) { return mlp(y, name + "mlp.", kind); }, spec.mlp);
    };
    if (!spec.post_norms) {
      x = builder_.add(x, mixed);
      return builder_.add(x, fed(normed(x, "post_attention_layernorm")));
    }
    x = builder_.add(x, normed(mixed, "post_attention_layernorm"));
    return builder_.add(
        x, normed(fed(normed(x, "pre_feedforward_layernorm")), "post_feedforward_layernorm"));
  }

  ValueId mlp(ValueId x, const std::string& name, const MlpSpec& spec) {
    const ValueId gate = builder_.unary(spec.activation, linear(x, name + "gate_proj", spec.inner));
    const ValueId gated = builder_.mul(gate, linear(x, name + "up_proj", spec.inner));
    return linear(gated, name + "down_proj", width_);
  }

  ValueId mlp(ValueId x, const std::string& name, const ExpertsSpec& spec) {
    x = builder_.reshape(x, {rows_, width_});
    const ValueId shares = builder_.softmax(linear(x, name + "gate", spec.count), 1);
    auto [weights, choices] = builder_.top_k(shares, 1, spec.chosen);
    if (spec.rescaled) {
      weights =
          builder_.binary(BinaryFn::kDiv, weights, builder_.reduce(ReduceFn::kSum, weights, 1));
    }
    op::Experts all{.activation = gated_activation(spec.each.activation)};
    const int64_t inner = spec.each.inner;
    for (int64_t i = 0; i < spec.count; ++i) {
      const std::string own = fmt::format("{}experts.{}.", name, i);
      all.experts.push_back({.inner = {tensors_.projection(own + "gate_proj", {inner, width_}),
                                       tensors_.projection(own + "up_proj", {inner, width_})},
                             .outer = tensors_.projection(own + "down_proj", {width_, inner})});
    }
    builder_.set_name(name + "experts");
    return builder_.reshape(builder_.experts(x, weights, choices, std::move(all)),
                            {1, rows_, width_});
  }

  // [rows, count, size].
  ValueId project_heads(ValueId x, const std::string& name, int64_t count, int64_t size) {
    return builder_.reshape(linear(x, name, checked_mul(count, size)), {rows_, count, size});
  }

  ValueId mix(ValueId x, const std::string& layer_name, const AttentionSpec& spec,
              const NormSpec& norms) {
    const std::string name = layer_name + "self_attn.";
    const auto placed = [&](ValueId heads, const std::string& norm_name) {
      const auto [cos, sin, options] = rotaries_[spec.rotary];
      return builder_.rope(spec.head_norms ? norm(heads, norm_name, norms) : heads, cos, sin,
                           options);
    };
    const ValueId queries_and_gates =
        project_heads(x, name + "q_proj", spec.heads, spec.head_size * (spec.gated ? 2 : 1));
    const ValueId q =
        placed(builder_.slice(queries_and_gates, 2, 0, spec.head_size), name + "q_norm");
    const ValueId k =
        placed(project_heads(x, name + "k_proj", spec.kv_heads, spec.head_size), name + "k_norm");
    const ValueId v = project_heads(x, name + "v_proj", spec.kv_heads, spec.head_size);
    const Shape joined{1, rows_, spec.heads * spec.head_size};
    op::Attention options{.scale = spec.scale, .cap = spec.cap};
    if (mask_ == kNoValue) {
      options.rule = {.causal = true, .window = spec.window};
      options.cache = caches_++;
    }
    ValueId result = builder_.reshape(builder_.attention(q, k, v, options, mask_), joined);
    if (spec.gated) {
      const ValueId gates = builder_.slice(queries_and_gates, 2, spec.head_size, spec.head_size);
      result =
          builder_.mul(result, builder_.unary(UnaryFn::kSigmoid, builder_.reshape(gates, joined)));
    }
    return linear(result, name + "o_proj", width_);
  }

  // -exp(A_log) * softplus(a + dt_bias), [rows, heads].
  ValueId log_decay(ValueId x, const std::string& name, const DeltaSpec& spec) {
    const int64_t heads = spec.value_heads;
    std::vector<float> rates = tensors_.floats(name + "A_log", {heads});
    for (float& rate : rates) rate = spec.stores_rates ? rate : -std::exp(rate);
    const ValueId a = linear(x, name + "in_proj_a", heads);
    const ValueId bias = builder_.floats(tensors_.floats(name + "dt_bias", {heads}), {heads});
    const ValueId time = builder_.unary(UnaryFn::kSoftplus, builder_.add(a, bias));
    return builder_.reshape(builder_.mul(time, builder_.floats(std::move(rates), {heads})),
                            {rows_, heads});
  }

  // Reads the heads in each row of `x` as `runs` runs, and takes one from each run in turn.
  ValueId deal_heads(ValueId x, int64_t heads, int64_t runs) {
    const Shape shape = builder_.shape(x);
    const int64_t size = last_extent(builder_.reshape(x, {rows_, heads, -1}));
    x = builder_.reshape(x, {rows_, runs, heads / runs, size});
    return builder_.reshape(builder_.transpose(x, {0, 2, 1, 3}), shape);
  }

  // The op wants the value heads of one key head together. Quantised columns cannot be moved
  // exactly, so it is the activations that are put in that order, and back.
  ValueId mix_alternating(ValueId qkv, ValueId decay, ValueId beta, op::LinearAttention rule) {
    const int64_t heads = rule.value_heads;
    const int64_t key_heads = rule.key_heads;
    const int64_t runs = heads / key_heads;
    const int64_t keys = 2 * key_heads * rule.key_size;
    const std::vector<float> stored = rule.filter;
    const int64_t each = rule.value_size * rule.taps;
    for (int64_t head = 0; head < heads; ++head) {
      const int64_t place = head % key_heads * runs + head / key_heads;
      std::copy_n(&stored[keys * rule.taps + head * each], each,
                  &rule.filter[keys * rule.taps + place * each]);
    }
    const ValueId values = builder_.slice(qkv, 1, keys, heads * rule.value_size);
    qkv = builder_.concat({builder_.slice(qkv, 1, 0, keys), deal_heads(values, heads, runs)}, 1);
    decay = deal_heads(decay, heads, runs);
    beta = deal_heads(beta, heads, runs);
    return deal_heads(builder_.linear_attention(qkv, decay, beta, std::move(rule)), heads,
                      key_heads);
  }

  ValueId mix(ValueId x, const std::string& layer_name, const DeltaSpec& spec,
              const NormSpec& norms) {
    const std::string name = layer_name + "linear_attn.";
    op::LinearAttention rule{.key_heads = spec.key_heads,
                             .value_heads = spec.value_heads,
                             .key_size = spec.key_size,
                             .value_size = spec.value_size,
                             .taps = spec.taps};
    const int64_t heads = rule.value_heads;
    const int64_t size = rule.value_size;
    const int64_t channels = 2 * rule.key_heads * rule.key_size + heads * size;
    rule.filter = tensors_.floats(name + "conv1d.weight", {channels, 1, rule.taps});
    const ValueId qkv =
        builder_.reshape(linear(x, name + "in_proj_qkv", channels), {rows_, channels});
    const ValueId decay = log_decay(x, name, spec);
    const ValueId beta = builder_.reshape(
        builder_.unary(UnaryFn::kSigmoid, linear(x, name + "in_proj_b", heads)), {rows_, heads});
    const ValueId gate =
        builder_.unary(UnaryFn::kSilu, project_heads(x, name + "in_proj_z", heads, size));
    const ValueId mixed = spec.heads_alternate
                              ? mix_alternating(qkv, decay, beta, std::move(rule))
                              : builder_.linear_attention(qkv, decay, beta, std::move(rule));
    const ValueId gated =
        builder_.mul(norm(mixed, name + "norm", {.epsilon = norms.epsilon}), gate);
    return linear(builder_.reshape(gated, {1, rows_, heads * size}), name + "out_proj", width_);
  }

  ValueId mix(ValueId x, const std::string& layer_name, const ShortConvSpec& spec,
              const NormSpec& /*norms*/) {
    const std::string name = layer_name + "conv.";
    const ValueId parts =
        builder_.reshape(linear(x, name + "in_proj", 3 * width_), {rows_, 3 * width_});
    ValueId mixed = builder_.short_conv(
        parts, {.taps = spec.taps,
                .filter = tensors_.floats(name + "conv.weight", {width_, 1, spec.taps})});
    if (spec.biased) {
      // The op has already applied the gate, which is the middle part, so the bias needs it too.
      const ValueId bias = builder_.floats(tensors_.floats(name + "conv.bias", {width_}), {width_});
      mixed = builder_.add(mixed, builder_.mul(builder_.slice(parts, 1, width_, width_), bias));
    }
    return linear(builder_.reshape(mixed, {1, rows_, width_}), name + "out_proj", width_);
  }

  const DecoderSpec& spec_;
  const TensorSource& tensors_;
  Host host_;
  int64_t width_;
  GraphBuilder builder_;
  Dim rows_;
  std::vector<RotaryTables> rotaries_;
  ValueId deepstack_ = kNoValue;
  ValueId first_kept_ = kNoValue;
  ValueId mask_ = kNoValue;  // If set, attention takes it and keeps no cache.
  int caches_ = 0;
};

}  // namespace

Graph build_decoder(const DecoderSpec& spec, const TensorSource& tensors, Host host) {
  return DecoderBuilder(spec, tensors, host).decoder();
}

Graph build_head(const DecoderSpec& spec, const TensorSource& tensors, const Projection& output,
                 Host host) {
  return DecoderBuilder(spec, tensors, host).head(output);
}

Graph build_text_encoder(const DecoderSpec& spec, const TensorSource& tensors) {
  return DecoderBuilder(spec, tensors, Host::kMinnow).text_encoder();
}

}  // namespace minnow::load
