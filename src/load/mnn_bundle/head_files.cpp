#include "load/mnn_bundle/head_files.h"

#include <algorithm>
#include <cmath>
#include <cstring>
#include <numeric>

#include "base/files.h"
#include "base/lfs_pointer.h"
#include "load/mnn_bundle/head_import.h"

namespace minnow::load {
namespace {

namespace fs = std::filesystem;

constexpr int64_t kRowsCompared = 48;
// Two roundings of one row agree better than this even at two bits; unrelated rows seldom do.
constexpr double kSameRowCosine = 0.8;

fs::path list_file_of(fs::path head) { return head += ".vocab"; }

/// Headerless little-endian int32 ids. With no such file, the head has the trunk's vocabulary.
std::vector<text::TokenId> read_token_list(const fs::path& file, int64_t vocabulary) {
  std::error_code ignored;
  if (!fs::exists(file, ignored)) {
    std::vector<text::TokenId> all(vocabulary);
    std::iota(all.begin(), all.end(), 0);
    return all;
  }
  refuse_lfs_pointer(file);
  const std::string bytes = read_file(file, 2 * vocabulary * int64_t{sizeof(text::TokenId)});
  if (bytes.empty() || bytes.size() % sizeof(text::TokenId) != 0) {
    throw Error(ErrorCode::kBadModel, "{}: {} bytes are not a list of 32-bit ids", file.string(),
                bytes.size());
  }
  std::vector<text::TokenId> tokens(bytes.size() / sizeof(text::TokenId));
  std::memcpy(tokens.data(), bytes.data(), bytes.size());
  for (const text::TokenId id : tokens) {
    if (id >= 0 && id < vocabulary) continue;
    throw Error(ErrorCode::kBadModel, "{}: the id {} is outside the model's vocabulary of {}",
                file.string(), id, vocabulary);
  }
  return tokens;
}

bool nearly_parallel(std::span<const float> a, std::span<const float> b) {
  const auto dot = [](std::span<const float> x, std::span<const float> y) {
    return std::inner_product(x.begin(), x.end(), y.begin(), 0.0);
  };
  return dot(a, b) >= kSameRowCosine * std::sqrt(dot(a, a) * dot(b, b));
}

/// Catches another model's head and another head's list.
void compare_with_trunk(const fs::path& file, const Matrix& rows,
                        std::span<const text::TokenId> tokens, const llm::Model& trunk) {
  const Matrix& source =
      trunk.output_matrix() != nullptr ? *trunk.output_matrix() : trunk.embeddings();
  std::vector<float> ours(rows.columns);
  std::vector<float> theirs(source.columns);
  const int64_t compared = std::min(kRowsCompared, rows.rows);
  int64_t unlike = 0;
  for (int64_t i = 0; i < compared; ++i) {
    const int64_t row = i * rows.rows / compared;
    rows.fetch_row(row, ours);
    source.fetch_row(tokens[row], theirs);
    if (ours.size() != theirs.size() || !nearly_parallel(ours, theirs)) ++unlike;
  }
  if (unlike > compared / 8) {
    throw Error(ErrorCode::kBadModel,
                "{}: {} of {} rows sampled from its output matrix are not the model's; it is "
                "another model's head, or its .vocab file is another head's",
                file.string(), unlike, compared);
  }
}

}  // namespace

std::optional<fs::path> find_head(const Bundle& bundle) {
  if (bundle.find("mtp_model") != nullptr) return bundle.file("mtp_model", "");
  std::vector<fs::path> found;
  std::error_code error;
  for (const fs::directory_entry& entry :
       fs::directory_iterator(bundle.folder().empty() ? "." : bundle.folder(), error)) {
    const std::string name = entry.path().filename().string();
    if (name.starts_with("mtp") && name.ends_with(".mnn")) found.push_back(entry.path());
  }
  if (found.empty()) return std::nullopt;
  // One with a reduced vocabulary is the faster.
  return std::ranges::min(found, {}, [&](const fs::path& file) {
    return std::pair(!fs::exists(list_file_of(file), error), file);
  });
}

std::optional<llm::HeadGraph> open_head(const Bundle& bundle, const llm::Model& trunk,
                                        llm::HeadCheck check) {
  const std::optional<fs::path> file = find_head(bundle);
  if (!file) return std::nullopt;
  std::vector<text::TokenId> tokens =
      read_token_list(list_file_of(*file), trunk.architecture().vocabulary);
  llm::HeadGraph head = import_head(*file, trunk.architecture(), std::ssize(tokens));
  if (check == llm::HeadCheck::kAgainstTrunk)
    compare_with_trunk(*file, *head.output_matrix, tokens, trunk);
  head.tokens = std::move(tokens);
  return head;
}

}  // namespace minnow::load
