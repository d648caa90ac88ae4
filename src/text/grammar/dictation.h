#pragma once

#include <string>
#include <string_view>

#include "text/grammar/automaton.h"

namespace minnow::text::grammar {

/// The text that must follow `state`, up to the next real choice. Padding is no such choice: it is
/// filled in as `written`, the end of the text so far, has it between the same two characters.
///
/// If a schema requires "name" and then "city", both strings, `{"name":"Ann"` is followed by
/// `, "city":"`, and `{ "name": "Ann",` by ` "city": "`.
[[nodiscard]] std::string dictation(Automaton& automaton, StateId state, std::string_view written);

}  // namespace minnow::text::grammar
