#include "text/grammar/string_formats.h"

#include <fmt/core.h>

#include <map>

namespace minnow::text::grammar {
namespace {

std::string date_pattern() {
  const std::string fourth = "(0[48]|[2468][048]|[13579][26])";
  const std::string year = R"(([1-9]\d{3}|0[1-9]\d\d|00[1-9]\d|000[1-9]))";
  const std::string day = R"(((0[1-9]|1[0-2])-(0[1-9]|1\d|2[0-8])|(0[13-9]|1[0-2])-(29|30)|)"
                          R"((0[13578]|1[02])-31))";
  return "(" + year + "-" + day + R"(|(\d\d)" + fourth + "|" + fourth + "00)-02-29)";
}

std::string duration_pattern() {
  const std::string time = R"(T(#H(#M(#S)?)?|#M(#S)?|#S))";
  const std::string whole = "P((#D|#M(#D)?|#Y(#M(#D)?)?)(" + time + ")?|" + time + "|#W)";
  std::string pattern;
  for (const char c : whole) {
    pattern += c == '#' ? R"(\d{1,9})" : std::string(1, c);
  }
  return pattern;
}

std::string ipv6_pattern() {
  const auto groups = [](int least, int most) {
    return fmt::format("([0-9a-fA-F]{{1,4}}(:[0-9a-fA-F]{{1,4}}){{{},{}}})", least - 1, most - 1);
  };
  std::string pattern = groups(8, 8) + "|::" + groups(1, 7) + "?|" + groups(7, 7) + "::";
  for (int before = 1; before < 7; ++before) {
    pattern += "|" + groups(before, before) + "::" + groups(1, 7 - before) + "?";
  }
  return pattern;
}

std::map<std::string_view, std::string> all_formats() {
  const std::string hours = R"(([01]\d|2[0-3]):[0-5]\d)";
  const std::string time = hours + R"(:[0-5]\d(\.\d{1,9})?(Z|[+-])" + hours + ")";
  const std::string octet = R"((25[0-5]|2[0-4]\d|1\d\d|[1-9]?\d))";
  const std::string ipv4 = octet + R"((\.)" + octet + "){3}";
  const std::string word = "[A-Za-z0-9]+(-[A-Za-z0-9]+)*";
  const std::string label = "[A-Za-z0-9]([A-Za-z0-9-]{0,38}[A-Za-z0-9])?";
  const std::string host = label + R"((\.)" + label + "){0,5}";
  const std::string email = R"([\w%+'-]+(\.[\w%+'-]+)*@()" + word + R"(\.)+[A-Za-z]{2,24})";
  const std::string plain = R"(([\w.~!$&'()*+,;=:@-]|%[0-9a-fA-F]{2}))";
  const std::string path = "(/" + plain + "*)*";
  const std::string ending = R"((\?()" + plain + "|[/?])*)?(#(" + plain + "|[/?])*)?";
  const std::string uri = "([a-z][a-z0-9+.-]{0,15}://" + word + R"((\.)" + word +
                          R"()*(:[1-9]\d{0,3}|:[1-5]\d{4})?|file:///|(mailto|urn|tel|data):)" +
                          plain + "+)" + path + ending;
  const std::string reference = uri + R"(|/?([\w.~-]+)" + path + ")?" + ending;
  const auto uuid = [](const std::string& version, const std::string& variant) {
    return "[0-9a-fA-F]{8}-[0-9a-fA-F]{4}-" + version + "[0-9a-fA-F]{3}-" + variant +
           "[0-9a-fA-F]{3}-[0-9a-fA-F]{12}";
  };
  const std::string pointer = "(/([^~/]|~[01])*)*";
  return {{"date", date_pattern()},
          {"time", time},
          {"date-time", date_pattern() + "T" + time},
          {"duration", duration_pattern()},
          {"email", email},
          {"idn-email", email},
          {"hostname", host},
          {"idn-hostname", host},
          {"ipv4", ipv4},
          {"ipv6", ipv6_pattern()},
          {"ipvanyaddress", ipv4 + "|" + ipv6_pattern()},
          {"uri", uri},
          {"url", uri},
          {"iri", uri},
          {"uri-reference", reference},
          {"iri-reference", reference},
          {"uuid", uuid("[0-9a-fA-F]", "[0-9a-fA-F]")},
          {"uuid1", uuid("1", "[89abAB]")},
          {"uuid3", uuid("3", "[89abAB]")},
          {"uuid4", uuid("4", "[89abAB]")},
          {"uuid5", uuid("5", "[89abAB]")},
          {"uuid6", uuid("6", "[89abAB]")},
          {"uuid7", uuid("7", "[89abAB]")},
          {"uuid8", uuid("8", "[89abAB]")},
          {"json-pointer", pointer},
          {"relative-json-pointer", R"((0|[1-9]\d*)(#|)" + pointer + ")"}};
}

}  // namespace

std::optional<std::string> format_pattern(std::string_view name) {
  static const std::map<std::string_view, std::string> kFormats = all_formats();
  const auto found = kFormats.find(name == "datetime" || name == "date_time" ? "date-time" : name);
  if (found == kFormats.end()) return std::nullopt;
  return "^(" + found->second + ")$";
}

}  // namespace minnow::text::grammar
