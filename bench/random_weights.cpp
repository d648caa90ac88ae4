// Writes the transformer and the text encoder of an image bundle with random int4 weights, as fast
// as the disk takes them. Of the checkpoint it reads the matrices' shapes, and the other tensors.

#include <cmath>
#include <map>
#include <random>

#include "convert/diffusion/image_graphs.h"
#include "formats/mnn/write_graph.h"
#include "load/checkpoint/checkpoint.h"
#include "load/checkpoint/decoder_graph.h"
#include "options.h"

namespace minnow::bench {
namespace {

// In the format of the published bundle. Its weights have a mean of 0, and keep a row's size.
Matrix random_int4(int64_t rows, int64_t columns) {
  constexpr int64_t kBlock = 32;
  constexpr float kLevelDeviation = 4.6F;
  std::mt19937 random(static_cast<uint32_t>(rows + columns));
  std::vector<uint32_t> levels(rows * columns / 8);
  for (uint32_t& eight : levels) eight = static_cast<uint32_t>(random());
  const float scale = 1 / (kLevelDeviation * std::sqrt(static_cast<float>(columns)));
  std::vector<float> headers(2 * rows * columns / kBlock, scale);
  for (size_t offset = 0; offset < headers.size(); offset += 2) headers[offset] = scale / 2;
  return {.rows = rows,
          .columns = columns,
          .storage = Storage::kQuantised,
          .data = Bytes(std::move(levels)),
          .quantisation = {
              .block = kBlock, .zero = 8, .scales = Bytes(std::move(headers)), .has_offset = true}};
}

void write_randomly(const Graph& graph, const std::filesystem::path& path) {
  std::map<std::pair<int64_t, int64_t>, Matrix> by_shape;
  const auto encode = [&](const Node& /*node*/, const Matrix& weight) {
    Matrix& random = by_shape[{weight.rows, weight.columns}];
    if (random.rows == 0) random = random_int4(weight.rows, weight.columns);
    random.name = weight.name;
    return random;
  };
  mnn::write_graph(graph, path, {.encode = encode, .half_weights = true});
}

void run(Options& options) {
  const auto source = options.text("--checkpoint");
  const auto out = options.text("--out");
  options.finish();
  if (!source || !out) throw Error(ErrorCode::kInvalidArgument, "both options are required");
  const auto open = [&](const char* part) {
    const std::filesystem::path folder = std::filesystem::path(*source) / part;
    return load::Component(folder, load::Config::read(folder / "config.json"));
  };
  const std::filesystem::path bundle = *out;
  write_randomly(convert::build_transformer(open("transformer")), bundle / "dit.mnn");
  const load::Checkpoint encoder(open("text_encoder"));
  write_randomly(load::build_text_encoder(encoder.spec(), encoder), bundle / "text_encoder.mnn");
}

}  // namespace
}  // namespace minnow::bench

int main(int argc, char** argv) {
  return minnow::bench::run_main(
      argc, argv, "minnow-random-weights --checkpoint FOLDER --out FOLDER", minnow::bench::run);
}
