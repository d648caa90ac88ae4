#include "cli/logits_file.h"

#include <bit>
#include <string>

namespace minnow::cli {
namespace {

static_assert(std::endian::native == std::endian::little);

/// Always 128 bytes, so that it can be written again once the shape is known.
std::string header(int64_t rows, int64_t columns) {
  const std::string magic_and_length("\x93NUMPY\x01\x00\x76\x00", 10);
  return magic_and_length +
         fmt::format("{:<117}\n",
                     fmt::format("{{'descr': '<f4', 'fortran_order': False, 'shape': ({}, {}), }}",
                                 rows, columns));
}

}  // namespace

LogitsFile::LogitsFile(const std::filesystem::path& path) : file_(path) {
  file_.append(header(0, 0));
}

void LogitsFile::add_row(std::span<const float> row) {
  MINNOW_ASSERT(rows_ == 0 || std::ssize(row) == columns_);
  file_.append(std::as_bytes(row));
  columns_ = std::ssize(row);
  ++rows_;
}

void LogitsFile::commit() {
  const std::string final_header = header(rows_, columns_);
  file_.write_at(0, std::as_bytes(std::span(final_header)));
  file_.commit();
}

}  // namespace minnow::cli
