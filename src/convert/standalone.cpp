#include "convert/standalone.h"

#include <string_view>
#include <system_error>

#include "base/files.h"
#include "base/mapped_file.h"
#include "base/path_within.h"
#include "convert/bundle_config.h"
#include "convert/tensor_cache.h"
#include "load/checkpoint/checkpoint.h"
#include "load/checkpoint/checkpoint_source.h"
#include "load/checkpoint/tensor_file.h"

namespace minnow::convert {
namespace {

namespace fs = std::filesystem;

// The header's length in eight bytes, and the header.
constexpr std::string_view kNoTensors("\x08\0\0\0\0\0\0\0{}      ", 16);

load::QuantisedFiles standalone_files(const fs::path& path) {
  const fs::path folder = load::checkpoint_folder(path);
  return {.tensors = folder / "quantised.tensors", .tokenizer = folder / kTokenizerFile};
}

void copy_privately(const fs::path& from, const fs::path& to) {
  make_folders(to.parent_path(), FileAccess::kOwnerOnly);
  AtomicFile copy(to, FileAccess::kOwnerOnly);
  copy.append(MappedFile::open(from)->bytes());
  copy.commit();
}

}  // namespace

bool is_standalone(const fs::path& path) {
  std::error_code ignored;
  const fs::path weights = load::checkpoint_folder(path) / "model.safetensors";
  return fs::file_size(weights, ignored) == kNoTensors.size() &&
         is_present(standalone_files(path).tensors);
}

bool is_sound_standalone(const fs::path& folder) {
  const load::QuantisedFiles files = standalone_files(folder);
  if (!is_standalone(folder) || !load::is_checkpoint(folder) || !is_present(files.tokenizer)) {
    return false;
  }
  try {
    std::ignore = load::TensorFile(files.tensors);
    return true;
  } catch (const Error&) {
    return false;
  }
}

std::shared_ptr<const load::Source> open_standalone(const fs::path& path) {
  return load::open_quantised(path, standalone_files(path));
}

void write_standalone(const fs::path& checkpoint, const fs::path& out, int threads,
                      const Monitor& monitor) {
  const llm::ModelFiles made = open_quantised(checkpoint, threads, monitor)->files();
  if (made.folder != checkpoint) {
    throw Error(ErrorCode::kUnsupported,
                "it runs as the bundle {}, which an earlier version made, and which needs it",
                made.folder.string());
  }
  make_folders(out, FileAccess::kOwnerOnly);
  for (const fs::path& file : load::checkpoint_files(checkpoint)) {
    const bool is_weights = file.filename().string().find(".safetensors") != std::string::npos;
    if (is_weights || !is_present(file)) continue;
    copy_privately(file, out / path_within(checkpoint, file));
  }
  write_file(out / "model.safetensors", kNoTensors, FileAccess::kOwnerOnly);
  const load::QuantisedFiles files = standalone_files(out);
  copy_privately(made.tokenizer, files.tokenizer);
  std::error_code error;
  fs::create_hard_link(made.weights, files.tensors, error);
  if (error) copy_privately(made.weights, files.tensors);
}

}  // namespace minnow::convert
