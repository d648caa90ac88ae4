#include <fmt/format.h>

#include "base/json.h"
#include "cli/command.h"
#include "cli/format.h"
#include "engine/catalogue.h"

namespace minnow::cli {
namespace {

class SearchCommand final : public Command {
 public:
  void declare(Options& options, SharedFlags& /*shared*/) override {
    options.list("WORD", "", words_, "Show only the models that match each word");
    options.examples(
        "It searches a short built-in list, and uses no network. Any other model on the hub can "
        "be\n"
        "run by its name or its address.\n\n"
        "Examples:\n  minnow search\n  minnow search code");
  }

  void run(const SharedFlags& shared, Console& console) override {
    if (shared.json) return console.print_json({{"models", engine::offers_json(words_)}});
    const std::vector<engine::Offer> offers = engine::offers(words_);
    if (offers.empty()) {
      return console.note(
          "No listed model matches; `minnow search` shows them all, and `minnow show owner/name` "
          "describes any other.");
    }
    Table rows{{"MODEL", "DOWNLOAD", "GOOD FOR", "THIS MACHINE"}};
    for (const engine::Offer& offer : offers) {
      rows.push_back({std::string(offer.model->name), engine::rough_size(offer.model->bytes),
                      std::string(offer.model->good_for),
                      fmt::format("{}{}", offer.shortfall.empty() ? "fits" : offer.shortfall,
                                  offer.downloaded ? "; downloaded" : "")});
    }
    console.print(format_table(rows));
    console.note(
        "\n`minnow run MODEL` downloads and runs a chat model; its owner may be left out.");
  }

 private:
  std::vector<std::string> words_;
};

}  // namespace

std::unique_ptr<Command> make_search_command() { return std::make_unique<SearchCommand>(); }

}  // namespace minnow::cli
