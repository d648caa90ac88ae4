# Writes the kernel IN to OUT as a C++ string, with the files that it includes pasted in.
cmake_path(GET IN PARENT_PATH folder)
file(READ ${IN} source)
while(source MATCHES "#include \"([a-z/]+\\.kernel|parameters\\.h)\"")
  file(READ ${folder}/${CMAKE_MATCH_1} included)
  string(REPLACE "${CMAKE_MATCH_0}" "${included}" source "${source}")
endwhile()
file(WRITE ${OUT} "R\"kernel(${source})kernel\"\n")
