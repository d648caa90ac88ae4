#pragma once

#include <filesystem>
#include <string>
#include <string_view>

#include "base/monitor.h"
#include "embed/encoder_parts.h"
#include "formats/mnn/model_file.h"
#include "load/checkpoint/tensor_source.h"
#include "load/encoder/pipeline.h"
#include "load/mnn_bundle/bundle.h"

// The kinds of files that read_encoder() chooses between. It sets the parts' `folder` and `files`.

namespace minnow::load {

/// The length of a model with rotary positions that states none.
constexpr int64_t kUsualRotaryLength = 32768;

/// Whether `model_type` is BERT, or one of the RoBERTas that share its layers.
[[nodiscard]] bool is_bert_like(std::string_view model_type);

/// The body of one, from settings in the words of a config.json.
[[nodiscard]] Graph build_bert(const Config& config, const TensorSource& tensors);

/// A checkpoint of such a type.
[[nodiscard]] embed::EncoderParts read_bert(const Pipeline& pipeline, const Monitor& monitor);

/// A Qwen3 checkpoint.
[[nodiscard]] embed::EncoderParts read_qwen3_encoder(const Pipeline& pipeline,
                                                     const Monitor& monitor);

/// A bundle whose graph gives kMnnSentenceEmbeddings.
[[nodiscard]] embed::EncoderParts read_embedding_bundle(const Bundle& bundle,
                                                        const mnn::ModelFile& file);

}  // namespace minnow::load
