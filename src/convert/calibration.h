#pragma once

#include <filesystem>
#include <memory>
#include <vector>

#include "convert/staged_run.h"
#include "load/checkpoint/checkpoint.h"
#include "text/tokenizer/tokenizer.h"

// Sample texts, and passes of a model over them that show what each matrix is given.

namespace minnow::convert {

using Samples = std::vector<std::vector<text::TokenId>>;

/// Prose, code, other languages, and chats in the model's own template.
[[nodiscard]] Samples built_in_samples(const text::Tokenizer& tokenizer,
                                       const text::StoredChat& chat);

/// Up to 16 runs of 512 tokens, spread evenly over a text file of up to 16 MiB.
[[nodiscard]] Samples samples_from_file(const std::filesystem::path& file,
                                        std::string_view encoding,
                                        const text::Tokenizer& tokenizer);

/// The run over all but the last token of each sample, which is left for the head to pair with.
[[nodiscard]] StagedRun start_decoder_run(const load::Checkpoint& checkpoint,
                                          const Samples& samples, std::shared_ptr<Backend> backend,
                                          const CancelToken* cancel);

/// The run of the head over the `decoder` run's hidden states, each with the token after it.
[[nodiscard]] StagedRun start_head_run(const load::Checkpoint& checkpoint, const Projection& output,
                                       const Samples& samples, StagedRun& decoder,
                                       std::shared_ptr<Backend> backend, const CancelToken* cancel);

}  // namespace minnow::convert
