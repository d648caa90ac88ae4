#include "llm/disk/stored_prefixes.h"

#include <algorithm>
#include <utility>

#include "base/checked.h"
#include "base/thread_pool.h"

namespace minnow::llm {
namespace {

using StoredKind = StateName::Kind;

constexpr int64_t kStoredPageRows = StateImage::kPageRows;
// Thousands of questions may follow one document, and any of their pages holds the document's end.
constexpr size_t kMostSiblingsOpened = 256;
constexpr int kMostReadingThreads = 4;

std::filesystem::file_time_type file_time_now() {
  return std::filesystem::file_time_type::clock::now();
}

}  // namespace

StoredPrefixes::StoredPrefixes(const Model& model, const StateFolder& folder, StateListing listing,
                               const Transcript& transcript, std::vector<StateKey> keys)
    : model_(model),
      folder_(folder),
      listing_(std::move(listing)),
      transcript_(transcript),
      keys_(std::move(keys)) {}

// False means that the file is damaged, or unreadable, or has been removed by another process.
template <typename Read>
bool StoredPrefixes::try_reading(const StateName& name, const Read& read) const {
  try {
    read(StateFile(folder_, name));
    return true;
  } catch (const Error& error) {
    if (error.code() == ErrorCode::kCancelled || error.code() == ErrorCode::kOutOfMemory) throw;
    if (error.code() == ErrorCode::kBadModel) folder_.remove(name);
    return false;
  }
}

std::optional<StoredPrefixes::Match> StoredPrefixes::match(const StateName& name, int64_t first) {
  std::optional<Match> found;
  const auto compare = [&](const StateFile& file) {
    const auto wanted = std::span(keys_).subspan(first + 1);
    const int64_t same = std::ranges::mismatch(wanted, file.keys()).in1 - wanted.begin();
    if (same > 0) found = {name, first, first + same, first + std::ssize(file.keys())};
  };
  if (!try_reading(name, compare)) std::erase(listing_, name);
  return found;
}

std::optional<StoredPrefixes::Match> StoredPrefixes::best_from(StoredKind kind, int64_t first) {
  const std::span<const StateName> listed = names_from(listing_, kind, keys_[first]);
  const std::vector<StateName> siblings(
      listed.begin(),
      listed.begin() + std::min(std::ssize(listed), static_cast<ptrdiff_t>(kMostSiblingsOpened)));
  std::optional<Match> best;
  for (const StateName& name : siblings) {
    const std::optional<Match> found = match(name, first);
    if (found && (!best || found->rows > best->rows)) best = found;
  }
  return best;
}

// All but the last are whole.
std::vector<StoredPrefixes::Match> StoredPrefixes::find_pages() {
  std::vector<Match> pages;
  for (int64_t first = 0; first < transcript_.size(); first += kStoredPageRows) {
    const int64_t end = std::min(first + kStoredPageRows, transcript_.size());
    const StateName exact{StoredKind::kPage, keys_[first], keys_[end]};
    const std::optional<Match> page = std::ranges::binary_search(listing_, exact)
                                          ? Match{exact, first, end, end}
                                          : best_from(StoredKind::kPage, first);
    if (page) pages.push_back(*page);
    if (!page || page->rows < end) break;
  }
  return pages;
}

// Its `rows` are cut to `most`.
std::optional<StoredPrefixes::Match> StoredPrefixes::find_snapshot(int64_t most) {
  // Of two windows, the one that starts later can end sooner, but not by more than this.
  const int64_t reach =
      model_.is_recurrent() ? 0 : model_.facts().state.window + kRowsBehindWindow + kStoredPageRows;
  std::optional<Match> best;
  for (int64_t first = most - 1; first >= 0 && (!best || first + reach > best->rows); --first) {
    std::optional<Match> found = best_from(StoredKind::kSnapshot, first);
    if (!found) continue;
    found->rows = outside_media(std::min(found->rows, most));
    if (found->rows > (best ? std::max(best->rows, first) : first)) best = found;
  }
  return best;
}

// The rows of a picture may see each other, so they are run together or not at all.
int64_t StoredPrefixes::outside_media(int64_t rows) const {
  for (const MediaSpan& span : transcript_.media) {
    if (span.first < rows && rows < span.end()) return span.first;
  }
  return rows;
}

// Reads those from page `first` on that the image lacks. False means that some are of no use.
bool StoredPrefixes::read_pages(std::span<const Match> pages, int64_t first, StateImage& image,
                                const CancelToken* cancel) {
  image.pages.resize(pages.size());
  if (first >= std::ssize(pages)) return true;
  ThreadPool pool(std::min(model_.backend()->threads(), kMostReadingThreads));
  pool.run(std::ssize(pages) - first, [&](int64_t task, int /*thread*/) {
    StateImage::Buffer& page = image.pages[first + task];
    if (page) return;
    try_reading(pages[first + task].name,
                [&](const StateFile& file) { page = file.read_buffers(cancel).front(); });
  });
  size_t usable = pages.size();
  for (auto number = static_cast<size_t>(first); number < pages.size(); ++number) {
    if (image.pages[number]) continue;
    std::erase(listing_, pages[number].name);
    usable = std::min(usable, number);
  }
  image.pages.resize(usable);
  return usable == pages.size();
}

FoundState StoredPrefixes::read(int64_t held, const CancelToken* cancel) {
  FoundState found;
  StateImage& image = found.image;
  // Each round but the last strikes a file from the listing, and so settles for a shorter prefix.
  while (true) {
    std::vector<Match> pages = find_pages();
    const int64_t paged = pages.empty() ? 0 : pages.back().rows;
    const bool has_pages = model_.facts().state.kept_per_row() > 0;
    const int64_t most = std::min(transcript_.size() - 1, has_pages ? paged : INT64_MAX);
    found.shared = std::max(found.shared, std::min(paged, most));
    const std::optional<Match> snapshot =
        model_.can_cut_state() ? std::nullopt : find_snapshot(most);
    const int64_t rows = snapshot                 ? snapshot->rows
                         : model_.can_cut_state() ? outside_media(most)
                                                  : 0;
    if (rows - held < kLeastRows) return {.shared = found.shared};

    if (has_pages) pages.resize(ceil_div(rows, kStoredPageRows));
    if (!read_pages(pages, held / kStoredPageRows, image, cancel)) continue;
    const auto read_snapshot = [&](const StateFile& file) {
      image.snapshot = file.read_buffers(cancel);
    };
    if (snapshot && !try_reading(snapshot->name, read_snapshot)) {
      std::erase(listing_, snapshot->name);
      continue;
    }
    const auto now = file_time_now();
    for (const Match& page : pages) folder_.touch(page.name, now, page.first);
    if (snapshot) folder_.touch(snapshot->name, now, snapshot->end);
    image.length = snapshot ? snapshot->end : rows;
    found.rows = rows;
    return found;
  }
}

// The pages in their order, and then any snapshot.
std::vector<StatePiece> StoredPrefixes::pieces_of(const StateImage& image) const {
  std::vector<StatePiece> pieces;
  const auto add = [&](StoredKind kind, int64_t first, int64_t end,
                       std::span<const StateImage::Buffer> buffers) {
    pieces.push_back({{kind, keys_[first], keys_[end]},
                      first,
                      std::span(keys_).subspan(first + 1, end - first),
                      buffers});
  };
  int64_t first = 0;
  for (const StateImage::Buffer& page : image.pages) {
    add(StoredKind::kPage, first, std::min(first + kStoredPageRows, image.length), {&page, 1});
    first += kStoredPageRows;
  }
  if (!image.snapshot.empty())
    add(StoredKind::kSnapshot, image.shortest - 1, image.length, image.snapshot);
  return pieces;
}

// It is often a system prompt's, which other chats will want although memory has served it so far.
void StoredPrefixes::touch_shortest_snapshot(std::filesystem::file_time_type now) const {
  for (int64_t first = 0; first < transcript_.size(); ++first) {
    for (const StateName& name : names_from(listing_, StoredKind::kSnapshot, keys_[first])) {
      const auto end = std::ranges::find(keys_.begin() + first, keys_.end(), name.to);
      if (end != keys_.end()) return folder_.touch(name, now, end - keys_.begin());
    }
  }
}

void StoredPrefixes::remove_shorter_pages(const StatePiece& page) const {
  for (const StateName& name : names_from(listing_, StoredKind::kPage, page.name.from)) {
    if (name != page.name && std::ranges::count(page.keys, name.to) > 0) folder_.remove(name);
  }
}

void StoredPrefixes::write(const StateImage& image, int64_t known_rows) {
  std::vector<StatePiece> pieces = pieces_of(image);
  int64_t whole_bytes = 0;
  size_t fitting = 0;
  for (const StatePiece& piece : pieces) {
    whole_bytes += piece.file_bytes();
    if (whole_bytes <= folder_.limit_bytes()) ++fitting;
  }
  // Leading pages are of use by themselves only if there is no snapshot.
  if (fitting < pieces.size()) pieces.resize(image.snapshot.empty() ? fitting : 0);

  const auto now = file_time_now();
  const std::vector<Match> pages = find_pages();
  if (!image.snapshot.empty()) touch_shortest_snapshot(now);
  std::vector<StatePiece> missing;
  int64_t missing_bytes = 0;
  const auto last_use = [](const StatePiece& piece) {
    return piece.first_row + (piece.name.kind == StoredKind::kPage ? 0 : std::ssize(piece.keys));
  };
  for (size_t i = 0; i < pieces.size(); ++i) {
    const StatePiece& piece = pieces[i];
    const int64_t end = piece.first_row + std::ssize(piece.keys);
    const StateName& stored = i < pages.size() && pages[i].rows == end ? pages[i].name : piece.name;
    const auto check = [](const StateFile& file) { (void)file.read_buffers(nullptr); };
    if (std::ranges::binary_search(listing_, stored) &&
        (end - known_rows < kLeastRows || try_reading(stored, check))) {
      folder_.touch(stored, now, last_use(piece));
    } else {
      missing.push_back(piece);
      missing_bytes += piece.file_bytes();
    }
  }
  folder_.make_room(missing_bytes, std::ssize(missing));
  for (const StatePiece& piece : missing) {
    piece.write(folder_);
    folder_.touch(piece.name, now, last_use(piece));
    if (piece.name.kind == StoredKind::kPage) remove_shorter_pages(piece);
  }
  if (!missing.empty()) folder_.make_room(0, 0);  // Another process may have taken the same room.
  if (whole_bytes > folder_.limit_bytes()) {
    throw Error(ErrorCode::kIo,
                "the state of {} tokens takes {} MB, which is over the cache's size of {} MB",
                image.length, (whole_bytes >> 20) + 1, folder_.limit_bytes() >> 20);
  }
}

}  // namespace minnow::llm
