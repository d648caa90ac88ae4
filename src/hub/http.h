#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <string>
#include <string_view>

#include "base/function_ref.h"
#include "hub/hub.h"

namespace minnow::hub {

struct Response {
  std::string url;  // Where the redirects ended.
  int status = 0;
  std::map<std::string, std::string> headers;  // By name in lower case.

  [[nodiscard]] bool succeeded() const { return status == 200 || status == 206; }
  /// Empty if absent.
  [[nodiscard]] std::string header(const std::string& name) const;
  /// The hub's own words for a refusal, made fit to print. Empty if it gave none.
  [[nodiscard]] std::string cause() const;
};

struct Request {
  std::string url;
  double timeout_s = 0;    // The longest silence.
  int64_t first_byte = 0;  // If positive, a range is asked for; the server may ignore that.
  /// Takes the body of a successful response, piece by piece. What it throws ends the request.
  std::function<void(const Response&, std::string_view piece)> on_body;
};

/// A failure that a later attempt may not meet.
class TransientError : public Error {
 public:
  explicit TransientError(std::string_view cause, double wait_s = 0, bool rate_limit = false)
      : Error(ErrorCode::kNetwork, "{}", cause), wait_s_(wait_s), rate_limit_(rate_limit) {}

  /// What the server asked for.
  [[nodiscard]] double wait_s() const { return wait_s_; }
  [[nodiscard]] bool is_rate_limit() const { return rate_limit_; }

 private:
  double wait_s_;
  bool rate_limit_;
};

/// GET requests over one kept connection. `settings` and `monitor` must outlive it.
class HttpClient {
 public:
  HttpClient(const Settings& settings, const Monitor& monitor);

  /// The endpoint's address for `path`, which starts with a slash.
  [[nodiscard]] std::string url_of(std::string_view path) const;

  /// Follows redirects. A broken connection, a 429 or a 5xx throws TransientError. If the hub
  /// refuses the token but answers without it, there is a warning, and it is not sent again.
  Response get(const Request& request);

  /// Why the token is not being sent; empty if it is, or if there is none.
  [[nodiscard]] const std::string& token_refusal() const { return token_refusal_; }
  /// Takes over another client's token_refusal().
  void withhold_token(const std::string& refusal) { token_refusal_ = refusal; }

  /// Repeats `attempt` while it throws TransientError, waiting longer each time, or as long as the
  /// server asks. The counts of failures and of seconds start again whenever `progress` reaches a
  /// new height.
  void retry(FunctionRef<void()> attempt, FunctionRef<int64_t()> progress);

 private:
  [[nodiscard]] bool sends_token_to(const std::string& url) const;
  Response get_step(const Request& request, const std::string& url);
  Response get_once(const Request& request, const std::string& url, bool with_token);
  void configure(const Request& request, const std::string& url, bool with_token);

  const Settings& settings_;
  const Monitor& monitor_;
  std::string endpoint_;
  std::shared_ptr<void> curl_;
  std::string token_refusal_;
  bool ever_answered_ = false;
};

/// `reference` as seen from the page at `base`. Only HTTP and HTTPS are allowed, and no step from
/// HTTPS down to HTTP.
[[nodiscard]] std::string resolve_url(const std::string& base, const std::string& reference);

/// Percent-encodes all but the unreserved characters and those in `kept`.
[[nodiscard]] std::string encode_url_part(std::string_view text, std::string_view kept = "");

/// Sleeps, but throws kCancelled as soon as it is asked to stop.
void pause(double seconds, const Monitor& monitor);

}  // namespace minnow::hub
