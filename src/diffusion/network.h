#pragma once

#include <map>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "compile/program.h"
#include "formats/mnn/model_file.h"

// What the text encoder, the denoiser and the decoder share.

namespace minnow::diffusion {

class NetworkFacts {
 public:
  int64_t parameters = 0;  // In its layers' matrices.
  std::string weights;     // How most of them are stored: "fp16", "int4" and so on.
  int attention_layers = 0;
  std::vector<std::string> notes;  // What did not fuse, and why.

  /// Counts in a program that is the network, or one part of it.
  void add(const Program& program);

 private:
  std::map<std::string, int64_t> parameters_by_format_;
};

/// Adds the file's graph to `builder`, and returns the values of its `outputs`. `inputs` has a
/// value for each of the file's inputs, by name.
[[nodiscard]] std::vector<ValueId> import_outputs(const mnn::ModelFile& file, GraphBuilder& builder,
                                                  const std::map<std::string, ValueId>& inputs,
                                                  std::span<const std::string> outputs);

/// Finishes `builder` with the file's graph, which has the one output `output`.
[[nodiscard]] Graph import_network(const mnn::ModelFile& file, GraphBuilder& builder,
                                   const std::map<std::string, ValueId>& inputs,
                                   const std::string& output);

/// Throws kNumeric, saying that `what` holds a NaN or an infinity, if it does.
void require_finite(std::span<const float> values, std::string_view what);

/// Cosines and sines [rows, columns], built a group of columns at a time.
struct RotationTable {
  std::vector<float> cos;
  std::vector<float> sin;

  /// Adds the angles position / base^(j / count), for j below `count`, computed in fp32.
  void append(int64_t position, float base, int count);
};

}  // namespace minnow::diffusion
