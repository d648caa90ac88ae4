#pragma once

#include <filesystem>
#include <optional>
#include <string>
#include <vector>

#include "cli/console.h"
#include "engine/rendering.h"

// What `minnow image` does around the pipeline: its files, previews and resuming.

namespace minnow::cli {

struct PictureJob {
  engine::RenderRequest request;
  bool resume = false;
  bool seed_is_random = false;  // Then `resume` takes that of the unfinished render.
  // With several pictures, `out` and `dump_latents` get a number. Any may be empty; for `out`, a
  // free name is then found.
  std::filesystem::path out;
  std::filesystem::path preview;
  std::filesystem::path dump_latents;
  std::filesystem::path dump_embeds;

  /// Throws UsageError for a file of no known format, and kIo for one that cannot be written.
  void check_outputs() const;
};

struct JobResult {
  struct Picture {
    std::filesystem::path path;
    diffusion::Seed seed;
  };
  std::vector<Picture> pictures;  // With those that were done before resuming.
  // Of this process's work, for all the pictures.
  double encode_seconds = 0;
  std::vector<double> step_seconds;
  double decode_seconds = 0;
  int skipped_steps = 0;
};

/// Renders and saves the pictures. Unless `silent`, it prints a line for each.
[[nodiscard]] JobResult run_job(const PictureJob& job, diffusion::Pipeline& pipeline,
                                Console& console, bool silent);

}  // namespace minnow::cli
