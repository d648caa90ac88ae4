#pragma once

#include <memory>
#include <optional>
#include <span>
#include <vector>

#include "base/files.h"
#include "convert/calibration.h"
#include "convert/convert.h"
#include "convert/quantiser.h"

// Chooses the numbers of a language model's matrices, whichever file they then go to. A caller
// begins a part, and asks for each of its matrices in the order in which its graph uses them:
//
//   quantiser.begin_decoder();
//   for (const Projection* each : projections_of(decoder)) store(quantiser.encode(*each->weight));
//
// The order matters because each matrix is calibrated on what the earlier ones, as quantised, will
// really give it.

namespace minnow::convert {

class ModelQuantiser {
 public:
  /// Reads the calibration text. `checkpoint` and `options` must outlive it.
  ModelQuantiser(const load::Checkpoint& checkpoint, const text::Tokenizer& tokenizer,
                 const text::StoredChat& chat, const Options& options);

  [[nodiscard]] ThreadPool& pool() { return pool_; }
  [[nodiscard]] const std::shared_ptr<Backend>& backend() const { return backend_; }
  [[nodiscard]] int64_t calibration_tokens() const;
  /// Of an output matrix that is also the embeddings.
  [[nodiscard]] int tied_bits() const;

  // The parts come in this order. The decoder's matrices and the later parts may be skipped.
  void begin_decoder();
  void begin_head(const Projection& output);
  void begin_tower();

  /// `weight` itself where the options ask for 16 bits, and for a calibrated router of experts.
  [[nodiscard]] Matrix encode(const Matrix& weight);

 private:
  const load::Checkpoint& checkpoint_;
  const Options& options_;
  ThreadPool pool_;
  std::shared_ptr<Backend> backend_;
  Samples samples_;

  int bits_;                      // Of the current part.
  std::optional<StagedRun> run_;  // Of that part, if it is calibrated.
  ValueId measured_ = kNoValue;   // The value of `run_` that `statistics_` describes.
  InputStatistics statistics_;
};

/// Appends a table of embeddings to `file` as bfloat16.
void append_as_bfloat16(const Matrix& table, AtomicFile& file, const CancelToken* cancel);

}  // namespace minnow::convert
