#include <fmt/format.h>

#include "base/utf8.h"
#include "cli/command.h"

namespace minnow::cli {
namespace {

constexpr int64_t kMaxTextBytes = int64_t{256} << 20;

class TokenizeCommand final : public Command {
 public:
  void declare(Options& options, SharedFlags& /*shared*/) override {
    declare_model(options, model_);
    options.text("TEXT", "", text_, "By default standard input, with its line ends as they are");
    options.text("--encoding", "NAME", encoding_, "Of a text that is not UTF-8 and has no BOM");
    options.examples("No BOS is added, and control tokens are recognised.");
  }

  void run(const SharedFlags& shared, Console& console) override {
    const text::Tokenizer tokenizer =
        engine::load_tokenizer(shared.request(model_), console.monitor());
    std::string text = text_ ? *text_ : console.read_input(kMaxTextBytes);
    // A NUL has a token too, so here it is no sign of a binary file.
    if (!encoding_.empty() || has_byte_order_mark(text) || !is_valid_utf8(text)) {
      text = decode_text(std::move(text), encoding_);
    }
    const auto ids = tokenizer.encode(text);
    console.print(shared.json ? fmt::format("{{\"ids\":[{}]}}\n", fmt::join(ids, ","))
                              : fmt::format("{}\n", fmt::join(ids, " ")));
  }

 private:
  std::string model_;
  std::optional<std::string> text_;
  std::string encoding_;
};

}  // namespace

std::unique_ptr<Command> make_tokenize_command() { return std::make_unique<TokenizeCommand>(); }

}  // namespace minnow::cli
