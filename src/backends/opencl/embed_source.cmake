# Writes the kernel IN to OUT as a C++ string, with the files that it includes pasted in from FOLDER.
file(READ ${IN} source)
while(source MATCHES "#include \"([a-z_/]+\\.kernel|parameters\\.h)\"")
  file(READ ${FOLDER}/${CMAKE_MATCH_1} included)
  string(REPLACE "${CMAKE_MATCH_0}" "${included}" source "${source}")
endwhile()
file(WRITE ${OUT} "R\"kernel(${source})kernel\"\n")
