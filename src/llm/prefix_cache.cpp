#include "llm/prefix_cache.h"

#include <algorithm>
#include <functional>
#include <unordered_set>

#include "base/memory.h"

namespace minnow::llm {
namespace {

constexpr size_t kMaxEntries = 64;  // Each request compares its prompt with all of them.
constexpr int64_t kMaxDefaultBudget = int64_t{2} << 30;
// The ends of the latest prompt and of the reply before it, for a retry and for an edit.
constexpr size_t kEarlierWindowsKept = 2;

bool starts(const Transcript& whole, const Transcript& part) {
  return part.size() <= whole.size() && whole.common_prefix(part) == part.size();
}

/// The blocks that have been paid for.
class BlockTally {
 public:
  [[nodiscard]] int64_t cost_of(const std::vector<MemoryBlock>& blocks) const {
    int64_t bytes = 0;
    for (const MemoryBlock& block : blocks) bytes += ids_.contains(block.id) ? 0 : block.bytes;
    return bytes;
  }

  void add(const std::vector<MemoryBlock>& blocks) {
    for (const MemoryBlock& block : blocks)
      bytes_ += ids_.insert(block.id).second ? block.bytes : 0;
  }

  [[nodiscard]] int64_t bytes() const { return bytes_; }

 private:
  std::unordered_set<const void*> ids_;
  int64_t bytes_ = 0;
};

}  // namespace

Memory Memory::fork() const { return {state->fork(), drafter ? drafter->fork() : nullptr}; }

int64_t PrefixCache::default_budget() {
  return std::clamp<int64_t>(available_memory() / 8, 1, kMaxDefaultBudget);
}

PrefixCache::PrefixCache(std::shared_ptr<const Model> model, std::unique_ptr<DraftPolicy> drafter,
                         int64_t budget)
    : model_(std::move(model)), drafter_(std::move(drafter)), budget_(budget) {
  if (!model_->settings().prompt_cache.empty()) disk_ = std::make_unique<DiskCache>(model_);
}

Memory PrefixCache::blank() const {
  return {model_->new_state(), drafter_ ? drafter_->fork() : nullptr};
}

// The entries that lead up to a prompt are likely to serve again, for an edit; and most of all the
// shortest, which is often a system prompt that other chats share.
void PrefixCache::promote_prefixes_of(const Transcript& wanted, std::string_view scope) {
  auto others = entries_.begin();
  for (auto entry = entries_.begin(); entry != entries_.end(); ++entry) {
    if (entry->scope == scope && starts(wanted, entry->transcript)) {
      std::rotate(others++, entry, entry + 1);
    }
  }
  const auto length = [](const Entry& entry) { return entry.transcript.size(); };
  const auto shortest = std::ranges::min_element(entries_.begin(), others, {}, length);
  if (shortest != others) std::rotate(entries_.begin(), shortest, shortest + 1);
}

PrefixCache::Match PrefixCache::resume(const Transcript& wanted, std::string_view scope) {
  std::unique_lock lock(mutex_);
  promote_prefixes_of(wanted, scope);
  Match match;
  std::shared_ptr<const Memory> best;
  int64_t best_rows = 0;
  for (const Entry& entry : entries_) {
    if (entry.scope != scope) continue;
    const int64_t rows = std::min(wanted.common_prefix(entry.transcript), wanted.size() - 1);
    match.shared = std::max(match.shared, rows);
    const bool can_cut = !model_->is_recurrent() && entry.memory->state->can_rewind(rows);
    if (rows > best_rows && (can_cut || rows == entry.transcript.size())) {
      best = entry.memory;
      best_rows = rows;
    }
  }
  lock.unlock();
  match.memory = best ? best->fork() : blank();
  if (match.memory.state->length() > best_rows) {
    match.memory.state->rewind(best_rows);
    if (match.memory.drafter) match.memory.drafter->rewind(best_rows);
  }
  return match;
}

// A state that can be cut stands for all that lead up to it. Sliding windows cannot be, but those
// of all a chat's turns would add up to the whole cache, so only the latest stay, and the
// checkpoints.
void PrefixCache::drop_superseded(const Entry& entry) {
  const auto leads_up = [&](const Entry& older) {
    return older.scope == entry.scope && starts(entry.transcript, older.transcript);
  };
  int64_t longest_dropped = model_->can_cut_state() ? entry.transcript.size() : 0;
  if (!model_->can_cut_state() && !model_->is_recurrent()) {
    std::vector<int64_t> lengths;
    for (const Entry& older : entries_) {
      if (leads_up(older) && !older.is_checkpoint) lengths.push_back(older.transcript.size());
    }
    std::ranges::sort(lengths, std::greater());
    if (lengths.size() > kEarlierWindowsKept) longest_dropped = lengths[kEarlierWindowsKept];
  }
  std::erase_if(entries_, [&](const Entry& older) {
    const int64_t length = older.transcript.size();
    return (length == entry.transcript.size() ||
            (length <= longest_dropped && !older.is_checkpoint)) &&
           leads_up(older);
  });
}

void PrefixCache::keep(const Transcript& transcript, Memory memory, std::string_view scope,
                       bool is_checkpoint) {
  if (!enabled() || memory.state->length() == 0) return;
  Entry entry{std::string(scope), transcript.prefix(memory.state->length()),
              std::make_shared<const Memory>(std::move(memory)), is_checkpoint};
  entry.blocks = entry.memory->state->memory();
  if (entry.memory->drafter) entry.memory->drafter->list_memory(entry.blocks);
  const int64_t free_bytes = model_->backend()->free_bytes();
  const std::scoped_lock lock(mutex_);
  drop_superseded(entry);
  entries_.insert(entries_.begin(), std::move(entry));
  evict(free_bytes);
}

void PrefixCache::clear() {
  if (drafter_) drafter_->forget_replies();
  const std::scoped_lock lock(mutex_);
  entries_.clear();
}

bool PrefixCache::drop_last() {
  const std::scoped_lock lock(mutex_);
  if (entries_.empty()) return false;
  entries_.pop_back();
  return true;
}

int64_t PrefixCache::bytes() const {
  const std::scoped_lock lock(mutex_);
  int64_t total = 0;
  for (const Entry& entry : entries_) total += entry.own_bytes;
  return total;
}

// Puts every scope's best entry before any scope's second, and so on, so that a busy scope pushes
// out its own entries first.
void PrefixCache::take_turns() {
  for (auto round = entries_.begin(); round != entries_.end();) {
    auto next_round = round;
    for (auto entry = round; entry != entries_.end(); ++entry) {
      if (std::ranges::find(round, next_round, entry->scope, &Entry::scope) != next_round) continue;
      std::rotate(next_round++, entry, entry + 1);
    }
    round = next_round;
  }
}

void PrefixCache::evict(int64_t free_bytes) {
  take_turns();
  BlockTally all;
  for (const Entry& entry : entries_) all.add(entry.blocks);
  BlockTally kept;
  kept.add(entries_.front().blocks);
  entries_.front().own_bytes = kept.bytes();
  int64_t left = std::min(budget_, (free_bytes + all.bytes() - kept.bytes()) / 2);
  for (size_t index = 1; index < entries_.size();) {
    const int64_t cost = kept.cost_of(entries_[index].blocks);
    if (cost > left || index == kMaxEntries) {
      entries_.erase(entries_.begin() + static_cast<ptrdiff_t>(index));
    } else {
      kept.add(entries_[index].blocks);
      entries_[index].own_bytes = cost;
      left -= cost;
      ++index;
    }
  }
}

}  // namespace minnow::llm
