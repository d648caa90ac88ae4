#include "base/json.h"
#include "cli/command.h"
#include "cli/format.h"
#include "engine/conversion.h"

namespace minnow::cli {
namespace {

class ConvertCommand final : public Command {
 public:
  void declare(Options& options, SharedFlags& /*shared*/) override {
    options.text("SOURCE", "", source_, "A checkpoint's folder, or owner/name[@revision]")
        .required();
    options.text("-o,--out", "DIR", out_, "The folder to write the bundle to (required)")
        .required();
    options.flag("--force", options_.force, "Replace another model's bundle in that folder");
    options.number("--bits,--quant_bit", options_.bits,
                   "Bits for each weight: 2 to 8, or 16 (default: 4)", 2, 16);
    options.number("--block,--quant_block", block_,
                   "Weights that share a scale; 0 is a whole row (default: 64)");
    options.choice("--scales", "fp32|fp16", "fp16 is smaller, but MNN reads it only from 3.6",
                   [this](const std::string& word) { scales_ = word; });
    options.flag("--fast", options_.fast, "Skip calibration, at some cost in quality");
    options.text("--calibration", "FILE", options_.calibration,
                 "Text to calibrate on, in place of the built-in one");
    options.text("--encoding", "NAME", options_.encoding,
                 "Of a text that is not UTF-8 and has no BOM");
    options.flag("--mtp", head_, "Also write the multi-token-prediction head");
    options.flag("--mtp-only", only_head_, "Write only that head");
    options.text("--mtp-vocab", "FILE", options_.head_vocabulary,
                 "The tokens that the head may draft: a JSON list of ids, or a text");
  }

  void run(const SharedFlags& shared, Console& console) override {
    if (head_) options_.head = convert::Head::kInclude;
    if (only_head_) options_.head = convert::Head::kOnly;
    if (options_.bits == convert::kHalfBits && (block_ || scales_)) {
      throw UsageError(fmt::format("--bits 16 has no use for {}", block_ ? "--block" : "--scales"));
    }
    options_.block = block_.value_or(options_.block);
    options_.half_scales = scales_ == "fp16";
    if (out_.empty()) throw UsageError("--out needs a folder's name");
    check_usage([this] { options_.validate(); });

    const auto [report, seconds] =
        engine::convert_model(shared.request(source_), out_, options_, console.monitor());
    if (report.left_out_head) console.note("The MTP head (mtp.*) was left out; --mtp converts it.");
    if (shared.json) {
      Json object{{"path", out_},
                  {"model_type", report.family},
                  {"weights", report.weights},
                  {"bytes", report.bytes},
                  {"calibration_tokens", report.calibration_tokens},
                  {"convert_s", seconds},
                  {"peak_rss_mb", peak_resident_mb()}};
      for (const auto& [file, error] : report.errors) object["errors"][file] = error;
      return console.print_json(object);
    }
    for (const auto& [file, error] : report.errors) {
      console.print(fmt::format("{}: relative error {:.2g} against its source\n", file, error));
    }
    console.print(fmt::format("Wrote {}: {}, {:.1f} million weights, {}, in {}.\n", out_,
                              report.family, static_cast<double>(report.weights) / 1e6,
                              format_bytes(report.bytes), format_duration(seconds)));
  }

 private:
  std::string source_;
  std::string out_;
  std::optional<int64_t> block_;
  std::optional<std::string> scales_;
  bool head_ = false;
  bool only_head_ = false;
  convert::Options options_;
};

}  // namespace

std::unique_ptr<Command> make_convert_command() { return std::make_unique<ConvertCommand>(); }

}  // namespace minnow::cli
