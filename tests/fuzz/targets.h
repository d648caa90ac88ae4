#pragma once

#include <array>
#include <cstddef>
#include <filesystem>
#include <string_view>

#include "base/error.h"
#include "base/function_ref.h"

// Each target takes any bytes. It may return, or throw an Error that blames the input. All else is
// a finding: another exception, a failed MINNOW_ASSERT, a sanitizer's report, or too much time or
// memory. seeds.py writes inputs in these forms.

namespace minnow::fuzz {

/// An input, cut at each line "--part--". Those that it lacks are empty.
using Parts = std::array<std::string_view, 4>;

/// An .mnn graph; its weight file; the rows of the pass in a byte, then integers for its inputs.
void fuzz_graph(const Parts& parts);
/// An .mnn graph of layers; its weight file.
void fuzz_weights(const Parts& parts);
/// A header; the data; an index. With no data, the first is the whole file.
void fuzz_safetensors(const Parts& parts);
/// A GGUF file up to its tensors; a text. The tensors' bytes are made up.
void fuzz_gguf(const Parts& parts);
/// A tokenizer's file; a text; a model_type.
void fuzz_tokenizers(const Parts& parts);
/// A template; its variables as JSON.
void fuzz_jinja(const Parts& parts);
/// A JSON Schema; a text that may fit it.
void fuzz_schemas(const Parts& parts);
/// A reply; the tools as JSON; the row of call_forms() in a byte, then the sizes of the reply's
/// pieces.
void fuzz_tool_calls(const Parts& parts);
/// What a client sends; and, if that is a head without its end, the body.
void fuzz_requests(const Parts& parts);
/// The file.
void fuzz_saved_chats(const Parts& parts);
/// "profile" or "resume", then the file. Or "packed", then bits to flip from the end of the
/// file; its list of sources; its stamp.
void fuzz_caches(const Parts& parts);

/// A folder of this process's own.
[[nodiscard]] const std::filesystem::path& scratch();

/// Writes a file in scratch(), without write_file's wait for the disk.
std::filesystem::path scratch_file(std::string_view name, std::string_view contents);

/// For what must not fail once the input has been accepted: makes any Error a finding.
void must_succeed(FunctionRef<void()> action);

/// False if `action` throws an Error that blames the input.
[[nodiscard]] bool is_accepted(FunctionRef<void()> action);

}  // namespace minnow::fuzz
