#include "base/files.h"
#include "base/json.h"
#include "base/line_ends.h"
#include "base/utf8.h"
#include "cli/command.h"
#include "cli/format.h"
#include "engine/evaluation.h"

namespace minnow::cli {
namespace {

constexpr int64_t kMaxEvalBytes = int64_t{256} << 20;

Json as_json(const convert::Evaluation& result) {
  Json object = {{"perplexity", result.perplexity}, {"tokens", result.tokens}};
  if (result.against) {
    object["kl"] = result.against->kl;
    object["top1"] = result.against->top1;
    object["reference_perplexity"] = result.against->reference_perplexity;
  }
  return object;
}

std::string as_text(const convert::Evaluation& result) {
  Table rows = {{"Tokens", std::to_string(result.tokens)},
                {"Perplexity", fmt::format("{:.3f}", result.perplexity)}};
  if (const auto& against = result.against) {
    rows.push_back(
        {"Reference's perplexity", fmt::format("{:.3f}", against->reference_perplexity)});
    rows.push_back({"Mean KL from it", fmt::format("{:.5f} nats", against->kl)});
    rows.push_back({"Same top token", fmt::format("{:.1f}%", 100 * against->top1)});
  }
  return format_table(rows);
}

void refuse_rounding(const llm::Overrides& flags) {
  const bool low = flags.precision == "low";
  if (!low && flags.kv.value_or("f32") == "f32") return;
  throw UsageError(fmt::format("a checkpoint is scored in fp32, so {} needs a bundle",
                               low ? "--precision low" : "--kv " + *flags.kv));
}

class EvalCommand final : public Command {
 public:
  void declare(Options& options, SharedFlags& /*shared*/) override {
    declare_model(options, model_);
    options
        .text("--text", "FILE", text_file_, "The text to predict (required); - is standard input")
        .required();
    options.text("--encoding", "NAME", encoding_, "Of a text that is not UTF-8 and has no BOM");
    options.text("--against", "MODEL", reference_, "A reference, for KL and top-token agreement");
    options.flag("--exact-reference", exact_reference_,
                 "Run the reference at high precision; by default it is MODEL itself");
    options.number("--window", options_.window,
                   "The text is scored in separate runs of this many tokens (default: 512)", 2);
    options.number("--max-tokens", options_.max_tokens, "Score no more than this many", 1);
    options.examples("A checkpoint runs unquantised, at high precision.");
  }

  void run(const SharedFlags& shared, Console& console) override {
    const std::string text = with_line_feeds(
        text_file_ == "-" ? decode_text(console.read_input(kMaxEvalBytes), encoding_)
                          : read_text_file(text_file_, kMaxEvalBytes, encoding_));
    options_.monitor = console.monitor();
    if (exact_reference_ && !reference_) reference_ = model_;
    const engine::Evaluator evaluator(shared.request(model_), reference_, exact_reference_,
                                      console.monitor());
    if (evaluator.has_only_checkpoints()) refuse_rounding(shared.settings);
    const convert::Evaluation result = evaluator.score(text, options_);
    if (shared.json) return console.print_json(as_json(result));
    console.print(as_text(result));
  }

 private:
  std::string model_;
  std::string text_file_;
  std::string encoding_;
  std::optional<std::string> reference_;
  bool exact_reference_ = false;
  convert::EvalOptions options_;
};

}  // namespace

std::unique_ptr<Command> make_eval_command() { return std::make_unique<EvalCommand>(); }

}  // namespace minnow::cli
