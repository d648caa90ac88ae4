#include "compile/select_rows.h"
#include "compile/shared_prefix.h"
#include "compile/stages.h"
#include "execute/execute.h"
#include "support/fixtures.h"

namespace minnow::test {
namespace {

class Compile : public testing::Test {
 protected:
  GraphBuilder b;
  Dim rows = b.symbol("rows");
  ValueId x = b.input("x", DType::kF32, {1, rows, 16});
};

Floats pick(const Floats& all, int64_t width, const Integers& picked) {
  Floats result;
  for (const int32_t row : picked) {
    result.insert(result.end(), all.begin() + row * width, all.begin() + (row + 1) * width);
  }
  return result;
}

TEST_F(Compile, TheArenaDoesNotGrowWithDepth) {
  for (int layer = 0; layer < 50; ++layer) x = b.add(x, b.norm(x, {.rms = true, .epsilon = 1}));
  b.output("y", x);
  const Program program = compile(b.finish());
  EXPECT_EQ(program.arena_bytes(std::array<int64_t, 1>{100}), 3 * 100 * 16 * sizeof(float));
}

TEST_F(Compile, NodesGoToTheFirstTargetThatRunsThem) {
  b.output("y", b.norm(b.softmax(b.softmax(b.norm(x, {}), -1), -1), {}));
  const Graph graph = b.finish();
  const Target narrow{
      "narrow", [](const Graph&, const Node& node) { return node.as<op::Softmax>() == nullptr; }};
  EXPECT_EQ(compile(graph, {.targets = {narrow, {"cpu"}}}).notes,
            std::vector<std::string>{"Softmax runs on the cpu, not on narrow; steps: 2"});
  EXPECT_TRUE(fails_with([&] { (void)compile(graph, {.targets = {narrow}}); }, {"Softmax"}));
}

TEST_F(Compile, SelectedRowsEqualThoseOfAFullRunAndSpareTheTail) {
  const ValueId mixed = b.cum_sum(x, {.axis = 1});
  const ValueId hidden = b.norm(b.add(x, b.linear(mixed, random_projection(16, 16, 1))), {});
  b.output("hidden", hidden);
  b.output("logits", b.linear(hidden, random_projection(40, 16, 2)));
  Graph graph = b.finish();
  const Floats input = random_floats(6 * 16, 3);
  const auto full = execute(graph, {6}, {input});

  const Dim kept = select_rows(graph, std::array<std::string, 2>{"hidden", "logits"}, rows, "kept");
  select_rows(graph, std::array<std::string, 1>{"logits"}, kept, "scored");
  for (const Node& node : graph.nodes) {
    if (node.as<op::Linear>() != nullptr) {
      EXPECT_FALSE(graph.values[node.outputs[0]].elements().depends_on(0));
    }
  }
  const auto some = execute(graph, {6, 3, 1}, {input, Integers{1, 4, 5}, Integers{1}});
  EXPECT_EQ(some[0], pick(full[0], 16, {1, 4, 5}));
  EXPECT_EQ(some[1], pick(full[1], 40, {4}));
  EXPECT_TRUE(execute(graph, {6, 0, 0}, {input, Integers{}, Integers{}})[1].empty());
}

TEST_F(Compile, FindsTheOpsThatMixRows) {
  const auto mixes = [&](ValueId y) {
    GraphBuilder copy(b.graph());
    copy.output("y", y);
    const Graph graph = copy.finish();
    return find_row_mixer(graph, rows) != nullptr;
  };
  EXPECT_FALSE(mixes(b.softmax(b.reshape(x, {rows * 2, 8}), -1)));
  EXPECT_FALSE(mixes(b.concat({b.transpose(x, {0, 2, 1}), b.transpose(x, {0, 2, 1})}, 0)));
  EXPECT_TRUE(mixes(b.softmax(x, 1)));
  EXPECT_TRUE(mixes(b.reduce(ReduceFn::kSum, x, 1)));
  EXPECT_TRUE(mixes(b.slice(x, 1, rows - 1, rows, -1)));
  EXPECT_TRUE(mixes(b.reshape(x, {16, rows})));
  EXPECT_TRUE(mixes(b.matmul(x, b.transpose(x, {0, 2, 1}))));
  EXPECT_TRUE(mixes(b.mul(x, b.cast(b.ints({rows}, {}), DType::kF32))));
}

TEST_F(Compile, RowsAfterASharedPrefixEqualThoseOfAFullRun) {
  const auto two_layers = [&](const MaskRule& rule) {
    GraphBuilder copy(b.graph());
    ValueId y = copy.reshape(x, {rows, 2, 8});
    for (uint32_t layer = 0; layer < 2; ++layer) {
      const ValueId keys = copy.linear(y, random_projection(8, 8, layer));
      y = copy.add(y, copy.attention(y, keys, y, {.rule = rule}));
    }
    copy.output("y", y);
    return copy.finish();
  };
  const Floats input = random_floats(7 * 16, 1);
  const Graph whole = two_layers({.causal = true, .causal_rows = 3});
  ASSERT_EQ(find_prefix_obstacle(whole, rows), nullptr);
  std::vector<Elements> inputs{pick(input, 16, {3, 4, 5, 6})};
  for (const Floats& kept : execute(output_keys(two_layers({.causal = true})), {3}, {input})) {
    inputs.emplace_back(kept);
  }
  EXPECT_TRUE(all_close(execute(input_keys(two_layers({})), {4, 3}, inputs)[0],
                        pick(execute(whole, {7}, {input})[0], 16, {3, 4, 5, 6}), 1e-6F));
}

TEST_F(Compile, StagesAreCutAfterGlobalOpsAndKnowTheirHalo) {
  const auto convolve = [&](ValueId picture) {
    const Window window{.kernel = {3, 3}, .pad_before = {1, 1}, .pad_after = {1, 1}};
    return b.conv2d(picture, {.filter = random_projection(4, 36, 1), .window = window});
  };
  ValueId y = convolve(convolve(b.softmax(b.reshape(x, {1, rows, 4, 4}), 1)));
  y = b.resize(y, rows * 2, 8, {});
  b.output("y", b.add(y, convolve(convolve(convolve(y)))));
  std::vector<std::optional<int64_t>> halos;
  for (const Stage& stage : split_into_stages(b.finish(), rows)) halos.push_back(stage.halo);
  EXPECT_EQ(halos, (std::vector<std::optional<int64_t>>{std::nullopt, 2, 2}));
}

}  // namespace
}  // namespace minnow::test
