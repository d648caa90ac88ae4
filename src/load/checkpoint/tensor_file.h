#pragma once

#include <cstdint>
#include <filesystem>
#include <map>
#include <memory>
#include <set>
#include <string>
#include <vector>

#include "base/files.h"
#include "base/function_ref.h"
#include "base/json_fwd.h"
#include "load/checkpoint/tensor_source.h"
#include "text/tokenizer/tokenizer.h"

// A model's tensors by name, quantised or not, in one file that is mapped and never copied:
//
//   the tensors' bytes | an index in JSON | the index's size and hash, and the format's version
//
// The index comes last so that each tensor can be written as soon as it is quantised. It has a list
// for each tensor. A 4-bit matrix of 64 x 128, with its levels at byte 0 and its scales after them,
// has its name, rows, columns and Storage, the offset and size of its data, and then its bits, its
// block and the offset and size of its scales:
//
//   ["model.layers.0.mlp.up_proj.weight", 64, 128, 4, 0, 4096, 4, 64, 4096, 1024]

namespace minnow::load {

/// What quantising a model found out, besides its tensors.
struct TensorNotes {
  std::string embeddings;                  // The table's name.
  std::vector<text::TokenId> head_tokens;  // Those of the MTP head; empty if there is none.
  std::string tower_fault;                 // Why a tower was left out, if one was.
};

/// Threads may share one. Embeddings are tied unless it has an "lm_head.weight".
class TensorFile final : public TensorSource {
 public:
  /// Reads only the index. Throws kBadModel if the file is damaged, or of another version.
  explicit TensorFile(const std::filesystem::path& path);

  [[nodiscard]] const TensorNotes& notes() const { return notes_; }

  [[nodiscard]] Projection projection(const std::string& name,
                                      const std::vector<int64_t>& shape) const override;
  [[nodiscard]] std::vector<float> floats(const std::string& name,
                                          const std::vector<int64_t>& shape) const override;
  [[nodiscard]] std::shared_ptr<const Matrix> embeddings() const override;
  [[nodiscard]] Projection output_projection() const override;

 private:
  [[nodiscard]] const std::shared_ptr<const Matrix>& get(const std::string& name) const;
  [[nodiscard]] const std::shared_ptr<const Matrix>& get(const std::string& name,
                                                         const std::vector<int64_t>& shape) const;

  std::filesystem::path path_;
  std::map<std::string, std::shared_ptr<const Matrix>> tensors_;
  TensorNotes notes_;
};

/// The file appears at commit(), and only its owner can read it.
class TensorFileWriter {
 public:
  explicit TensorFileWriter(const std::filesystem::path& path);
  ~TensorFileWriter();
  TensorFileWriter(const TensorFileWriter&) = delete;
  TensorFileWriter& operator=(const TensorFileWriter&) = delete;

  [[nodiscard]] bool has(const std::string& name) const { return names_.contains(name); }

  /// Under its own name. If it is quantised, it must be with fp32 scales and offsets, and with
  /// levels that are centred on zero.
  void add(const Matrix& matrix);
  /// A table too large to hold: `append_rows` appends all its rows to the file that it is given.
  void add(const std::string& name, int64_t rows, int64_t columns, Storage storage,
           FunctionRef<void(AtomicFile&)> append_rows);

  void commit(const TensorNotes& notes);

 private:
  /// Pads the file, and returns the offset of what will come next.
  int64_t align();

  AtomicFile file_;
  std::unique_ptr<Json> index_;
  std::set<std::string> names_;
};

}  // namespace minnow::load
