#include "server/page.h"

namespace minnow::server {
namespace {

// Even if a model's output did become markup, it could run nothing and reach no other site.
constexpr const char* kContentPolicy =
    "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self' data: blob:; "
    "connect-src 'self'; manifest-src 'self'; base-uri 'none'; form-action 'none'; "
    "frame-ancestors 'none'";

std::string_view page_media_type(std::string_view name) {
  if (name.ends_with(".html")) return "text/html; charset=utf-8";
  if (name.ends_with(".css")) return "text/css; charset=utf-8";
  if (name.ends_with(".js")) return "text/javascript; charset=utf-8";
  if (name.ends_with(".svg")) return "image/svg+xml";
  if (name.ends_with(".png")) return "image/png";
  if (name.ends_with(".webmanifest")) return "application/manifest+json";
  return "application/octet-stream";
}

}  // namespace

bool serve_page(Exchange& exchange) {
  const RequestHead& head = exchange.head();
  if (head.method != "GET") return false;
  const std::string name = head.path == "/" ? "index.html" : head.path.substr(1);
  for (const PageFile& file : page_files()) {
    if (file.name != name) continue;
    exchange.set_header("Content-Security-Policy", kContentPolicy);
    exchange.set_header("Referrer-Policy", "no-referrer");
    exchange.respond(200, page_media_type(name), file.bytes);
    return true;
  }
  return false;
}

}  // namespace minnow::server
