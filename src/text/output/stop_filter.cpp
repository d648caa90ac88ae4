#include "text/output/stop_filter.h"

#include <algorithm>
#include <utility>

#include "base/utf8.h"

namespace minnow::text {

size_t StopFilter::Stop::advanced(size_t length, char byte) const {
  while (length > 0 && text[length] != byte) length = fallback[length - 1];
  return text[length] == byte ? length + 1 : 0;
}

StopFilter::StopFilter(const std::vector<std::string>& stops) {
  for (const std::string& text : stops) {
    if (text.empty()) continue;
    // A malformed stop string could otherwise cut the stream inside a character.
    Stop stop{.text = repair_utf8(text), .fallback = {0}};
    for (size_t i = 1; i < stop.text.size(); ++i) {
      stop.fallback.push_back(stop.advanced(stop.fallback.back(), stop.text[i]));
    }
    stops_.push_back(std::move(stop));
  }
  // Of those that end at the same byte, the longest starts first.
  std::ranges::sort(stops_, std::greater(), [](const Stop& stop) { return stop.text.size(); });
}

std::string StopFilter::push(std::string_view text) {
  if (matched_) return {};
  for (const char byte : text) {
    held_ += byte;
    for (Stop& stop : stops_) {
      stop.seen = stop.advanced(stop.seen, byte);
      if (stop.seen < stop.text.size()) continue;
      matched_ = stop.text;
      held_.resize(held_.size() - stop.seen);
      return std::exchange(held_, {});
    }
  }
  size_t keep = 0;
  for (const Stop& stop : stops_) keep = std::max(keep, stop.seen);
  std::string released = held_.substr(0, held_.size() - keep);
  held_.erase(0, released.size());
  return released;
}

std::string StopFilter::finish() {
  for (Stop& stop : stops_) stop.seen = 0;
  return std::exchange(held_, {});
}

}  // namespace minnow::text
