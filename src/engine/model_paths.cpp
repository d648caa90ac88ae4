#include "engine/model_paths.h"

#include <algorithm>
#include <vector>

#include "base/foreign_formats.h"
#include "base/lfs_pointer.h"
#include "engine/downloads.h"
#include "engine/rendering.h"
#include "load/checkpoint/checkpoint.h"

namespace minnow::engine {
namespace {

namespace fs = std::filesystem;

void refuse_if_foreign(const fs::path& file) {
  const std::string_view format = foreign_format_by_name(file.filename().string());
  if (format.empty()) return;
  throw Error(ErrorCode::kUnsupported,
              "{}: this is {}, which Minnow does not read; use the model's MNN bundle, its "
              "safetensors checkpoint or a GGUF file",
              file.string(), format);
}

void refuse_lone_file(const fs::path& file) {
  const auto is_any = [&](std::initializer_list<std::string_view> extensions) {
    return std::ranges::count(extensions, file.extension().string()) > 0;
  };
  refuse_if_foreign(file);
  refuse_lfs_pointer(file);
  if (is_any({".safetensors", ".mnn", ".weight"})) {
    throw Error(ErrorCode::kInvalidArgument, "{}: this is one file of {}; give the whole folder",
                file.string(), is_any({".safetensors"}) ? "a safetensors checkpoint" : "a bundle");
  }
  if (is_any({".zip", ".tar", ".gz", ".tgz", ".xz", ".zst", ".7z"})) {
    throw Error(ErrorCode::kInvalidArgument,
                "{}: this is an archive; unpack it, and give the model's folder", file.string());
  }
}

void refuse_foreign_folder(const fs::path& folder) {
  std::vector<fs::path> files;
  std::error_code error;
  for (const fs::directory_entry& entry : fs::directory_iterator(folder, error)) {
    const fs::path& file = entry.path();
    if (file.extension() == ".mnn" || file.filename() == "llm_config.json") return;
    if (entry.is_regular_file(error)) files.push_back(file);
  }
  if (is_picture_model(folder)) return;
  const auto has = [&](const char* name) { return fs::exists(folder / name, error); };
  if (has("adapter_config.json") && !has("model.safetensors") &&
      !has("model.safetensors.index.json")) {
    throw Error(ErrorCode::kUnsupported,
                "{}: this is an adapter, such as a LoRA, and not a whole model; merge it into its "
                "base model, as PEFT's merge_and_unload() does",
                folder.string());
  }
  if (load::is_checkpoint(folder)) return;
  std::ranges::sort(files);
  for (const fs::path& file : files) {
    if (file.extension() == ".safetensors") {
      throw Error(ErrorCode::kNotFound, "{}: there are safetensors weights, but no config.json",
                  folder.string());
    }
    // A trainer leaves its optimiser's state in files of PyTorch's format too.
    if (file.extension() != ".pt" && file.stem() != "rng_state") refuse_if_foreign(file);
  }
}

}  // namespace

// A mistyped path such as models/qwen has the form of a name too, and a stranger may own that name.
void refuse_mistyped_path(const std::string& model) {
  const fs::path parent = fs::path(model).parent_path();
  std::error_code ignored;
  if (model.find('@') != std::string::npos || !is_hub_name(model) ||
      !fs::is_directory(parent, ignored) || find_download(model)) {
    return;
  }
  throw Error(ErrorCode::kNotFound,
              "\"{0}\": no such file or folder in {1}/; if you mean the hub's model of that name, "
              "write {0}@main, or run `minnow pull {0}` first",
              model, parent.string());
}

void refuse_other_formats(const fs::path& path) {
  const fs::path place = load::checkpoint_folder(path);
  std::error_code ignored;
  fs::is_directory(place, ignored) ? refuse_foreign_folder(place) : refuse_lone_file(place);
}

}  // namespace minnow::engine
