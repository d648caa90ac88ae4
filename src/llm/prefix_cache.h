#pragma once

#include <cstdint>
#include <memory>
#include <mutex>
#include <string>
#include <string_view>
#include <vector>

#include "base/memory_claims.h"
#include "llm/disk/disk_cache.h"
#include "llm/draft_policy.h"
#include "llm/model.h"
#include "llm/transcript.h"

namespace minnow::llm {

/// What the model and the drafter remember of one conversation.
struct Memory {
  std::unique_ptr<State> state;
  std::unique_ptr<DraftPolicy> drafter;  // Null without drafting.

  [[nodiscard]] Memory fork() const;
};

/// Keeps the states that earlier requests reached, so that later ones prefill only what is new.
/// Results never depend on what it holds. One thread at a time may use it, but any thread that
/// is short of memory may take entries away.
///
/// Each entry belongs to a scope. Scopes share the budget and nothing else: what one is given, and
/// which of its entries stay, never depends on the text of another's.
class PrefixCache {
 public:
  struct Match {
    Memory memory;       // Its state's length is the number of rows reused.
    int64_t shared = 0;  // The rows in common with any entry, whether reusable or not.
  };

  /// A budget that suits this machine's free memory.
  [[nodiscard]] static int64_t default_budget();

  /// `drafter` may be null; it has seen no rows, and each conversation gets a fork of it. Entries
  /// other than the latest stay within `budget` bytes, and take no more of the device than they
  /// leave free. A budget of 0 keeps nothing in memory.
  PrefixCache(std::shared_ptr<const Model> model, std::unique_ptr<DraftPolicy> drafter,
              int64_t budget);

  [[nodiscard]] const std::shared_ptr<const Model>& model() const { return model_; }
  [[nodiscard]] bool enabled() const { return budget_ > 0; }
  /// Null unless the model's settings name a folder for it.
  [[nodiscard]] DiskCache* disk() const { return disk_.get(); }

  /// A private copy of the longest usable prefix, which leaves at least the last row to be run.
  [[nodiscard]] Match resume(const Transcript& wanted, std::string_view scope = {});

  /// Keeps `memory`, whose state has taken in a prefix of `transcript`. A checkpoint is from
  /// the middle of a prompt, where other prompts are expected to part from it.
  void keep(const Transcript& transcript, Memory memory, std::string_view scope = {},
            bool is_checkpoint = false);

  void clear();
  /// What the states hold, as their back end reports it. Memory that they share counts once.
  [[nodiscard]] int64_t bytes() const;

 private:
  struct Entry {
    std::string scope;
    Transcript transcript;
    std::shared_ptr<const Memory> memory;  // Shared only while it is being forked.
    bool is_checkpoint = false;
    std::vector<MemoryBlock> blocks;  // Of its state.
    int64_t own_bytes = 0;  // Of the blocks that no entry before it had at the last eviction.
  };

  [[nodiscard]] Memory blank() const;
  void promote_prefixes_of(const Transcript& wanted, std::string_view scope);
  void drop_superseded(const Entry& entry);
  void take_turns();
  void evict(int64_t free_bytes);
  bool drop_last();

  std::shared_ptr<const Model> model_;
  std::unique_ptr<DraftPolicy> drafter_;
  int64_t budget_;
  std::unique_ptr<DiskCache> disk_;
  mutable std::mutex mutex_;    // Of the entries. No state is made under it, as that may drop some.
  std::vector<Entry> entries_;  // The most valuable first.
  Expendable expendable_{[this] { return drop_last(); }};
};

}  // namespace minnow::llm
