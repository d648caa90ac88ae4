#pragma once

#include <string>

#include "hub/http.h"
#include "hub/listing.h"

namespace minnow::hub {

/// One model's repository on the hub. `settings` and `monitor` must outlive it.
class Remote {
 public:
  /// Throws kNotFound when offline.
  Remote(std::string repository, const Settings& settings, const Monitor& monitor);

  /// Sets the plan's commit and listing to those that the revision has now.
  void look_up(const std::string& revision, Plan& plan);

  /// One attempt at a file of the plan from `first_byte` on. Returns false if the hub refuses that
  /// range.
  bool read(const Plan& plan, const RemoteFile& file, int64_t first_byte,
            decltype(Request::on_body) on_body);

  [[nodiscard]] HttpClient& http() { return http_; }

 private:
  [[nodiscard]] std::string commit_of(const std::string& revision);
  [[nodiscard]] Listing listing(const std::string& commit);
  Response get_page(const std::string& url, std::string& body);
  [[nodiscard]] std::string quoted(const std::string& cause) const;
  [[noreturn]] void refused(const Response& response) const;
  [[noreturn]] void gated(const std::string& cause) const;

  std::string repository_;
  const Settings& settings_;
  HttpClient http_;
};

}  // namespace minnow::hub
