#include "load/encoder/yes_no.h"

#include <algorithm>
#include <string_view>
#include <utility>
#include <vector>

#include "base/error.h"
#include "graph/builder.h"
#include "llm/decoder.h"

namespace minnow::load {
namespace {

constexpr std::string_view kQuestionOpening =
    "<|im_start|>system\nJudge whether the Document meets the requirements based on the Query and "
    "the Instruct provided. Note that the answer can only be \"yes\" or \"no\".<|im_end|>\n"
    "<|im_start|>user\n";
constexpr std::string_view kQuestionClosing =
    "<|im_end|>\n<|im_start|>assistant\n<think>\n\n</think>\n\n";
constexpr const char* kUsualInstruction =
    "Given a web search query, retrieve relevant passages that answer the query";

// A decoder's inputs keep their names in an encoder's body.
static_assert(std::string_view(llm::kEmbeddingsInput) == embed::kEmbeddingsInput &&
              std::string_view(llm::kPositionsInput) == embed::kPositionsInput);

Projection difference_of_rows(const Projection& output, text::TokenId yes, text::TokenId no) {
  const Matrix& matrix = *output.weight;
  std::vector<float> row(matrix.columns);
  std::vector<float> other(matrix.columns);
  matrix.fetch_row(yes, row);
  matrix.fetch_row(no, other);
  for (size_t i = 0; i < row.size(); ++i) row[i] -= other[i];
  Projection difference{
      std::make_shared<Matrix>(Matrix::from_floats("yes - no", 1, matrix.columns, std::move(row)))};
  if (!output.bias.empty()) difference.bias = {output.bias[yes] - output.bias[no]};
  return difference;
}

}  // namespace

bool knows_yes_no_prompt(const text::Tokenizer& tokenizer) {
  return std::ranges::all_of(
      std::array{"<|im_start|>", "<|im_end|>", "<think>", "</think>"},
      [&](std::string_view tag) { return tokenizer.encode(tag).size() == 1; });
}

std::array<text::TokenId, 2> yes_and_no(const text::Tokenizer& tokenizer) {
  const std::vector<text::TokenId> yes = tokenizer.encode("yes");
  const std::vector<text::TokenId> no = tokenizer.encode("no");
  if (yes.empty() || no.empty() || yes[0] == no[0]) {
    throw Error(ErrorCode::kUnsupported, "the tokenizer has no tokens that tell yes from no");
  }
  return {yes[0], no[0]};
}

void judge_by_yes_or_no(embed::EncoderParts& parts, Graph decoder,
                        std::optional<UnaryFn> activation) {
  const auto [yes, no] = yes_and_no(parts.tokenizer);
  const ValueId logits = decoder.outputs[decoder.find_output(llm::kLogitsOutput)].value;
  const Node last = decoder.producer(decoder.underlying(logits));
  const auto* linear = last.as<op::Linear>();
  if (linear == nullptr || linear->parts[0].weight->rows <= std::max(yes, no) ||
      decoder.inputs.size() != 2 || llm::describe(decoder).position_axes != 1) {
    throw Error(ErrorCode::kUnsupported, "the graph is not that of a Qwen3 reranker");
  }
  GraphBuilder head;
  const ValueId pooled = head.input("pooled", DType::kF32, {1, linear->parts[0].weight->columns});
  const ValueId gap = head.linear(pooled, difference_of_rows(linear->parts[0], yes, no));
  head.output("result", activation ? head.unary(*activation, gap) : gap);
  parts.head = head.finish();
  decoder.outputs = {{embed::kStatesOutput, last.inputs[0]}};
  decoder.prune();
  parts.body = std::move(decoder);
  parts.pooling = embed::Pooling::kLast;

  embed::TextForm& form = parts.form;
  form.frame = {{.ids = parts.tokenizer.encode(kQuestionOpening)},
                {.kind = embed::FramePiece::Kind::kFirstText},
                {.ids = parts.tokenizer.encode(kQuestionClosing)}};
  form.labels = {{"<Instruct>: ", "\n<Query>: ", "\n<Document>: "}};
  if (form.default_prompt.empty()) form.default_prompt = kUsualInstruction;
}

}  // namespace minnow::load
