#include <cctype>

#include "base/utf8.h"
#include "image/codecs/formats.h"

namespace minnow::image {
namespace {

// The first `limit` bytes, give or take a character, as XML text.
std::string xml_text(std::string_view value, size_t limit) {
  std::string text;
  while (!value.empty() && text.size() < limit) {
    const auto [code, bytes, status] = first_char(value);
    value.remove_prefix(bytes);
    if (code == '<' || code == '>' || code == '&' || code == '\r') {
      text += fmt::format("&#{};", static_cast<int>(code));
    } else {
      const bool allowed =
          code == '\t' || code == '\n' || (code >= ' ' && code != 0xFFFE && code != 0xFFFF);
      append_utf8(text, allowed ? code : kReplacementCharacter);
    }
  }
  return value.empty() ? text : text + "…";
}

std::string xml_name(std::string keyword) {
  for (char& letter : keyword) {
    if (std::isalnum(static_cast<uint8_t>(letter)) == 0) letter = '_';
  }
  const bool starts_well = !keyword.empty() && std::isdigit(static_cast<uint8_t>(keyword[0])) == 0;
  return starts_well ? keyword : "_" + keyword;
}

}  // namespace

std::string xmp_packet(const EncodeOptions& options, size_t max_bytes) {
  for (size_t limit = max_bytes; limit > 0; limit = limit * 7 / 8) {
    std::string packet = R"(<x:xmpmeta xmlns:x="adobe:ns:meta/">)"
                         R"(<rdf:RDF xmlns:rdf="http://www.w3.org/1999/02/22-rdf-syntax-ns#">)"
                         R"(<rdf:Description rdf:about="" xmlns:minnow="urn:minnow:picture:1:">)";
    for (const auto& [keyword, value] : options.text) {
      packet +=
          fmt::format("<minnow:{0}>{1}</minnow:{0}>", xml_name(keyword), xml_text(value, limit));
    }
    packet += "</rdf:Description></rdf:RDF></x:xmpmeta>";
    if (packet.size() <= max_bytes) return packet;
  }
  throw Error(ErrorCode::kInvalidArgument, "{} entries of text do not fit in the picture's file",
              options.text.size());
}

}  // namespace minnow::image
