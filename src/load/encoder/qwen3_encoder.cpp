// A Qwen3 checkpoint as an encoder: the chat model's decoder, less its output matrix.

#include <algorithm>
#include <utility>

#include "llm/decoder.h"
#include "load/checkpoint/checkpoint.h"
#include "load/checkpoint/decoder_graph.h"
#include "load/encoder/loaders.h"
#include "load/encoder/post_processor.h"
#include "load/encoder/yes_no.h"

namespace minnow::load {
namespace {

void require_yes_no_model(const Pipeline& pipeline, const text::Tokenizer& tokenizer) {
  if (generates_text(pipeline.config) && knows_yes_no_prompt(tokenizer) &&
      (pipeline.verdicts.empty() || std::ranges::equal(pipeline.verdicts, yes_and_no(tokenizer)))) {
    return;
  }
  throw Error(ErrorCode::kUnsupported,
              "{}: a Qwen3 reranks only as Qwen3-Reranker does, by answering yes or no",
              pipeline.folder.string());
}

}  // namespace

embed::EncoderParts read_qwen3_encoder(const Pipeline& pipeline, const Monitor& monitor) {
  const Config& config = pipeline.config;
  if (!config.flag("is_causal", true)) throw config.unsupported("is_causal");
  if (config.flag("use_bidirectional_attention", false)) {
    throw config.unsupported("use_bidirectional_attention");
  }
  const Family qwen3{.model_type = "qwen3", .describe = describe_qwen3};
  Checkpoint checkpoint(Component(pipeline.folder, config), &qwen3);
  const int64_t positions = trained_length(config).value_or(kUsualRotaryLength);
  embed::EncoderParts parts{.model_type = "qwen3",
                            .tokenizer = checkpoint.load_tokenizer(),
                            .form = form_within(pipeline, positions),
                            .positions = positions,
                            .embeddings = checkpoint.embeddings()};
  if (pipeline.pooling) {
    checkpoint.tied = true;  // It may have been saved with no output matrix, and needs none.
    parts.body = build_decoder(checkpoint.spec(), checkpoint, Host::kMinnow);
    const ValueId states = parts.body.outputs[parts.body.find_output(llm::kHiddenOutput)].value;
    parts.body.outputs = {{embed::kStatesOutput, states}};
    parts.body.prune();
    parts.pooling = *pipeline.pooling;
    parts.form.frame =
        read_frame(checkpoint.tokenizer_file(), pipeline.task, checkpoint.vocabulary);
    GraphBuilder head;
    const ValueId pooled = head.input("pooled", DType::kF32, {1, checkpoint.width});
    parts.head = finish_head(head, pooled, pipeline);
  } else {
    require_yes_no_model(pipeline, parts.tokenizer);
    judge_by_yes_or_no(parts, build_decoder(checkpoint.spec(), checkpoint, Host::kMinnow),
                       pipeline.activation);
  }
  checkpoint.warn_of_unused([](std::string_view name) { return name.starts_with("lm_head."); },
                            monitor);
  return parts;
}

}  // namespace minnow::load
