#include "cli/npy.h"

#include <fmt/format.h>

#include <algorithm>
#include <bit>
#include <string>

#include "base/half.h"

namespace minnow::cli {
namespace {

static_assert(std::endian::native == std::endian::little);

constexpr std::string_view kNpyMagic = "\x93NUMPY";

/// Always 128 bytes, so that it can be written again once the shape is known.
std::string header(const std::vector<int64_t>& shape) {
  return std::string(kNpyMagic) + std::string("\x01\x00\x76\x00", 4) +
         fmt::format("{:<117}\n",
                     fmt::format("{{'descr': '<f4', 'fortran_order': False, 'shape': ({}), }}",
                                 fmt::join(shape, ", ")));
}

uint64_t read_unsigned(std::string_view bytes, bool big_endian) {
  uint64_t value = 0;
  for (size_t i = 0; i < bytes.size(); ++i) {
    value = value << 8 | static_cast<uint8_t>(bytes[big_endian ? i : bytes.size() - 1 - i]);
  }
  return value;
}

float read_float(std::string_view bytes, bool big_endian) {
  const uint64_t bits = read_unsigned(bytes, big_endian);
  if (bytes.size() == 2) return half_to_float(static_cast<uint16_t>(bits));
  if (bytes.size() == 4) return std::bit_cast<float>(static_cast<uint32_t>(bits));
  return static_cast<float>(std::bit_cast<double>(bits));
}

/// What lies between `start` and the next `end`.
std::string_view between(std::string_view text, std::string_view start, char end) {
  const size_t found = text.find(start);
  if (found == std::string_view::npos) return {};
  text.remove_prefix(found + start.size());
  return text.substr(0, text.find(end));
}

std::vector<float> parse_npy(std::string_view bytes, int64_t rows, int64_t columns) {
  if (!bytes.starts_with(kNpyMagic) || bytes.size() < 12) {
    throw Error(ErrorCode::kInvalidArgument, "this is not a .npy file");
  }
  const size_t length_bytes = bytes[6] == 1 ? 2 : 4;
  std::string fields(
      bytes.substr(8 + length_bytes, read_unsigned(bytes.substr(8, length_bytes), false)));
  bytes.remove_prefix(8 + length_bytes + fields.size());
  std::erase(fields, ' ');

  const std::string_view type = between(fields, "'descr':'", '\'');
  if (std::ranges::none_of(std::array{"<f2", "<f4", "<f8", ">f2", ">f4", ">f8"},
                           [&](std::string_view known) { return type == known; })) {
    throw Error(ErrorCode::kInvalidArgument, "its elements are '{}', not floats",
                type.substr(0, 20));
  }
  const std::string_view shape = between(fields, "'shape':(", ')');
  const std::string wanted = fmt::format("{},{}", rows, columns);
  if (shape != wanted && shape != "1," + wanted) {
    throw Error(ErrorCode::kInvalidArgument, "its shape is ({}), but (1,{}) is needed",
                shape.substr(0, 80), wanted);
  }
  const int64_t size = type[2] - '0';
  if (std::ssize(bytes) < rows * columns * size) {
    throw Error(ErrorCode::kInvalidArgument, "it is cut short: {} bytes of {}", bytes.size(),
                rows * columns * size);
  }
  const bool by_columns = between(fields, "'fortran_order':", ',') == "True";
  std::vector<float> values(rows * columns);
  for (int64_t i = 0; i < rows * columns; ++i) {
    const int64_t stored = by_columns ? i % columns * rows + i / columns : i;
    values[i] = read_float(bytes.substr(stored * size, size), type[0] == '>');
  }
  return values;
}

}  // namespace

LogitsFile::LogitsFile(const std::filesystem::path& path) : file_(path) {
  file_.append(header({0, 0}));
}

void LogitsFile::add_row(std::span<const float> row) {
  MINNOW_ASSERT(rows_ == 0 || std::ssize(row) == columns_);
  file_.append(std::as_bytes(row));
  columns_ = std::ssize(row);
  ++rows_;
}

void LogitsFile::commit() {
  const std::string final_header = header({rows_, columns_});
  file_.write_at(0, std::as_bytes(std::span(final_header)));
  file_.commit();
}

void write_npy(const std::filesystem::path& path, const std::vector<int64_t>& shape,
               std::span<const float> values) {
  AtomicFile file(path);
  file.append(header(shape));
  file.append(std::as_bytes(values));
  file.commit();
}

std::vector<float> read_npy(const std::filesystem::path& path, int64_t rows, int64_t columns) {
  const std::string bytes = read_file(path);
  try {
    return parse_npy(bytes, rows, columns);
  } catch (const Error& error) {
    throw error.within(path.string());
  }
}

}  // namespace minnow::cli
