#include "llm/draft/head.h"

#include <algorithm>
#include <cmath>
#include <cstring>
#include <numeric>

#include "base/files.h"
#include "base/lfs_pointer.h"
#include "compile/select_rows.h"
#include "llm/draft/head_graph.h"

namespace minnow::llm {
namespace {

namespace fs = std::filesystem;

constexpr int64_t kRowsCompared = 48;
// Two roundings of one row agree better than this even at two bits; unrelated rows seldom do.
constexpr double kSameRowCosine = 0.8;

fs::path list_file_of(fs::path head) { return head += ".vocab"; }

/// Headerless little-endian int32 ids. With no such file, the head has the trunk's vocabulary.
std::vector<TokenId> read_token_list(const fs::path& file, int64_t vocabulary) {
  std::error_code ignored;
  if (!fs::exists(file, ignored)) {
    std::vector<TokenId> all(vocabulary);
    std::iota(all.begin(), all.end(), 0);
    return all;
  }
  refuse_lfs_pointer(file);
  const std::string bytes = read_file(file, 2 * vocabulary * int64_t{sizeof(TokenId)});
  if (bytes.empty() || bytes.size() % sizeof(TokenId) != 0) {
    throw Error(ErrorCode::kBadModel, "{}: {} bytes are not a list of 32-bit ids", file.string(),
                bytes.size());
  }
  std::vector<TokenId> tokens(bytes.size() / sizeof(TokenId));
  std::memcpy(tokens.data(), bytes.data(), bytes.size());
  for (const TokenId id : tokens) {
    if (id >= 0 && id < vocabulary) continue;
    throw Error(ErrorCode::kBadModel, "{}: the id {} is outside the model's vocabulary of {}",
                file.string(), id, vocabulary);
  }
  return tokens;
}

bool nearly_parallel(std::span<const float> a, std::span<const float> b) {
  const auto dot = [](std::span<const float> x, std::span<const float> y) {
    return std::inner_product(x.begin(), x.end(), y.begin(), 0.0);
  };
  return dot(a, b) >= kSameRowCosine * std::sqrt(dot(a, a) * dot(b, b));
}

/// Catches another model's head and another head's list.
void compare_with_trunk(const fs::path& file, const Matrix& rows, std::span<const TokenId> tokens,
                        const Model& trunk) {
  const Matrix& source =
      trunk.output_matrix() != nullptr ? *trunk.output_matrix() : trunk.embeddings();
  std::vector<float> ours(rows.columns);
  std::vector<float> theirs(source.columns);
  const int64_t compared = std::min(kRowsCompared, rows.rows);
  int64_t unlike = 0;
  for (int64_t i = 0; i < compared; ++i) {
    const int64_t row = i * rows.rows / compared;
    rows.fetch_row(row, ours);
    source.fetch_row(tokens[row], theirs);
    if (ours.size() != theirs.size() || !nearly_parallel(ours, theirs)) ++unlike;
  }
  if (unlike > compared / 8) {
    throw Error(ErrorCode::kBadModel,
                "{}: {} of {} rows sampled from its output matrix are not the model's; it is "
                "another model's head, or its .vocab file is another head's",
                file.string(), unlike, compared);
  }
}

Program compile_head(HeadGraph head, const Model& trunk) {
  if (!head.last_row_only) {
    const std::vector<std::string> outputs = {kHeadLogits, kHeadHidden};
    select_rows(head.graph, outputs, head.rows, kKeptRows);
  }
  return compile(std::move(head.graph),
                 {.fuse = trunk.settings().fuse, .targets = trunk.backend()->targets()});
}

}  // namespace

std::optional<fs::path> find_head(const Bundle& bundle) {
  if (bundle.find("mtp_model") != nullptr) return bundle.file("mtp_model", "");
  std::vector<fs::path> found;
  std::error_code error;
  for (const fs::directory_entry& entry :
       fs::directory_iterator(bundle.folder().empty() ? "." : bundle.folder(), error)) {
    const std::string name = entry.path().filename().string();
    if (name.starts_with("mtp") && name.ends_with(".mnn")) found.push_back(entry.path());
  }
  if (found.empty()) return std::nullopt;
  // One with a reduced vocabulary is the faster.
  return std::ranges::min(found, {}, [&](const fs::path& file) {
    return std::pair(!fs::exists(list_file_of(file), error), file);
  });
}

Head::Head(std::shared_ptr<const Model> trunk, const fs::path& file, Check check,
           const Monitor& monitor)
    : trunk_(std::move(trunk)),
      file_(file),
      tokens_(read_token_list(list_file_of(file), trunk_->architecture().vocabulary)),
      guessable_(trunk_->architecture().vocabulary) {
  for (const TokenId token : tokens_) guessable_[token] = true;
  HeadGraph head = import_head(file, trunk_->architecture(), std::ssize(tokens_));
  if (check == Check::kAgainstTrunk) {
    compare_with_trunk(file, *head.output_matrix, tokens_, *trunk_);
  }
  for (const auto& matrix : matrices_of(head.graph)) weight_bytes_ += matrix->stored_bytes();
  position_axes_ = head.position_axes;
  wiring_is_clear_ = head.wiring_is_clear;
  executable_ = trunk_->backend()->load(compile_head(std::move(head), *trunk_),
                                        trunk_->load_options(monitor));
  runner_ = executable_->new_runner();
  const Graph& graph = executable_->program().graph;
  embeddings_input_ = graph.find_input(kHeadEmbeddings);
  hidden_input_ = graph.find_input(kHeadHidden);
  inputs_.resize(graph.inputs.size());
}

Guess Head::guess(State& state, const HeadRows& rows) {
  run(state, rows, 1);
  const Guess best = likeliest(runner_->floats(0), scratch_);
  return {tokens_[best.token], best.confidence};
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
  if (const int at = graph.find_input(kHeadPositions); at >= 0) inputs_[at] = positions_.data();
  if (const int at = graph.find_input(kKeptRows); at >= 0) inputs_[at] = &last;
  set_row_counts(graph, {.all = count, .kept = wanted_rows}, symbols_);
  const Segment segment{&state, count};
  runner_->run({.symbols = symbols_, .inputs = inputs_, .segments = {&segment, 1}});
}

}  // namespace minnow::llm
