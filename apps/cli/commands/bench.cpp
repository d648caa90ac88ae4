#include <algorithm>

#include "base/json.h"
#include "cli/command.h"
#include "cli/format.h"
#include "engine/benchmark.h"

namespace minnow::cli {
namespace {

constexpr int64_t kMaxTokens = int64_t{1} << 30;

Json median_json(const std::vector<double>& rates) {
  return rates.empty() ? Json() : Json(engine::median(rates));
}

Json profile_json(const std::vector<StepTiming>& timings) {
  Json rows = Json::array();
  for (const StepTiming& timing : timings) {
    rows.push_back({{"op", timing.op}, {"calls", timing.calls}, {"seconds", timing.seconds}});
  }
  return rows;
}

void add_rate(Table& rows, const char* name, int64_t tokens, const std::vector<double>& rates) {
  if (rates.empty()) return;
  const auto [least, most] = std::ranges::minmax(rates);
  rows.push_back({fmt::format("{}, {} tokens", name, tokens),
                  fmt::format("{:.1f} tokens/s (median of {}, from {:.1f} to {:.1f})",
                              engine::median(rates), rates.size(), least, most)});
}

std::string profile_text(const char* heading, const std::vector<StepTiming>& timings) {
  if (timings.empty()) return {};
  double total = 0;
  for (const StepTiming& timing : timings) total += timing.seconds;
  Table rows = {{heading, "  Calls", "        ms", " Share"}};
  for (const StepTiming& timing : timings) {
    rows.push_back({timing.op, fmt::format("{:7}", timing.calls),
                    fmt::format("{:10.2f}", 1000 * timing.seconds),
                    fmt::format("{:5.1f}%", 100 * timing.seconds / total)});
  }
  return "\n" + format_table(rows);
}

class BenchCommand final : public Command {
 public:
  void declare(Options& options, SharedFlags& /*shared*/) override {
    declare_model(options, model_);
    options.number("-p,--prompt-tokens", options_.prompt_tokens, "Tokens to prefill (default: 512)",
                   0, kMaxTokens);
    options.number("-n,--decode-tokens", options_.decode_tokens,
                   "Tokens to decode after them (default: 128)", 0, kMaxTokens);
    options.number("--repeat", options_.repeat, "Rounds to take the median of (default: 5)", 1);
    options.flag("--profile", options_.profile, "Also show the time in each kind of op");
    options.number("--verify", options_.verify_rows,
                   "Also time a pass over N tokens, and any MTP head, in decode steps", 1, 64);
    options.number("--image-size", options_.image_side,
                   "Also time the encoding of an N x N picture", 1, 4096);
  }

  void run(const SharedFlags& shared, Console& console) override {
    const Stopwatch watch;
    const auto model = engine::load_model(shared.request(model_), console.monitor());
    load_seconds_ = watch.seconds();
    options_.head = options_.verify_rows > 0;
    const engine::BenchmarkResult result = engine::benchmark(model, options_, console.monitor());
    if (shared.json) return console.print_json(as_json(result, *model->backend()));
    console.print(as_text(result, *model->backend()));
  }

 private:
  [[nodiscard]] Json as_json(const engine::BenchmarkResult& result, const Backend& backend) const {
    Json object = {{"prefill_tok_s", median_json(result.prefill_rates)},
                   {"decode_tok_s", median_json(result.decode_rates)},
                   {"load_s", load_seconds_},
                   {"peak_rss_mb", peak_resident_mb()},
                   {"backend", backend.name()},
                   {"isa", backend.device()},
                   {"threads", backend.threads()}};
    if (result.verify_cost) object["verify_cost"] = *result.verify_cost;
    if (result.head_cost) object["head_cost"] = *result.head_cost;
    if (result.image_seconds) object["image_s"] = *result.image_seconds;
    if (options_.profile) {
      object["profile"] = {{"prefill", profile_json(result.prefill_profile)},
                           {"decode", profile_json(result.decode_profile)}};
    }
    return object;
  }

  [[nodiscard]] std::string as_text(const engine::BenchmarkResult& result,
                                    const Backend& backend) const {
    Table rows = {{"Back end", fmt::format("{} ({})", backend.name(), backend.device())},
                  {"Threads", std::to_string(backend.threads())},
                  {"Load", fmt::format("{:.2f} s", load_seconds_)}};
    add_rate(rows, "Prefill", options_.prompt_tokens, result.prefill_rates);
    add_rate(rows, "Decode", options_.decode_tokens, result.decode_rates);
    if (result.verify_cost) {
      rows.push_back({fmt::format("Verify, {} tokens", options_.verify_rows),
                      fmt::format("{:.2f} decode steps", *result.verify_cost)});
    }
    if (result.head_cost) {
      rows.push_back({"MTP head, a guess", fmt::format("{:.3f} decode steps", *result.head_cost)});
    }
    if (result.image_seconds) {
      rows.push_back({fmt::format("Picture, {0} x {0}", options_.image_side),
                      fmt::format("{:.3f} s", *result.image_seconds)});
    }
    rows.push_back({"Peak memory", fmt::format("{:.0f} MB", peak_resident_mb())});
    return format_table(rows) + profile_text("Prefill", result.prefill_profile) +
           profile_text("Decode", result.decode_profile);
  }

  std::string model_;
  engine::BenchmarkOptions options_;
  double load_seconds_ = 0;
};

}  // namespace

std::unique_ptr<Command> make_bench_command() { return std::make_unique<BenchCommand>(); }

}  // namespace minnow::cli
