// `minnow embed` and `minnow rerank`.

#include <fmt/format.h>

#include <algorithm>

#include "base/files.h"
#include "base/json.h"
#include "base/line_ends.h"
#include "base/utf8.h"
#include "cli/command.h"
#include "engine/encoders.h"

namespace minnow::cli {
namespace {

constexpr int64_t kMaxLinesBytes = int64_t{256} << 20;

/// The texts of either command, and how they are to be read.
class TextArguments {
 public:
  embed::TextOptions options;

  void declare(Options& declared, const char* name) {
    declared.list(name, "", given_, "By default each line of standard input, or of --file");
    declared.text("--file", "FILE", file_, "Take a text from each line; - is standard input");
    declared.text("--encoding", "NAME", encoding_, "Of lines that are not UTF-8 and have no BOM");
    declared.text("--prompt-name", "NAME", options.prompt_name,
                  "One of the model's own prompts, such as query; `minnow show` lists them");
    declared.text("--prompt", "TEXT", options.prompt, "A prompt or an instruction of your own");
    declared.flag("--truncate", options.truncate,
                  "Cut a text that is too long, rather than refuse it");
  }

  /// An empty line is a text too, so that results line up with lines.
  [[nodiscard]] std::vector<std::string> read(Console& console) const {
    if (options.prompt && options.prompt_name)
      throw UsageError("--prompt cannot go with --prompt-name");
    if (!given_.empty() && file_) throw UsageError("give texts or --file, not both");
    if (!given_.empty()) return given_;
    if (!file_ && Console::input_is_terminal()) throw UsageError("give texts, or --file");
    const std::string file = file_.value_or("-");
    const std::string all =
        with_line_feeds(file == "-" ? decode_text(console.read_input(kMaxLinesBytes), encoding_)
                                    : read_text_file(file, kMaxLinesBytes, encoding_));
    if (all.empty()) throw Error(ErrorCode::kInvalidArgument, "the input has no lines");
    std::vector<std::string> lines;
    for (size_t begin = 0; begin < all.size();) {
      const size_t end = std::min(all.find('\n', begin), all.size());
      lines.push_back(all.substr(begin, end - begin));
      begin = end + 1;
    }
    return lines;
  }

 private:
  std::vector<std::string> given_;
  std::optional<std::string> file_;
  std::string encoding_;
};

class EmbedCommand final : public Command {
 public:
  void declare(Options& options, SharedFlags& /*shared*/) override {
    declare_model(options, model_);
    texts_.declare(options, "TEXT");
    options.number("--dimensions", request_.dimensions,
                   "Keep this many numbers of each vector, at unit length", 1);
    options.flag("--normalize", request_.normalize, "Scale to unit length, if the model does not");
    options.examples("Prints a line of numbers for each text.");
  }

  void run(const SharedFlags& shared, Console& console) override {
    for (std::string& text : texts_.read(console)) request_.inputs.emplace_back(std::move(text));
    request_.options = texts_.options;
    const embed::Embeddings result =
        engine::load_encoder(shared.request(model_), embed::Task::kEmbed, console.monitor())
            ->embed(request_, console.monitor());
    if (shared.json) console.print(R"({"embeddings":[)");
    for (size_t i = 0; i < result.count(); ++i) {
      console.print(shared.json ? (i > 0 ? "," : "") + engine::vector_json(result[i])
                                : fmt::format("{}\n", fmt::join(result[i], " ")));
    }
    if (!shared.json) return;
    console.print(
        fmt::format("],\"dimensions\":{},\"tokens\":{}}}\n", result.dimensions, result.tokens));
  }

 private:
  std::string model_;
  TextArguments texts_;
  embed::EmbedRequest request_;
};

class RerankCommand final : public Command {
 public:
  void declare(Options& options, SharedFlags& /*shared*/) override {
    declare_model(options, model_);
    options.text("QUERY", "", request_.query, "What the documents should answer").required();
    texts_.declare(options, "DOCUMENT");
    options.number("--top-n", request_.top_n, "Print only this many", 1);
    options.examples("Prints the score, the index and the text of each document, best first.");
  }

  void run(const SharedFlags& shared, Console& console) override {
    request_.documents = texts_.read(console);
    request_.options = texts_.options;
    const embed::Ranking ranking =
        engine::load_encoder(shared.request(model_), embed::Task::kRerank, console.monitor())
            ->rerank(request_, console.monitor());
    if (shared.json) {
      return console.print_json(
          {{"results", engine::results_json(ranking)}, {"tokens", ranking.tokens}});
    }
    for (const embed::Ranking::Place& place : ranking.places) {
      std::string line = with_line_feeds(request_.documents[place.index]);
      std::ranges::replace(line, '\n', ' ');
      console.print(fmt::format("{:.6g}\t{}\t{}\n", place.score, place.index, line));
    }
  }

 private:
  std::string model_;
  TextArguments texts_;
  embed::RerankRequest request_;
};

}  // namespace

std::unique_ptr<Command> make_embed_command() { return std::make_unique<EmbedCommand>(); }
std::unique_ptr<Command> make_rerank_command() { return std::make_unique<RerankCommand>(); }

}  // namespace minnow::cli
