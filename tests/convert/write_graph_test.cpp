#include "formats/mnn/write_graph.h"

#include "execute/execute.h"
#include "formats/mnn/model_file.h"
#include "support/fixtures.h"

namespace minnow::mnn {
namespace {

constexpr int64_t kWidth = 8;

// Of a graph whose one input is [rows, kWidth].
template <typename Body>
Graph graph_of(const Body& body) {
  GraphBuilder builder;
  const ValueId x = builder.input("x", DType::kF32, {builder.symbol("rows"), kWidth});
  builder.output("y", body(builder, x));
  return builder.finish();
}

template <typename Body>
testing::AssertionResult survives_writing(const Body& body) {
  const test::TempDir folder;
  const Graph written = graph_of(body);
  write_graph(written, folder / "graph.mnn");
  const ModelFile file(folder / "graph.mnn");
  const Graph read = graph_of([&](GraphBuilder& builder, ValueId x) {
    return file.import_into(builder, [&](const InputInfo&) { return x; }, file.outputs())[0];
  });
  const test::Floats x = test::random_floats(3 * kWidth, 1);
  return test::all_close(test::execute(read, {3}, {x})[0], test::execute(written, {3}, {x})[0],
                         1e-5F);
}

TEST(WriteGraph, KeepsEachFunctionsMeaning) {
  using enum UnaryFn;
  for (const UnaryFn fn : {kNeg, kSquare, kSqrt, kRsqrt, kExp, kLog, kSin, kCos, kSigmoid, kTanh,
                           kGeluTanh, kGeluErf, kSilu, kSoftplus}) {
    EXPECT_TRUE(survives_writing([&](GraphBuilder& builder, ValueId x) {
      return builder.unary(fn, builder.add(x, builder.scalar(2)));
    })) << name_of(fn);
  }
  for (const BinaryFn fn : {BinaryFn::kSub, BinaryFn::kDiv, BinaryFn::kMin, BinaryFn::kMax}) {
    EXPECT_TRUE(survives_writing([&](GraphBuilder& builder, ValueId x) {
      return builder.binary(fn, x, builder.scalar(0.3F));
    })) << name_of(fn);
  }
  for (const ReduceFn fn : {ReduceFn::kMean, ReduceFn::kMax, ReduceFn::kMin, ReduceFn::kProduct}) {
    EXPECT_TRUE(survives_writing(
        [&](GraphBuilder& builder, ValueId x) { return builder.reduce(fn, x, 0); }));
  }
}

TEST(WriteGraph, KeepsFloatWeightsAndPartialNorms) {
  EXPECT_TRUE(survives_writing([](GraphBuilder& builder, ValueId x) {
    x = builder.norm(x, {.epsilon = 0.1F, .bias = test::random_floats(kWidth, 2)});
    return builder.norm(builder.linear(x, test::random_projection(5, kWidth, 3)), {.rms = true});
  }));
}

TEST(WriteGraph, NamesWhatItCannotSpellAndWritesNothing) {
  const test::TempDir folder;
  const Graph graph =
      graph_of([](GraphBuilder& builder, ValueId x) { return builder.cum_sum(x, {.axis = 1}); });
  EXPECT_TRUE(test::fails_with([&] { write_graph(graph, folder / "graph.mnn"); }, {"CumSum"}));
  EXPECT_TRUE(std::filesystem::is_empty(folder.path()));
}

}  // namespace
}  // namespace minnow::mnn
