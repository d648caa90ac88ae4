// Lets the Python tests compare Tokenizer with other implementations.
//
//   tokenizer_driver encode FILE MODEL_TYPE    Reads texts, each as its byte count, a space and its
//                                              bytes. Prints the prefix, stop and control ids; then
//                                              for each text its ids, its ids as a message, and the
//                                              decoded bytes.
//   tokenizer_driver write JSON MTOK STOP_ID   Converts a tokenizer.json.

#include <fmt/format.h>

#include <cstdio>
#include <string>
#include <vector>

#include "base/files.h"
#include "text/output/stream_decoder.h"
#include "text/tokenizer/mtok_writer.h"

namespace minnow::text {
namespace {

void print_ids(std::span<const TokenId> ids) { fmt::print("{}\n", fmt::join(ids, " ")); }

void encode_input(const Tokenizer& tokenizer) {
  std::vector<TokenId> control;
  for (TokenId id = 0; id < tokenizer.size(); ++id) {
    if (tokenizer.is_control(id)) control.push_back(id);
  }
  print_ids(tokenizer.prefix_ids());
  print_ids(tokenizer.stop_ids());
  print_ids(control);

  const std::string input = read_file("/dev/stdin");
  for (size_t at = 0; at < input.size();) {
    const size_t start = input.find(' ', at) + 1;
    const std::string text = input.substr(start, std::stoul(input.substr(at, start - at)));
    at = start + text.size();
    const std::vector<TokenId> ids = tokenizer.encode(text);
    print_ids(ids);
    print_ids(tokenizer.encode(MarkedText{.text = text, .literal = {{0, text.size()}}}));
    const std::string decoded = decode(tokenizer, ids, {.show_control = true});
    const std::vector<unsigned char> bytes(decoded.begin(), decoded.end());
    print_ids(std::vector<TokenId>(bytes.begin(), bytes.end()));
  }
}

}  // namespace
}  // namespace minnow::text

int main(int argc, char** argv) {
  using namespace minnow::text;
  const std::vector<std::string> args(argv + 1, argv + argc);
  try {
    if (args.at(0) == "write") {
      write_mtok(args.at(1), {.stop_ids = {std::stoi(args.at(3))}}, args.at(2));
    } else {
      encode_input(Tokenizer::load(args.at(1), {.model_type = args.at(2)}));
    }
  } catch (const minnow::Error& error) {
    fmt::print(stderr, "{}\n", error.what());
    return 1;
  }
  return 0;
}
