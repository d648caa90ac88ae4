#include "text/output/channel_splitter.h"

#include <utility>

#include "base/ascii.h"
#include "text/output/reply_form.h"

namespace minnow::text {
namespace {

constexpr size_t kMaxHeaderWordsBytes = 512;  // A tool's name, and a few words.
constexpr std::string_view kRecipientKey = "to=";
constexpr std::string_view kAnalysisChannel = "analysis";

}  // namespace

SplitText ChannelSplitter::push(std::string_view text) {
  std::string body(text);
  if (place_ == Place::kHeader) {
    header_.words += text;
    if (words_fit_header()) return {};
    place_ = Place::kAnswer;
    body = std::exchange(header_, {}).words;
  }
  if (body.empty() || place_ == Place::kCall) return {.answer = std::move(body)};
  const bool follows = std::exchange(in_reasoning() ? has_reasoning_ : has_answer_, true);
  if (!std::exchange(body_has_text_, true) && follows) body.insert(0, "\n\n");
  if (in_reasoning()) return {.reasoning = std::move(body)};
  return {.answer = std::move(body)};
}

SplitText ChannelSplitter::push_tag(std::string_view tag) {
  if (place_ == Place::kHeader) {
    end_words();
    if (tag == kMessageBody) return begin_body();
  } else if (tag == kMessageBody || tag == kMessageType) {
    return {};  // It means nothing here.
  }
  place_ = Place::kHeader;
  body_has_text_ = false;
  if (tag == kMessageEnd) {
    header_ = {};
  } else {
    header_.last_tag = tag;
  }
  return {};
}

// Without a tag before them, words were only held back in case they named a recipient.
SplitText ChannelSplitter::finish() {
  Header header = std::exchange(header_, {});
  return {.answer = header.last_tag.empty() ? std::move(header.words) : ""};
}

bool ChannelSplitter::words_fit_header() const {
  const std::string_view words = trimmed_start(header_.words);
  const auto may_be = [&](std::string_view first) {
    return words.starts_with(first) || first.starts_with(words);
  };
  if (header_.words.size() > kMaxHeaderWordsBytes) return false;
  if (header_.last_tag.empty()) return may_be(kRecipientKey);
  if (header_.last_tag == kMessageStart) return may_be("assistant");
  return header_.last_tag != kMessageChannel || may_be(kAnalysisChannel) || may_be("commentary") ||
         may_be("final");
}

// The recipient may come before the channel or after it, and the type of the body may follow it.
void ChannelSplitter::end_words() {
  const std::string all = std::exchange(header_.words, {});
  std::string_view words = trimmed(all);
  if (header_.last_tag == kMessageChannel)
    header_.is_analysis = words.starts_with(kAnalysisChannel);
  const size_t key = words.find(kRecipientKey);
  if (key == std::string_view::npos) return;
  words.remove_prefix(key + kRecipientKey.size());
  words = words.substr(0, words.find('<'));
  for (const std::string_view type : {" json", " code"}) {
    if (words.ends_with(type)) words.remove_suffix(type.size());
  }
  header_.recipient = trimmed(words);
}

SplitText ChannelSplitter::begin_body() {
  const Header header = std::exchange(header_, {});
  if (header.recipient.empty() || !may_call_) {
    place_ = header.is_analysis ? Place::kReasoning : Place::kAnswer;
    return {};
  }
  place_ = Place::kCall;
  const CallForm& form = channel_calls();
  constexpr std::string_view kNamespace = "functions.";
  std::string_view name = header.recipient;
  if (name.starts_with(kNamespace)) name.remove_prefix(kNamespace.size());
  return {.answer =
              std::string(form.open).append(form.before_name).append(name).append(form.after_name)};
}

}  // namespace minnow::text
