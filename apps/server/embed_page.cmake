# Writes OUTPUT, a source file that defines page_files() of page.h as the contents of FILES.

set(entries "")
foreach(path IN LISTS FILES)
  get_filename_component(name "${path}" NAME)
  file(SIZE "${path}" size)
  file(READ "${path}" hex HEX)
  string(REGEX REPLACE "(..)" "\\\\x\\1" escaped "${hex}")
  string(APPEND entries "      {\"${name}\", {\"${escaped}\", ${size}}},\n")
endforeach()
file(WRITE "${OUTPUT}" "#include \"server/page.h\"

std::vector<minnow::server::PageFile> minnow::server::page_files() {
  return {\n${entries}  };
}
")
