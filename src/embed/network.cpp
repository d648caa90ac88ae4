#include "embed/network.h"

#include <algorithm>
#include <array>
#include <string>
#include <utility>

#include "base/finite.h"
#include "base/memory_claims.h"
#include "compile/rows.h"
#include "compile/select_rows.h"
#include "runtime/device_backend.h"

namespace minnow::embed {
namespace {

constexpr const char* kPooledRows = "pooled_rows";

// In a body that caches keys, each text of a pass holds at least a page, however short it is.
constexpr int64_t kMostCachedTexts = 16;
constexpr int64_t kRowsOfPage = 64;

bool only_attention_mixes_rows(const Graph& body, const Dim& rows) {
  return std::ranges::all_of(body.nodes, [&](const Node& node) {
    if (node.as<op::Attention>() == nullptr) {
      return is_stateful(*node.op) || treats_rows_independently(body, node, rows);
    }
    const auto has_row_for_each_token = [&](ValueId x) { return body.values[x].shape[0] == rows; };
    return node.inputs.size() == 3 && std::ranges::all_of(node.inputs, has_row_for_each_token);
  });
}

int64_t matrix_bytes(const Graph& graph) {
  int64_t bytes = 0;
  for (const Node& node : graph.nodes) {
    const auto* linear = node.as<op::Linear>();
    if (linear == nullptr) continue;
    for (const Projection& part : linear->parts) bytes += part.weight->stored_bytes();
  }
  return bytes;
}

/// Waits for its turn, and has it while it lives.
class Ticket {
 public:
  Ticket(std::atomic<uint32_t>& next, std::atomic<uint32_t>& serving) : serving_(serving) {
    const uint32_t own = next++;
    for (uint32_t seen = serving; seen != own; seen = serving) serving.wait(seen);
  }
  ~Ticket() {
    ++serving_;
    serving_.notify_all();
  }
  Ticket(const Ticket&) = delete;
  Ticket& operator=(const Ticket&) = delete;

 private:
  std::atomic<uint32_t>& serving_;
};

}  // namespace

/// One call of run().
struct Network::Job {
  /// The tokens [begin, end) of a text.
  struct Part {
    const Sequence* text;
    int64_t begin;
    int64_t end;
  };

  std::span<const Sequence> waiting;  // The first has had `taken` of its tokens put in passes.
  Pooler pooler;
  int64_t taken = 0;
  std::vector<std::unique_ptr<State>> states;  // One for each part. A text goes on in the first.
  std::vector<float> results;

  // Of the present pass.
  std::vector<Part> parts;
  std::vector<Segment> segments;
  std::vector<float> embeddings;
  std::vector<int32_t> positions;
  std::vector<int32_t> types;
  std::vector<int32_t> picked_rows;
};

Network::Network(EncoderParts& parts, Backend& backend, const NetworkOptions& options)
    : files_(parts.files),
      embeddings_(parts.embeddings),
      pooling_(parts.pooling),
      pass_rows_(options.pass_rows) {
  Graph body = std::exchange(parts.body, {});
  const Dim rows = row_symbol(body);
  const bool separable = pooling_ != Pooling::kInGraph && only_attention_mixes_rows(body, rows);
  // A GPU's sums depend on the number of rows, and its attention without a cache knows no segments.
  joins_texts_ = separable && backend.name() == "cpu";
  carries_texts_ = separable && std::ranges::none_of(body.nodes, [](const Node& node) {
                     return node.as<op::Attention>() != nullptr && !is_stateful(*node.op);
                   });
  state_bytes_per_row_ = state_size(body, options.load.cache_type).per_row;
  if (joins_texts_) most_texts_ = state_bytes_per_row_ > 0 ? kMostCachedTexts : pass_rows_;
  const Graph& last = parts.head ? *parts.head : body;
  result_size_ = last.values[last.outputs[0].value].elements().substitute(0, Dim(1)).constant();
  if (picks_one_row()) select_rows(body, std::array{std::string(kStatesOutput)}, rows, kPooledRows);

  const CompileOptions compiling{.fuse = options.fuse, .targets = backend.targets()};
  Program program = compile(std::move(body), compiling);
  const std::vector<int64_t> full_pass(program.graph.symbols.size(), pass_rows_);
  // With no folder for the packed copy, it stays in memory beside the matrices.
  const bool holds_both = !options.load.stream_weights && options.load.cache_dir.empty();
  const int64_t stored = matrix_bytes(program.graph);
  const auto* device = DeviceBackend::of(backend);
  const int64_t packed = device != nullptr ? device->weigh(program).dense : stored;
  bytes_ = packed + (holds_both ? stored : 0) + program.arena_bytes(full_pass);
  body_ = backend.load(std::move(program), options.load);
  body_runner_ = body_->new_runner();
  if (!parts.head) return;
  // A head is small, and its rounding would reach the result undiluted.
  head_ = backend.load(compile(std::move(*parts.head), compiling), {.precision = Precision::kHigh});
  head_runner_ = head_->new_runner();
}

std::vector<float> Network::run(std::span<const Sequence> texts, const Monitor& monitor) const {
  Progress progress{.task = "Encoding"};
  int64_t longest = 0;
  for (const Sequence& text : texts) {
    progress.total += std::ssize(text.ids);
    longest = std::max<int64_t>(longest, std::ssize(text.ids));
  }
  if (state_bytes_per_row_ > 0) {
    const int64_t at_once = std::min<int64_t>(std::ssize(texts), most_texts_);
    const int64_t rows = longest + at_once * kRowsOfPage + (at_once > 1 ? pass_rows_ : 0);
    require_memory(rows * state_bytes_per_row_, "the texts' keys and values");
  }
  Job job{texts, Pooler(pooling_)};
  job.results.reserve(texts.size() * result_size_);
  while (!job.waiting.empty()) {
    plan_pass(job);
    {
      const Ticket turn(next_ticket_, serving_);
      files_->use([&] {
        run_pass(job, monitor.cancel);
        pool(job);
      });
    }
    progress.done += std::ssize(job.positions);
    monitor.report(progress);
  }
  return std::move(job.results);
}

void Network::plan_pass(Job& job) const {
  if (job.taken > 0) std::swap(job.states[0], job.states[job.parts.size() - 1]);
  job.parts.clear();
  job.segments.clear();
  job.positions.clear();
  job.types.clear();
  job.picked_rows.clear();
  while (!job.waiting.empty() && std::ssize(job.parts) < most_texts_) {
    const Sequence& text = job.waiting.front();
    const int64_t length = std::ssize(text.ids);
    const int64_t first_row = std::ssize(job.positions);
    const int64_t room = pass_rows_ - first_row;
    if (first_row > 0 && room < (carries_texts_ ? 1 : length)) break;
    const int64_t begin = job.taken;
    const int64_t end = carries_texts_ ? std::min(length, begin + room) : length;

    if (job.states.size() == job.parts.size()) job.states.push_back(body_->new_state());
    State& state = *job.states[job.parts.size()];
    if (begin == 0) state.rewind(0);
    job.segments.push_back({.state = &state, .rows = end - begin});
    job.parts.push_back({&text, begin, end});
    const int64_t picked = pooling_ == Pooling::kLast ? length - 1 : text.first_pooled;
    for (int64_t token = begin; token < end; ++token) {
      if (token == picked) job.picked_rows.push_back(static_cast<int32_t>(job.positions.size()));
      job.positions.push_back(static_cast<int32_t>(token));
      job.types.push_back(text.types[token]);
    }
    job.taken = end < length ? end : 0;
    if (end == length) job.waiting = job.waiting.subspan(1);
  }
}

void Network::run_pass(Job& job, const CancelToken* cancel) const {
  const int64_t width = embeddings_->columns;
  job.embeddings.resize(job.positions.size() * width);
  std::span<float> unfilled(job.embeddings);
  for (const Job::Part& part : job.parts) {
    for (int64_t token = part.begin; token < part.end; ++token) {
      embeddings_->read_row(part.text->ids[token], unfilled.first(width));
      unfilled = unfilled.subspan(width);
    }
  }
  const Graph& graph = body_->program().graph;
  std::vector<const void*> inputs(graph.inputs.size());
  const auto give = [&](const char* name, const void* data) {
    if (const int input = graph.find_input(name); input >= 0) inputs[input] = data;
  };
  give(kEmbeddingsInput, job.embeddings.data());
  give(kPositionsInput, job.positions.data());
  give(kTokenTypesInput, job.types.data());
  give(kPooledRows, job.picked_rows.data());
  std::vector<int64_t> symbols{std::ssize(job.positions)};
  if (picks_one_row()) {
    symbols.resize(graph.symbols.size());
    symbols.back() = std::ssize(job.picked_rows);
  }
  body_runner_->run(
      {.symbols = symbols, .inputs = inputs, .segments = job.segments, .cancel = cancel});
}

void Network::pool(Job& job) const {
  std::span<const float> states = body_runner_->floats(0);
  if (pooling_ == Pooling::kInGraph) {
    job.pooler.add(states, 0);
    return finish_text(job);
  }
  const size_t rows = picks_one_row() ? job.picked_rows.size() : job.positions.size();
  const size_t width = rows > 0 ? states.size() / rows : 0;
  auto picked = job.picked_rows.begin();
  int32_t row = 0;
  for (const Job::Part& part : job.parts) {
    for (int64_t token = part.begin; token < part.end; ++token, ++row) {
      if (picks_one_row()) {
        if (picked == job.picked_rows.end() || *picked != row) continue;
        ++picked;
      }
      if (token >= part.text->first_pooled) job.pooler.add(states.first(width), token);
      states = states.subspan(width);
    }
    if (part.end == std::ssize(part.text->ids)) finish_text(job);
  }
}

void Network::finish_text(Job& job) const {
  const std::vector<float> pooled = job.pooler.finish();
  std::span<const float> result = pooled;
  if (head_) {
    // A head that was cut from a body still lists that one's symbol, though no shape uses it.
    const std::vector<int64_t> symbols(head_->program().graph.symbols.size(), 1);
    const std::array<const void*, 1> inputs{pooled.data()};
    head_runner_->run({.symbols = symbols, .inputs = inputs});
    result = head_runner_->floats(0);
  }
  if (!all_finite(pooled) || !all_finite(result)) {
    throw Error(ErrorCode::kNumeric, "the result at index {} is not finite",
                std::ssize(job.results) / result_size_);
  }
  job.results.insert(job.results.end(), result.begin(), result.end());
}

}  // namespace minnow::embed
