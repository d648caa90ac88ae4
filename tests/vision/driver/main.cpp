// Lets the Python tests compare the vision input with transformers and with MNN. Pixels come on
// standard input as RGB bytes; results go to standard output as raw int32 and float32.
//
//   grids SIDE MIN MAX [WIDTH HEIGHT]...     Qwen's rows and columns for each size.
//   inputs SIDE MIN MAX WIDTH HEIGHT         Qwen's patches, positions, blend of a table of side
//   12,
//                                            window order and masks.
//   encode BUNDLE MODE BUDGET WIDTH HEIGHT   The tower's rows. MODE is high, plain or low.

#include <cstdio>
#include <cstring>
#include <future>
#include <string>

#include "backends/cpu/cpu_backend.h"
#include "base/files.h"
#include "load/mnn_bundle/bundle_vision.h"
#include "vision/patches.h"

namespace minnow::vision {
namespace {

using Arguments = std::vector<std::string>;

template <typename T>
void write(const std::vector<T>& values) {
  std::fwrite(values.data(), sizeof(T), values.size(), stdout);
}

PatchFormat format_of(const Arguments& args) {
  constexpr float kScale = 1 / 127.5F;
  return {.patch_side = std::stoi(args.at(1)),
          .min_pixels = std::stoi(args.at(2)),
          .max_pixels = std::stoi(args.at(3)),
          .pixels = {.mean = {127.5F, 127.5F, 127.5F}, .scale = {kScale, kScale, kScale}}};
}

image::Image read_pixels(const Arguments& args) {
  const std::string bytes = read_file("/dev/stdin");
  return {.width = std::stoi(args.at(args.size() - 2)),
          .height = std::stoi(args.back()),
          .pixels = {bytes.begin(), bytes.end()}};
}

void write_grids(const Arguments& args) {
  for (size_t at = 4; at < args.size(); at += 2) {
    const PictureGrid grid =
        fit_grid(format_of(args), std::stoi(args.at(at)), std::stoi(args.at(at + 1)));
    write<int32_t>({grid.rows, grid.columns});
  }
}

void write_inputs(const Arguments& args) {
  const image::Image image = read_pixels(args);
  const PictureGrid grid = fit_grid(format_of(args), image.width, image.height);
  write(cut_patches(format_of(args), image, grid));
  write(patch_positions(grid));
  const TableBlend blend = blend_table(grid, 12);
  write(blend.cells);
  write(blend.weights);
  const Windows windows = make_windows(grid);
  write(windows.order);
  write(windows.masks);
}

void write_embeddings(const Arguments& args) {
  const load::Bundle bundle = load::Bundle::open(args.at(1));
  const std::string& mode = args.at(2);
  const auto read_tokenizer = [&] { return text::Tokenizer::load(bundle.tokenizer_file()); };
  const auto encoder = load::open_bundle_vision(
      bundle,
      {.width = bundle.integer("hidden_size").value(),
       .budget = std::stoi(args.at(3)),
       .tokenizer = std::async(std::launch::deferred, read_tokenizer)},
      {.backend = make_cpu_backend({.threads = 1}),
       .fuse = mode != "plain",
       .load = {.precision = mode == "low" ? Precision::kLow : Precision::kHigh}});
  write(encoder->encode(read_pixels(args), {})->embeddings);
}

}  // namespace
}  // namespace minnow::vision

int main(int argc, char** argv) {
  using namespace minnow::vision;
  const Arguments args(argv + 1, argv + argc);
  if (args.at(0) == "grids") write_grids(args);
  if (args.at(0) == "inputs") write_inputs(args);
  if (args.at(0) == "encode") write_embeddings(args);
  return 0;
}
