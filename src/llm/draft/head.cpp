#include "llm/draft/head.h"

#include "base/error.h"
#include "base/finite.h"
#include "compile/select_rows.h"
#include "runtime/device_backend.h"

namespace minnow::llm {
namespace {

Program compile_head(HeadGraph head, const Model& trunk) {
  if (!head.last_row_only) {
    const std::vector<std::string> outputs = {kHeadLogits, kHeadHidden};
    select_rows(head.graph, outputs, head.rows, kKeptRows);
  }
  return compile(std::move(head.graph),
                 {.fuse = trunk.settings().fuse, .targets = trunk.backend()->targets()});
}

}  // namespace

Head::Head(std::shared_ptr<const Model> trunk, HeadGraph head, const Monitor& monitor)
    : trunk_(std::move(trunk)),
      file_(head.file),
      tokens_(head.tokens),
      guessable_(trunk_->architecture().vocabulary),
      logits_(guessable_.size(), kBanned) {
  for (const TokenId token : tokens_) guessable_[token] = true;
  for (const auto& matrix : matrices_of(head.graph)) weight_bytes_ += matrix->stored_bytes();
  position_axes_ = head.position_axes;
  wiring_is_clear_ = head.wiring_is_clear;
  Program program = compile_head(std::move(head), *trunk_);
  if (const auto* device = DeviceBackend::of(*trunk_->backend())) {
    weight_bytes_ = device->weigh(program).dense;
  }
  executable_ = trunk_->backend()->load(std::move(program), trunk_->load_options(monitor));
  runner_ = executable_->new_runner();
  const Graph& graph = executable_->program().graph;
  embeddings_input_ = graph.find_input(kHeadEmbeddings);
  hidden_input_ = graph.find_input(kHeadHidden);
  positions_input_ = graph.find_input(kHeadPositions);
  kept_rows_input_ = graph.find_input(kKeptRows);
  inputs_.resize(graph.inputs.size());
}

std::span<const float> Head::predict(State& state, const HeadRows& rows) {
  run(state, rows, 1);
  const std::span<const float> own = runner_->floats(0);
  if (!all_finite(own)) throw Error(ErrorCode::kNumeric, "the drafter's logits are not finite");
  for (size_t i = 0; i < tokens_.size(); ++i) logits_[tokens_[i]] = own[i];
  return logits_;
}

void Head::run(State& state, const HeadRows& rows, int64_t wanted_rows) {
  const int64_t count = std::ssize(rows.positions);
  MINNOW_ASSERT(std::ssize(rows.hidden) == count * trunk_->architecture().width &&
                rows.embeddings.size() == rows.hidden.size());
  positions_.clear();
  for (int64_t axis = 0; axis < position_axes_; ++axis) {
    for (const Position& position : rows.positions) positions_.push_back(position[axis]);
  }
  const Graph& graph = executable_->program().graph;
  const auto last = static_cast<int32_t>(count - 1);
  inputs_[embeddings_input_] = rows.embeddings.data();
  inputs_[hidden_input_] = rows.hidden.data();
  if (positions_input_ >= 0) inputs_[positions_input_] = positions_.data();
  if (kept_rows_input_ >= 0) inputs_[kept_rows_input_] = &last;
  set_row_counts(graph, {.all = count, .kept = wanted_rows}, symbols_);
  const Segment segment{&state, count};
  runner_->run({.symbols = symbols_, .inputs = inputs_, .segments = {&segment, 1}});
}

}  // namespace minnow::llm
