// Inputs that only some families' graphs have, grafted on to a tiny Llama.

#include <algorithm>

#include "base/files.h"
#include "base/half.h"
#include "formats/mnn/schema_generated.h"
#include "harness.h"

namespace minnow::llm {
namespace {

namespace schema = mnn::schema;
using schema::OpType;

constexpr int kGraftWidth = 64;

class Graft {
 public:
  Graft() {
    std::filesystem::copy(tiny_bundle("llama"), dir_.path());
    const std::string bytes = read_file(dir_ / "llm.mnn");
    flatbuffers::GetRoot<schema::Net>(bytes.data())->UnPackTo(&net_);
    for (auto op = net_.ops.begin(); op != net_.ops.end(); ++op) {
      if ((*op)->type == OpType::Input) std::rotate(net_.ops.begin() + next_++, op, op + 1);
    }
  }

  [[nodiscard]] int tensor(const std::string& name) const {
    return static_cast<int>(std::ranges::find(net_.tensor_names, name) - net_.tensor_names.begin());
  }

  int input(const std::string& name, std::vector<int> dims) {
    schema::InputT input;
    input.dims = std::move(dims);
    input.format = schema::Format::NCHW;
    const int id = add(OpType::Input, {}, std::move(input));
    net_.tensor_names[id] = name;
    return id;
  }

  /// tensor[index].
  int pick(int tensor, int index) {
    schema::BlobT blob;
    blob.data_type = schema::DataType::Int32;
    blob.int32s = {index};
    const int constant = add(OpType::Const, {}, std::move(blob));
    return add(OpType::GatherV2, {tensor, constant}, schema::AxisT());
  }

  void add_to_embeddings(int tensor) {
    schema::ReshapeT reshape;
    reshape.dims = {-1, 1, kGraftWidth};
    const int rows = add(OpType::Reshape, {tensor}, std::move(reshape));
    const int embeddings = this->tensor("input_ids");
    replace(embeddings, add(OpType::BinaryOp, {embeddings, rows}, schema::BinaryT()));
  }

  /// In the model's own ops.
  void replace(int old_tensor, int new_tensor) {
    for (auto op = net_.ops.begin() + next_; op != net_.ops.end(); ++op) {
      std::ranges::replace((*op)->inputs, old_tensor, new_tensor);
    }
  }

  std::shared_ptr<const Model> load_with(const std::string& keys) {
    flatbuffers::FlatBufferBuilder builder;
    builder.Finish(schema::Net::Pack(builder, &net_));
    write_file(dir_ / "llm.mnn",
               {reinterpret_cast<const char*>(builder.GetBufferPointer()), builder.GetSize()});
    return load(dir_.path(), {}, keys);
  }

  [[nodiscard]] const std::filesystem::path& folder() const { return dir_.path(); }

 private:
  // After the inputs and whatever else was added.
  template <typename Parameters>
  int add(OpType type, std::vector<int> inputs, Parameters parameters) {
    const auto id = static_cast<int>(net_.tensor_names.size());
    net_.tensor_names.push_back(fmt::format("graft{}", id));
    net_.tensor_count = id + 1;
    auto op = std::make_unique<schema::OpT>();
    op->type = type;
    op->inputs = std::move(inputs);
    op->outputs = {id};
    op->parameters.Set(std::move(parameters));
    net_.ops.insert(net_.ops.begin() + next_++, std::move(op));
    return id;
  }

  test::TempDir dir_;
  schema::NetT net_;
  ptrdiff_t next_ = 0;
};

std::vector<float> logits_of(const std::shared_ptr<const Model>& model,
                             std::span<const TokenId> ids,
                             std::span<const EmbeddedRows> embedded = {}) {
  Forward forward(model);
  const auto state = model->new_state();
  forward.run({.state = state.get(), .tokens = ids, .embedded = embedded});
  return {forward.logits().begin(), forward.logits().end()};
}

// The plain model's logits after tokens 1 and 2, with `extra` added to the second's embedding.
std::vector<float> logits_with_extra(float extra) {
  const auto model = tiny_model("llama");
  std::vector<float> row(kGraftWidth);
  model->embeddings().fetch_row(2, row);
  for (float& value : row) value += extra;
  return logits_of(model, std::array{1, 2}, std::array{EmbeddedRows{.first = 1, .values = row}});
}

std::shared_ptr<const Model> model_on_plane(int plane, const std::string& keys) {
  Graft graft;
  const int mask = graft.tensor("attention_mask");
  graft.replace(mask, graft.pick(mask, plane));
  return graft.load_with(keys);
}

TEST(GraphInputs, MixedMasksHaveAFullPlaneAndASlidingOne) {
  const std::string keys = R"({"attention_type": "mix", "sliding_window": 4})";
  const std::vector<TokenId> ids = some_ids(20);
  EXPECT_EQ(logits_of(model_on_plane(0, keys), ids), logits_of(tiny_model("llama"), ids));

  // Two layers that each look three tokens back reach from the last token to token 13.
  const auto sliding = model_on_plane(1, keys);
  const auto with_changed = [&](int index) {
    std::vector<TokenId> changed = ids;
    changed[index] ^= 1;
    return logits_of(sliding, changed);
  };
  EXPECT_EQ(with_changed(12), logits_of(sliding, ids));
  EXPECT_NE(with_changed(13), logits_of(sliding, ids));
  EXPECT_TRUE(test::fails_with([] { model_on_plane(1, R"({"attention_type": "mix"})"); },
                               {"sliding_window"}));
}

TEST(GraphInputs, LayerEmbeddingsComeFromASecondTable) {
  Graft graft;
  graft.add_to_embeddings(graft.input("ple_embeddings", {1, -1, kGraftWidth}));
  EXPECT_TRUE(test::fails_with([&] { graft.load_with("{}"); }, {"ple_embed_file"}));
  std::vector<uint16_t> table(320 * kGraftWidth);
  std::fill_n(table.begin() + 2 * kGraftWidth, kGraftWidth, float_to_bfloat(0.125F));
  write_file(graft.folder() / "ple.bin",
             {reinterpret_cast<const char*>(table.data()), 2 * table.size()});
  const auto model = graft.load_with(R"({"ple_embed_file": "ple.bin", "ple_embed_scale": 4})");
  EXPECT_EQ(logits_of(model, std::array{1, 2}), logits_with_extra(0.5F));
}

TEST(GraphInputs, DeepstackRowsAreZeroForText) {
  Graft graft;
  graft.add_to_embeddings(graft.pick(graft.input("deepstack_embeds", {3, -1, kGraftWidth}), 1));
  const auto model = graft.load_with("{}");
  EXPECT_EQ(logits_of(model, std::array{1, 2}), logits_with_extra(0));

  std::vector<float> row(kGraftWidth);
  model->embeddings().fetch_row(2, row);
  std::vector<float> layers(3 * 5 * kGraftWidth, 9);  // Of a picture with five rows.
  std::fill_n(layers.begin() + 5 * kGraftWidth, kGraftWidth, 0.25F);
  const EmbeddedRows given{
      .first = 1, .values = row, .deepstack = layers, .deepstack_stride = 5 * kGraftWidth};
  EXPECT_EQ(logits_of(model, std::array{1, 2}, {&given, 1}), logits_with_extra(0.25F));
}

TEST(GraphInputs, AnUnknownOneIsRefusedByName) {
  Graft graft;
  graft.add_to_embeddings(graft.input("speaker", {1, -1, kGraftWidth}));
  EXPECT_TRUE(test::fails_with([&] { graft.load_with("{}"); }, {"llm.mnn", "speaker"}));
}

}  // namespace
}  // namespace minnow::llm
