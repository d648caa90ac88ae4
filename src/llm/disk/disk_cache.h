#pragma once

#include <condition_variable>
#include <cstdint>
#include <deque>
#include <future>
#include <memory>
#include <mutex>
#include <optional>
#include <set>
#include <string>
#include <string_view>
#include <vector>

#include "base/memory_claims.h"
#include "llm/disk/model_key.h"
#include "llm/disk/stored_prefixes.h"

namespace minnow::llm {

/// Keeps one model's states in a folder, for this process and for later ones. It reads and writes
/// on threads of its own, and a fault of the disk costs only time and a warning. Scopes share the
/// folder's size and nothing else. Any thread may use it.
class DiskCache {
 public:
  using Found = FoundState;

  /// A look-up in progress. Destroying it cancels it.
  class Fetch {
   public:
    ~Fetch() { cancel_.cancel(); }

    [[nodiscard]] bool done() const;
    /// Waits a moment for it to be done.
    void wait() const;
    [[nodiscard]] Found take() { return result_.get(); }

   private:
    friend class DiskCache;

    CancelToken cancel_;
    std::future<Found> result_;  // Last, since it joins the thread.
  };

  /// The model's settings name the folder. Throws if that is unusable, or the model is on a GPU.
  explicit DiskCache(std::shared_ptr<const Model> model);
  /// Finishes the writing first.
  ~DiskCache();

  /// Starts to look for more of `wanted` than the `held` rows that the caller has. Null means that
  /// there is too little to gain. The result must not outlive the cache.
  [[nodiscard]] std::unique_ptr<Fetch> fetch(const Transcript& wanted, std::string_view scope,
                                             int64_t held);

  /// Queues a fork of `state`, which has taken in a prefix of `transcript`. It is dropped if the
  /// disk falls far behind, or memory runs short. Its first `known_rows` came from a cache, or have
  /// been offered before.
  void save(const Transcript& transcript, std::string_view scope, State& state, int64_t known_rows);

  /// Warns of what has gone wrong since the last call. Each kind of fault is told only once.
  void report_faults(const Monitor& monitor);
  /// Waits for all that is queued to be written, and reports any faults.
  void flush(const Monitor& monitor);

 private:
  struct Job {
    Transcript transcript;
    std::string scope;
    std::unique_ptr<State> state;
    int64_t known_rows = 0;
  };

  [[nodiscard]] StoredPrefixes prefixes_of(const Transcript& transcript, std::string_view scope,
                                           StateListing listing, const CancelToken* cancel);
  template <typename Work>
  void noting_faults(std::string_view consequence, const Work& work);
  void write_jobs();
  bool drop_last_job();

  std::shared_ptr<const Model> model_;
  StateFolder folder_;
  ModelKey key_;

  std::mutex mutex_;
  std::condition_variable changed_;
  std::deque<Job> jobs_;
  bool writing_ = false;
  bool stopping_ = false;
  std::set<std::string_view> consequences_told_;
  std::vector<std::string> warnings_;

  Expendable expendable_{[this] { return drop_last_job(); }};
  std::future<void> writer_;  // Last, since it joins the thread.
};

}  // namespace minnow::llm
