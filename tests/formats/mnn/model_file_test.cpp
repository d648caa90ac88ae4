#include "formats/mnn/model_file.h"

#include <gmock/gmock.h>

#include <set>

#include "base/files.h"
#include "formats/mnn/schema_generated.h"
#include "support/fixtures.h"

namespace minnow::mnn {
namespace {

using schema::OpType;
using test::fails_with;
using testing::ElementsAre;

// Each op has one output, which takes the op's name.
class NetWriter {
 public:
  schema::OpT& add(OpType type, const std::string& name, std::vector<int> inputs) {
    schema::OpT& op = *net_.ops.emplace_back(std::make_unique<schema::OpT>());
    op.type = type;
    op.name = name;
    op.inputs = std::move(inputs);
    op.outputs = {static_cast<int>(net_.tensor_names.size())};
    net_.tensor_names.push_back(name);
    return op;
  }

  template <typename Parameters>
  int add(OpType type, const std::string& name, std::vector<int> inputs, Parameters parameters) {
    schema::OpT& op = add(type, name, std::move(inputs));
    op.parameters.Set(std::move(parameters));
    return op.outputs[0];
  }

  int input(const std::string& name, std::vector<int> dims,
            schema::DataType type = schema::DataType::Float) {
    return add(OpType::Input, name, {}, schema::InputT{{}, std::move(dims), type, {}});
  }

  [[nodiscard]] std::string bytes() const {
    flatbuffers::FlatBufferBuilder builder;
    builder.Finish(schema::Net::Pack(builder, &net_));
    return {reinterpret_cast<const char*>(builder.GetBufferPointer()), builder.GetSize()};
  }

 private:
  schema::NetT net_;
};

class ModelFileTest : public testing::Test {
 protected:
  ModelFile open(const std::string& bytes) {
    write_file(folder / "model.mnn", bytes);
    return ModelFile(folder / "model.mnn");
  }

  // Returns the names of the inputs that were asked for.
  std::vector<std::string> import_tensor(const ModelFile& file, const std::string& wanted,
                                         const ImportOptions& options = {}) {
    std::vector<std::string> asked;
    const auto bind = [&](const InputInfo& input) {
      asked.push_back(input.name);
      return builder.input(input.name, input.type, Shape(input.dims.begin(), input.dims.end()));
    };
    builder.output(wanted, file.import_into(builder, bind, std::span(&wanted, 1), options)[0]);
    return asked;
  }

  test::TempDir folder;
  NetWriter net;
  GraphBuilder builder;
};

TEST_F(ModelFileTest, ListsInputsAndTheTensorsThatNothingReads) {
  const int ids = net.input("ids", {1, -1}, schema::DataType::Int64);
  net.add(OpType::Rank, "rank", {ids});
  const ModelFile file = open(net.bytes());
  ASSERT_EQ(file.inputs().size(), 1U);
  EXPECT_EQ(file.find_input("ids")->type, DType::kI32);
  EXPECT_THAT(file.inputs()[0].dims, ElementsAre(1, -1));
  EXPECT_EQ(file.find_input("other"), nullptr);
  EXPECT_THAT(file.outputs(), ElementsAre("rank"));
  EXPECT_TRUE(fails_with([&] { (void)file.weights(); }, {"model.mnn.weight", "missing"}));
  EXPECT_TRUE(fails_with([&] { import_tensor(file, "logits"); }, {"model.mnn", "'logits'"}));
}

TEST_F(ModelFileTest, IgnoresWhatTheWantedTensorsDoNotNeed) {
  const int x = net.input("x", {2});
  const int past = net.input("past", {2});
  net.add(OpType::GridSample, "dead", {past, 1000});
  net.add(OpType::TanH, "y", {x});
  EXPECT_THAT(import_tensor(open(net.bytes()), "y"), ElementsAre("x"));
}

TEST_F(ModelFileTest, RefusesWeightsInAnotherFile) {
  net.add(OpType::TanH, "y", {net.input("x", {2})}).external_path = "../elsewhere";
  EXPECT_TRUE(fails_with([&] { import_tensor(open(net.bytes()), "y"); }, {"'y'", "../elsewhere"}));
}

TEST_F(ModelFileTest, RefusesFilesThatAreCutShortOrNotGraphs) {
  net.add(OpType::TanH, "y", {net.input("x", {2})});
  const std::string whole = net.bytes();
  // The last bytes of a FlatBuffer may be padding.
  for (size_t size = 0; size + 4 < whole.size(); size += 7) {
    EXPECT_TRUE(fails_with([&] { open(whole.substr(0, size)); }, {"model.mnn", "truncated"}));
  }
  EXPECT_TRUE(fails_with([&] { open("<html>Not found.</html>"); }, {"model.mnn", "23 bytes"}));
  EXPECT_TRUE(fails_with([&] { open(std::string(64, '\0')); }, {"model.mnn", "64 bytes"}));
}

TEST_F(ModelFileTest, NumbersCachesAndAppliesTheBundlesScale) {
  const int x = net.input("x", {1, 3, 1, 4});
  const int first = net.add(OpType::Attention, "first", {x, x, x}, schema::AttentionT{});
  const int heads = net.add(OpType::Reshape, "heads", {first}, schema::ReshapeT{{}, {1, 3, 1, 4}});
  net.add(OpType::Attention, "second", {heads, x, x}, schema::AttentionT{});
  import_tensor(open(net.bytes()), "second", {.attention_scale = 0.125F});
  std::vector<int> caches;
  for (const Node& node : builder.graph().nodes) {
    if (const auto* attention = node.as<op::Attention>()) {
      caches.push_back(attention->cache);
      EXPECT_EQ(attention->scale, 0.125F);
    }
  }
  EXPECT_THAT(caches, ElementsAre(0, 1));
}

TEST_F(ModelFileTest, TellsWhereEachInputFlows) {
  const int second = net.input("a", {1, 4});
  const int first = net.input("b", {1, 4});
  const int mask = net.input("c", {1, 1});
  const int positions = net.input("d", {1}, schema::DataType::Int32);
  const int start = net.input("e", {1}, schema::DataType::Int32);
  const int shape = net.add(OpType::Shape, "shape", {second}).outputs[0];
  const int angles = net.add(OpType::Reshape, "angles", {positions, shape}).outputs[0];
  net.add(OpType::UnaryOp, "cos", {angles}, schema::UnaryT{{}, schema::UnaryKind::Cos});
  const int normed = net.add(OpType::LayerNorm, "normed", {first}).outputs[0];
  const int joined = net.add(OpType::Concat, "joined", {normed, second}).outputs[0];
  const int mixed = net.add(OpType::Attention, "mixed", {joined, joined, joined, mask}).outputs[0];
  net.add(OpType::StridedSlice, "rows", {mixed, start, shape});
  std::vector<std::tuple<bool, bool, bool, int>> uses;
  for (const InputUse& use : open(net.bytes()).input_uses()) {
    uses.emplace_back(use.attention_mask, use.rotation, use.slice_start, use.joined_operand);
  }
  const decltype(uses) expected{{false, false, false, 1},
                                {false, false, false, 0},
                                {true, false, false, -1},
                                {false, true, false, -1},
                                {false, false, true, -1}};
  EXPECT_EQ(uses, expected);
}

// Binds the inputs of a decoder, a draft head or a vision tower, for any number of rows.
ValueId bind_by_use(GraphBuilder& builder, const Dim& rows, const InputInfo& input,
                    const InputUse& use) {
  if (use.attention_mask) return builder.mask({{.causal = true}}, {1, rows, rows});
  if (use.slice_start) return builder.ints({0}, {1});
  Shape shape(input.dims.begin(), input.dims.end());
  const auto open = std::ranges::find(shape, Dim(-1));
  (open != shape.end() ? *open : shape[0]) = rows;
  return builder.input(input.name, input.type, shape);
}

TEST(SharedBundles, EveryGraphImportsWithItsShapesFolded) {
  const auto shared = test::shared_dir();
  if (!shared) GTEST_SKIP();
  int imported = 0;
  for (const auto& entry : std::filesystem::recursive_directory_iterator(*shared / "bundles")) {
    const std::filesystem::path& path = entry.path();
    if (path.extension() != ".mnn") continue;
    SCOPED_TRACE(path);
    const ModelFile file(path);
    if (!std::filesystem::exists(path.string() + ".weight")) continue;  // A skeleton.
    GraphBuilder builder;
    const Dim rows = builder.symbol("rows") * (path.stem() == "visual" ? 4 : 1);
    const std::vector<InputUse> uses = file.input_uses();
    const auto bind = [&](const InputInfo& input) {
      return bind_by_use(builder, rows, input, uses[&input - file.inputs().data()]);
    };
    for (const ValueId value : file.import_into(builder, bind, file.outputs())) {
      builder.output("result", value);
    }
    const Graph graph = builder.finish();
    std::set<std::string> ops;
    for (const Node& node : graph.nodes) ops.insert(name_of(*node.op));
    EXPECT_TRUE(ops.contains("Linear") && ops.contains("Attention"));
    EXPECT_FALSE(ops.contains("Mask") || ops.contains("ReadSymbols"));
    EXPECT_EQ(ops.contains("Conv2d"), path.stem() == "visual" && ops.contains("Unfold"));
    ++imported;
  }
  EXPECT_GT(imported, 0);
}

}  // namespace
}  // namespace minnow::mnn
