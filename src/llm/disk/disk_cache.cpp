#include "llm/disk/disk_cache.h"

#include <algorithm>
#include <chrono>
#include <new>
#include <system_error>
#include <utility>

#include "base/background.h"

namespace minnow::llm {
namespace {

constexpr size_t kMostQueuedStates = 16;
constexpr std::chrono::milliseconds kLongestFetchWait(10);
constexpr std::string_view kNotReadWarning = "the prompt cache was not read";

std::shared_ptr<const Model> require_cpu_states(std::shared_ptr<const Model> model) {
  if (model->backend()->name() == "cpu") return model;
  throw Error(ErrorCode::kUnsupported,
              "the prompt cache works only on the CPU, and this model runs on {}; leave it out, or "
              "choose the back end cpu",
              model->backend()->name());
}

}  // namespace

bool DiskCache::Fetch::done() const {
  return result_.wait_for(std::chrono::seconds(0)) == std::future_status::ready;
}

void DiskCache::Fetch::wait() const { (void)result_.wait_for(kLongestFetchWait); }

DiskCache::DiskCache(std::shared_ptr<const Model> model)
    : model_(require_cpu_states(std::move(model))),
      folder_(model_->settings().prompt_cache, model_->settings().prompt_cache_mb << 20),
      key_(*model_),
      writer_(in_background([this] { write_jobs(); })) {}

DiskCache::~DiskCache() {
  const std::scoped_lock lock(mutex_);
  stopping_ = true;
  changed_.notify_all();
}

template <typename Work>
void DiskCache::noting_faults(std::string_view consequence, const Work& work) {
  const auto note = [&](const char* cause) {
    const std::scoped_lock lock(mutex_);
    if (!consequences_told_.insert(consequence).second) return;
    warnings_.push_back(fmt::format("{}: {}", consequence, cause));
  };
  try {
    try {
      work();
    } catch (const Error& error) {
      if (error.code() != ErrorCode::kCancelled) note(error.what());
    } catch (const std::system_error& error) {
      note(error.what());
    }
  } catch (const std::bad_alloc&) {
    return;  // A warning would need memory too.
  }
}

void DiskCache::report_faults(const Monitor& monitor) {
  std::unique_lock lock(mutex_);
  const std::vector<std::string> warnings = std::exchange(warnings_, {});
  lock.unlock();
  for (const std::string& warning : warnings) monitor.warn(warning);
}

StoredPrefixes DiskCache::prefixes_of(const Transcript& transcript, std::string_view scope,
                                      StateListing listing, const CancelToken* cancel) {
  const StateKey model = key_.get(folder_, listing, cancel);
  return {*model_, folder_, std::move(listing), transcript, prefix_keys(model, scope, transcript)};
}

std::unique_ptr<DiskCache::Fetch> DiskCache::fetch(const Transcript& wanted, std::string_view scope,
                                                   int64_t held) {
  if (wanted.size() - 1 - held < StoredPrefixes::kLeastRows) return nullptr;
  auto fetch = std::make_unique<Fetch>();
  const auto look_up = [this, wanted, held, scope = std::string(scope), cancel = &fetch->cancel_] {
    Found found;
    noting_faults(kNotReadWarning, [&] {
      StateListing listing = folder_.list();
      // With nothing to find, the first token need not wait for the model's files to be hashed.
      if (listing.empty()) return;
      found = prefixes_of(wanted, scope, std::move(listing), cancel).read(held, cancel);
    });
    return found;
  };
  noting_faults(kNotReadWarning, [&] { fetch->result_ = std::async(std::launch::async, look_up); });
  return fetch->result_.valid() ? std::move(fetch) : nullptr;
}

void DiskCache::save(const Transcript& transcript, std::string_view scope, State& state,
                     int64_t known_rows) {
  if (state.length() < StoredPrefixes::kLeastRows) return;
  Job job{transcript.prefix(state.length()), std::string(scope), state.fork(), known_rows};
  const std::scoped_lock lock(mutex_);
  if (jobs_.size() == kMostQueuedStates) return;
  jobs_.push_back(std::move(job));
  changed_.notify_all();
}

void DiskCache::flush(const Monitor& monitor) {
  std::unique_lock lock(mutex_);
  changed_.wait(lock, [this] { return jobs_.empty() && !writing_; });
  lock.unlock();
  report_faults(monitor);
}

void DiskCache::write_jobs() {
  while (true) {
    std::unique_lock lock(mutex_);
    writing_ = false;
    changed_.notify_all();
    changed_.wait(lock, [this] { return stopping_ || !jobs_.empty(); });
    if (jobs_.empty()) return;
    const Job job = std::move(jobs_.front());
    jobs_.pop_front();
    writing_ = true;
    lock.unlock();
    noting_faults("a prompt was not kept whole in the prompt cache", [&] {
      prefixes_of(job.transcript, job.scope, folder_.list(), nullptr)
          .write(job.state->save(), job.known_rows);
    });
  }
}

bool DiskCache::drop_last_job() {
  const std::scoped_lock lock(mutex_);
  if (jobs_.empty()) return false;
  jobs_.pop_back();
  changed_.notify_all();
  return true;
}

}  // namespace minnow::llm
