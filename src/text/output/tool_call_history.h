#pragma once

#include <string>

#include "base/json_fwd.h"
#include "text/output/reply_form.h"

// Rewrites OpenAI-style messages for templates that cannot show them as they are. A message that
// is malformed is left for the template to report.

namespace minnow::text {

/// Writes calls into the assistant's text, and results as the user's turns, unless it
/// `keeps_results`. Here and below, `form` is the generic one or one that follows from its tags.
void write_calls_as_text(Json& messages, const CallForm& form = generic_calls(),
                         bool keeps_results = false);

/// Adds the tools, and how to call them, to the system message. If the chat has none, it gets one
/// that begins with `default_system`. The instructions go into a binary member of the message,
/// which a template takes as the end of the content, and whose tags are tokens.
void describe_tools(Json& messages, const Json& tools, const std::string& default_system,
                    const CallForm& form = generic_calls());

/// The same for one tool, whose arguments are to be the whole answer. Small models that are shown a
/// schema and a specimen call make values up, so it names the arguments in plain words.
void ask_for_arguments(Json& messages, const Json& tool, const std::string& default_system);

/// Gives each of a turn's several calls a turn of its own, followed by its result.
void separate_calls(Json& messages);

/// Moves what the assistant said beside a call to the end of its reasoning, if it has any. A
/// template with channels has one place for the two, and refuses a message that has both.
void join_preambles_to_reasoning(Json& messages);

/// Gives the chat an empty first turn of the user's, unless it opens with one.
void open_with_user(Json& messages);

/// Joins neighbouring messages of the user's, and of the assistant's, so that the two take turns.
void join_neighbours(Json& messages);

}  // namespace minnow::text
