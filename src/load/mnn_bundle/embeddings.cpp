#include "load/mnn_bundle/embeddings.h"

#include <array>
#include <optional>

#include "base/checked.h"
#include "base/json.h"
#include "base/lfs_pointer.h"
#include "base/mapped_file.h"
#include "load/mnn_bundle/port_names.h"

namespace minnow::load {
namespace {

namespace fs = std::filesystem;

/// Where a stored table's indexes and scales lie in its file, in bytes.
struct Layout {
  int64_t weight_offset = 0;
  int64_t alpha_offset = 0;
  int64_t alpha_size = 0;
  int64_t bits = 0;
  int64_t block = 0;
  bool half_scales = false;
};

std::string where(const Bundle& bundle, std::string_view key) {
  return fmt::format("{}: '{}'", bundle.source_of(key), key);
}

// From a list, or from an object that names the same five numbers.
std::optional<Layout> read_layout(const Bundle& bundle, std::string_view key) {
  constexpr std::array kNames = {"weight_offset", "alpha_offset", "alpha_size", "quant_bit",
                                 "quant_block"};
  const Json* value = bundle.find(key);
  if (value == nullptr || value->empty() || *value == false) return std::nullopt;
  const auto number = [&](size_t index) {
    Json entry;
    if (value->is_array() && index < value->size()) entry = (*value)[index];
    if (value->is_object()) entry = value->value(kNames[index], Json());
    if (!entry.is_number_integer() || entry.get<int64_t>() < 0) {
      throw Error(ErrorCode::kBadModel, "{} has no whole number for {}", where(bundle, key),
                  kNames[index]);
    }
    return entry.get<int64_t>();
  };
  Layout layout{number(0), number(1), number(2), number(3), number(4)};
  layout.half_scales = value->is_array() ? value->size() > kNames.size() && (*value)[5] != 0
                                         : value->value("alpha_dtype", Json()) == "fp16";
  if (layout.bits < 1 || (layout.bits > 8 && layout.bits != 16)) {
    throw Error(ErrorCode::kBadModel, "{} has {} bits a weight", where(bundle, key), layout.bits);
  }
  return layout;
}

Matrix bfloat_table(const fs::path& path, int64_t width) {
  const Bytes bytes(MappedFile::open(path));
  if (bytes.empty() || bytes.size() % (2 * width) != 0) {
    throw Error(ErrorCode::kBadModel, "{}: its {} bytes are not whole rows of {} bfloat16 values",
                path.string(), bytes.size(), width);
  }
  return {path.string(), bytes.size() / (2 * width), width, Storage::kBf16, bytes};
}

// No flag gives the symmetry; the number of scales does.
Quantisation quantisation_of(const Layout& layout, const Matrix& table, const Bytes& file) {
  Quantisation how;
  how.bits = static_cast<int>(layout.bits);
  how.zero = 1 << (how.bits - 1);
  how.block = layout.block == 0 ? table.columns : layout.block;
  while (table.columns % how.block != 0) how.block /= 2;  // As the exporter settles on a length.
  how.scales = file.slice(layout.alpha_offset, layout.alpha_size);
  how.scale_storage = layout.half_scales ? Storage::kF16 : Storage::kF32;
  const int64_t blocks = table.rows * (table.columns / how.block);
  how.has_offset = layout.alpha_size != blocks * storage_size(how.scale_storage);
  return how;
}

Matrix laid_out_table(const fs::path& path, const Layout& layout, int64_t width) {
  const Bytes file(MappedFile::open(path));
  const bool halves = layout.bits == 16;
  const int64_t end = halves && layout.alpha_offset == 0 ? file.size() : layout.alpha_offset;
  Matrix table{.name = path.string(), .columns = width};
  table.data = file.slice(layout.weight_offset, end - layout.weight_offset);
  table.rows = checked_mul(table.data.size(), 8) / (layout.bits * width);
  table.storage = halves ? Storage::kF16 : Storage::kQuantised;
  if (!halves) table.quantisation = quantisation_of(layout, table, file);
  table.validate();
  return table;
}

Matrix stored_table(const Bundle& bundle, std::string_view layout_key,
                    const std::optional<Layout>& layout, const fs::path& path, int64_t width) {
  refuse_lfs_pointer(path);
  if (!layout) return bfloat_table(path, width);
  try {
    return laid_out_table(path, *layout, width);
  } catch (const Error& error) {
    throw error.within(where(bundle, layout_key));
  }
}

bool lies_at(const Bytes& bytes, int64_t offset) {
  return bytes.file() != nullptr && bytes.file_offset() == offset;
}

// The graph's matrix that the layout points at, if any. Its op knows the real block length.
std::shared_ptr<const Matrix> tied_matrix(const Bundle& bundle, const Graph& decoder,
                                          const Layout& layout, int64_t width) {
  for (const std::shared_ptr<const Matrix>& matrix : llm::matrices_of(decoder)) {
    if (matrix->data.file() == nullptr || matrix->data.file()->path() != bundle.weight_file())
      continue;
    const int64_t begin = matrix->data.file_offset();
    if (layout.alpha_offset <= begin || layout.weight_offset >= begin + matrix->data.size())
      continue;
    const bool scales_agree =
        !matrix->is_quantised() || lies_at(matrix->quantisation.scales, layout.alpha_offset);
    if (begin == layout.weight_offset && scales_agree && matrix->columns == width) return matrix;
    const std::shared_ptr<const Matrix> output = llm::output_matrix(decoder);
    throw Error(ErrorCode::kBadModel,
                "{} puts the embeddings at bytes {} to {} of {}, which is not where the graph has "
                "its output matrix{}; the files are from different exports",
                where(bundle, "tie_embeddings"), layout.weight_offset, layout.alpha_offset,
                bundle.weight_file().filename().string(),
                output && output->data.file() != nullptr
                    ? fmt::format(" (from byte {})", output->data.file_offset())
                    : "");
  }
  return nullptr;
}

}  // namespace

bool ties_embeddings(const Bundle& bundle) {
  const std::optional<Layout> layout = read_layout(bundle, "tie_embeddings");
  return layout && layout->weight_offset != 0;
}

std::shared_ptr<const Matrix> open_embeddings(const Bundle& bundle, const Graph& decoder,
                                              const llm::Architecture& architecture) {
  const std::optional<Layout> layout = read_layout(bundle, "tie_embeddings");
  const bool tied = ties_embeddings(bundle);
  const std::string usual_name = layout && layout->bits != 16
                                     ? fmt::format("embeddings_int{}.bin", layout->bits)
                                     : "embeddings_bf16.bin";
  const fs::path path = tied ? bundle.weight_file() : bundle.file("embedding_file", usual_name);
  std::shared_ptr<const Matrix> table;
  if (tied) table = tied_matrix(bundle, decoder, *layout, architecture.width);
  if (!table) {
    table = std::make_shared<const Matrix>(
        stored_table(bundle, "tie_embeddings", layout, path, architecture.width));
  }
  if (table->rows < architecture.vocabulary) {
    throw Error(ErrorCode::kBadModel,
                "{}: has embeddings for {} tokens, but {} gives logits for {}", path.string(),
                table->rows, bundle.graph_file().filename().string(), architecture.vocabulary);
  }
  return table;
}

std::shared_ptr<const Matrix> open_layer_embeddings(const Bundle& bundle, const Graph& decoder) {
  const int input = decoder.find_input(llm::kLayerEmbeddingsInput);
  if (input < 0) return nullptr;
  if (bundle.text("ple_embed_file").value_or("").empty()) {
    throw Error(ErrorCode::kBadModel, "{} is missing, but the graph takes '{}'",
                where(bundle, "ple_embed_file"), kMnnLayerEmbeddings);
  }
  const int64_t width = decoder.values[decoder.inputs[input].value].shape.back().constant();
  return std::make_shared<const Matrix>(stored_table(bundle, "ple_quant",
                                                     read_layout(bundle, "ple_quant"),
                                                     bundle.file("ple_embed_file", ""), width));
}

}  // namespace minnow::load
