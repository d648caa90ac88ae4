# Writes OUTPUT, which defines source_digest(): a hash of COMPILER and of the files that LIST names.

file(STRINGS ${LIST} files ENCODING UTF-8)
set(hashes "${COMPILER}")
foreach(file IN LISTS files)
  file(SHA256 ${file} hash)
  string(APPEND hashes ${hash})
endforeach()
string(SHA256 digest "${hashes}")
file(WRITE ${OUTPUT} "#include <string_view>

namespace minnow::llm {
std::string_view source_digest() { return \"${digest}\"; }
}  // namespace minnow::llm
")
