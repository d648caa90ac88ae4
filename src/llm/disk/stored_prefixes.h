#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include "llm/disk/state_file.h"
#include "llm/model.h"

// Finding and storing the states of one transcript's prefixes. With kN for the key of its first N
// rows, a state of 150 rows is stored as
//
//   k0-k64.page  k64-k128.page  k128-k150.page
//   k149-k150.snapshot                           Only if the model's state cannot be cut.
//
// A transcript that parts from it at row 140 finds the first two pages by their names. It then
// reads the keys in each page that starts at k128, and finds that the third serves up to k140. When
// it is stored in its turn, only a third page of its own is added.

namespace minnow::llm {

/// What the disk has of a transcript.
struct FoundState {
  StateImage image;
  int64_t rows = 0;    // To restore it to; 0 if there is nothing worth restoring.
  int64_t shared = 0;  // The rows in common with any stored transcript, whether usable or not.
};

/// A file that turns out to be damaged is removed, and the work goes on without it.
class StoredPrefixes {
 public:
  /// Fewer rows are computed sooner than they are worth reading or writing.
  static constexpr int64_t kLeastRows = 16;

  /// `keys` are those of `transcript`. The references must outlive it.
  StoredPrefixes(const Model& model, const StateFolder& folder, StateListing listing,
                 const Transcript& transcript, std::vector<StateKey> keys);

  /// The longest prefix that leaves the last row to be run, for a state that has `held` rows of it.
  [[nodiscard]] FoundState read(int64_t held, const CancelToken* cancel);

  /// Stores what is missing of the whole transcript's image. Throws kIo if not all of it fits. The
  /// rows after `known_rows` had to be computed, so files that claim to hold them are checked.
  void write(const StateImage& image, int64_t known_rows);

 private:
  /// A file, and the lengths of this transcript that it serves: above `first`, up to `rows`.
  struct Match {
    StateName name;
    int64_t first = 0;
    int64_t rows = 0;
    int64_t end = 0;  // The length of the state that it was taken from.
  };

  [[nodiscard]] std::optional<Match> match(const StateName& name, int64_t first);
  [[nodiscard]] std::optional<Match> best_from(StateName::Kind kind, int64_t first);
  [[nodiscard]] std::vector<Match> find_pages();
  [[nodiscard]] std::optional<Match> find_snapshot(int64_t most);
  [[nodiscard]] int64_t outside_media(int64_t rows) const;
  [[nodiscard]] bool read_pages(std::span<const Match> pages, int64_t first, StateImage& image,
                                const CancelToken* cancel);
  [[nodiscard]] std::vector<StatePiece> pieces_of(const StateImage& image) const;
  void touch_shortest_snapshot(std::filesystem::file_time_type now) const;
  void remove_shorter_pages(const StatePiece& page) const;
  template <typename Read>
  bool try_reading(const StateName& name, const Read& read) const;

  const Model& model_;
  const StateFolder& folder_;
  StateListing listing_;
  const Transcript& transcript_;
  std::vector<StateKey> keys_;
};

}  // namespace minnow::llm
