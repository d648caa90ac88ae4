#include "load/gguf/gguf_tensors.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <array>
#include <charconv>
#include <optional>
#include <string_view>
#include <utility>

#include "base/finite.h"

namespace minnow::load {
namespace {

constexpr const char* kTokenTable = "token_embd.weight";

// What a name starts with, for transformers and in the file. Some have a second name there, which
// counts if the file lacks the first.
struct Spelling {
  std::string_view usual;
  std::string_view stored;
  std::string_view otherwise;
};

constexpr auto kTopSpellings = std::to_array<Spelling>({
    {"norm.", "output_norm.", "token_embd_norm."},
    {"embeddings.LayerNorm.", "token_embd_norm."},
    {"embeddings.position_embeddings.", "position_embd."},
    {"embeddings.token_type_embeddings.", "token_types."},
});

constexpr auto kLayerSpellings = std::to_array<Spelling>({
    {"input_layernorm.", "attn_norm."},
    {"post_attention_layernorm.", "post_attention_norm.", "ffn_norm."},
    {"pre_feedforward_layernorm.", "ffn_norm."},
    {"post_feedforward_layernorm.", "post_ffw_norm."},
    {"self_attn.q_proj.", "attn_q."},
    {"self_attn.k_proj.", "attn_k."},
    {"self_attn.v_proj.", "attn_v."},
    {"self_attn.o_proj.", "attn_output."},
    {"self_attn.q_norm.", "attn_q_norm."},
    {"self_attn.k_norm.", "attn_k_norm."},
    {"mlp.gate_proj.", "ffn_gate."},
    {"mlp.up_proj.", "ffn_up."},
    {"mlp.down_proj.", "ffn_down."},
    {"mlp.gate.", "ffn_gate_inp."},
    {"linear_attn.in_proj_qkv.", "attn_qkv."},
    {"linear_attn.in_proj_z.", "attn_gate."},
    {"linear_attn.in_proj_a.", "ssm_alpha."},
    {"linear_attn.in_proj_b.", "ssm_beta."},
    {"linear_attn.conv1d.", "ssm_conv1d."},
    {"linear_attn.A_log", "ssm_a"},
    {"linear_attn.dt_bias", "ssm_dt.bias", "ssm_dt"},
    {"linear_attn.norm.", "ssm_norm."},
    {"linear_attn.out_proj.", "ssm_out."},
    {"conv.", "shortconv."},
    // A multi-token-prediction head's.
    {"fc.", "nextn.eh_proj."},
    {"pre_fc_norm_embedding.", "nextn.enorm."},
    {"pre_fc_norm_hidden.", "nextn.hnorm."},
    {"norm.", "nextn.shared_head_norm."},
    // A BERT's.
    {"attention.self.query.", "attn_q."},
    {"attention.self.key.", "attn_k."},
    {"attention.self.value.", "attn_v."},
    {"attention.output.dense.", "attn_output."},
    {"attention.output.LayerNorm.", "attn_output_norm."},
    {"intermediate.dense.", "ffn_up."},
    {"output.dense.", "ffn_down."},
    {"output.LayerNorm.", "layer_output_norm."},
});

// Takes `prefix`, a number and a full stop off the start of `name`, if it has them.
std::optional<int64_t> take_number(std::string_view& name, std::string_view prefix) {
  if (!name.starts_with(prefix)) return std::nullopt;
  const char* end = name.data() + name.size();
  int64_t number = 0;
  const auto [stop, fault] = std::from_chars(name.data() + prefix.size(), end, number);
  if (fault != std::errc() || stop == end || *stop != '.') return std::nullopt;
  name = {stop + 1, end};
  return number;
}

// The same for the part of a name that tells its layer. The head's comes after the last.
std::optional<int64_t> take_layer(std::string_view& name, const DecoderSpec& spec) {
  if (name.starts_with("mtp.")) {
    name.remove_prefix(name.starts_with("mtp.layers.0.") ? 13 : 4);
    return std::ssize(spec.layers);
  }
  return take_number(name, name.starts_with("encoder.") ? "encoder.layer." : "layers.");
}

std::vector<int64_t> without_ones(std::vector<int64_t> shape) {
  std::erase(shape, 1);
  return shape;
}

const gguf::Tensor& shaped_tensor(const gguf::File& file, const std::string& name,
                                  const std::vector<int64_t>& shape) {
  const gguf::Tensor* tensor = file.find(name);
  if (tensor == nullptr) {
    throw Error(ErrorCode::kBadModel, "{}: the tensor '{}' is missing", file.path().string(), name);
  }
  if (without_ones(tensor->shape) != without_ones(shape) || tensor->shape.back() != shape.back()) {
    throw Error(ErrorCode::kBadModel, "{}: the tensor '{}' is {}, but the file's settings need {}",
                file.path().string(), name, tensor->shape, shape);
  }
  return *tensor;
}

}  // namespace

std::vector<float> read_gguf_floats(const gguf::File& file, const std::string& name,
                                    const std::vector<int64_t>& shape) {
  const gguf::Tensor& tensor = shaped_tensor(file, name, shape);
  const Matrix matrix = file.matrix(tensor, 0, tensor.rows());
  std::vector<float> values(matrix.rows * matrix.columns);
  for (int64_t row = 0; row < matrix.rows; ++row) {
    matrix.read_row(row, std::span(values).subspan(row * matrix.columns, matrix.columns));
  }
  if (!all_finite(values)) {
    throw Error(ErrorCode::kBadModel, "{}: the tensor '{}' has a value that is not finite",
                file.path().string(), name);
  }
  return values;
}

GgufTensors::GgufTensors(const gguf::File& file, const DecoderSpec& spec)
    : file_(file), spec_(spec) {
  const gguf::Tensor* table = file.find(kTokenTable);
  const int64_t rows = table != nullptr ? table->rows() : 0;
  embeddings_ = rows_at({"token_embd", {rows, spec.width}}, rows).weight;
}

std::string GgufTensors::stored_name(const std::string& name) const {
  std::string_view rest = name;
  const std::optional<int64_t> layer = take_layer(rest, spec_);
  const std::string block = layer ? fmt::format("blk.{}.", *layer) : "";
  using Spellings = std::span<const Spelling>;
  for (const Spelling& known : layer ? Spellings(kLayerSpellings) : Spellings(kTopSpellings)) {
    if (!rest.starts_with(known.usual)) continue;
    rest.remove_prefix(known.usual.size());
    const std::string first = fmt::format("{}{}{}", block, known.stored, rest);
    return has(first) || known.otherwise.empty()
               ? first
               : fmt::format("{}{}{}", block, known.otherwise, rest);
  }
  return block + std::string(rest);
}

GgufTensors::Place GgufTensors::place_of(const std::string& name, int64_t rows,
                                         int64_t columns) const {
  std::string stored = stored_name(name + ".weight");
  stored.erase(stored.rfind('.'));
  std::string_view part = name;
  const std::optional<int64_t> index = take_layer(part, spec_);
  if (!index) return {stored, {rows, columns}};
  const std::string block = fmt::format("blk.{}.", *index);
  const LayerSpec& layer =
      *index < std::ssize(spec_.layers) ? spec_.layers[*index] : spec_.head_layer;

  // A layer's experts are stacked, and each one's gate may be joined to its `up_proj`.
  if (const std::optional<int64_t> expert = take_number(part, "mlp.experts.")) {
    const int64_t count = std::get<ExpertsSpec>(layer.mlp).count;
    if (part != "down_proj" && has(block + "ffn_gate_up_exps.weight")) {
      return {block + "ffn_gate_up_exps",
              {count, 2 * rows, columns},
              (2 * *expert + (part == "up_proj" ? 1 : 0)) * rows};
    }
    return {fmt::format("{}ffn_{}_exps", block, part.substr(0, part.find('_'))),
            {count, rows, columns},
            *expert * rows};
  }
  const bool is_up = part == "mlp.up_proj";
  if ((is_up || part == "mlp.gate_proj") && !has(block + "ffn_gate.weight")) {
    return {block + "ffn_up", {2 * rows, columns}, is_up ? rows : 0};
  }
  if (part.starts_with("self_attn.") && !stored.ends_with("output") &&
      has(block + "attn_qkv.weight")) {
    const auto& attention = std::get<AttentionSpec>(layer.mixer);
    const int64_t queries = attention.heads * attention.head_size * (attention.gated ? 2 : 1);
    const int64_t keys = attention.kv_heads * attention.head_size;
    const int64_t first = stored.ends_with('q') ? 0 : queries + (stored.ends_with('v') ? keys : 0);
    return {block + "attn_qkv", {queries + 2 * keys, columns}, first};
  }
  return {stored, {rows, columns}};
}

Projection GgufTensors::rows_at(const Place& place, int64_t rows) const {
  const gguf::Tensor& tensor = shaped_tensor(file_, place.name + ".weight", place.shape);
  taken_.insert(tensor.name);
  Projection projection{std::make_shared<const Matrix>(file_.matrix(tensor, place.first, rows))};
  if (const std::string name = place.name + ".bias"; has(name)) {
    taken_.insert(name);
    const std::vector<float> all =
        read_gguf_floats(file_, name, {place.shape.begin(), place.shape.end() - 1});
    projection.bias.assign(all.begin() + place.first, all.begin() + place.first + rows);
  }
  return projection;
}

Projection GgufTensors::projection(const std::string& name,
                                   const std::vector<int64_t>& shape) const {
  return rows_at(place_of(name, shape.at(0), shape.at(1)), shape[0]);
}

std::vector<float> GgufTensors::floats(const std::string& name,
                                       const std::vector<int64_t>& shape) const {
  return read_gguf_floats(file_, *taken_.insert(stored_name(name)).first, shape);
}

Projection GgufTensors::output_projection() const { return output_projection(embeddings_->rows); }

Projection GgufTensors::output_projection(int64_t rows) const {
  const bool is_tied = !has("output.weight");
  if (is_tied && rows == embeddings_->rows) return {embeddings_};
  return rows_at({is_tied ? "token_embd" : "output", {embeddings_->rows, spec_.width}}, rows);
}

void GgufTensors::refuse_unused() const {
  for (const auto& [name, tensor] : file_.tensors()) {
    std::string_view rest = name;
    const std::optional<int64_t> layer = take_number(rest, "blk.");
    if (!layer || taken_.contains(name)) continue;
    if (has(fmt::format("blk.{}.nextn.eh_proj.weight", *layer))) continue;
    throw Error(ErrorCode::kUnsupported,
                "{}: the tensor '{}' has no place in the model that the file's settings describe",
                file_.path().string(), name);
  }
}

}  // namespace minnow::load
