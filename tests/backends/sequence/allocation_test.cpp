#include "allocations/allocations.h"
#include "harness.h"

namespace minnow::test {
namespace {

// The allocations made while 640 rows are taken in, each with two rejected drafts.
int64_t allocations_while_decoding(bool reserved) {
  constexpr AttentionShape kAttention{4, 2, 16, 16};
  constexpr DeltaShape kDelta{2, 2, 8, 8, 4};
  GraphBuilder builder;
  const Dim count = builder.symbol("rows");
  builder.output("linear", kDelta.add_to(builder, count));
  builder.output("full", kAttention.add_to(builder, count, cached_attention()));
  const auto executable = make_cpu_backend({.threads = 2})->load(compile(builder.finish(), {}), {});
  const auto runner = executable->new_runner();
  const auto state = executable->new_state();
  if (reserved) state->reserve(700);

  const std::array parts{kDelta.random_rows(3, 1), kAttention.random_rows(3, 2)};
  std::vector<const void*> inputs;
  for (const Rows& part : parts) {
    for (const std::vector<float>& input : part.inputs) inputs.push_back(input.data());
  }
  const Segment segment{state.get(), 3, 2};
  const auto decode = [&] {
    runner->run({std::span(&segment.rows, 1), inputs, std::span(&segment, 1)});
    state->rewind(state->length() - 2);
  };
  decode();
  const int64_t before = allocations();
  for (int token = 0; token < 640; ++token) decode();
  return allocations() - before;
}

TEST(State, DecodingAllocatesOnlyNewPages) { EXPECT_EQ(allocations_while_decoding(false), 10); }

TEST(State, DecodingIntoReservedRowsAllocatesNothing) {
  EXPECT_EQ(allocations_while_decoding(true), 0);
}

}  // namespace
}  // namespace minnow::test
