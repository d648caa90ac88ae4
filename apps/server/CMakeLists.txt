find_package(Boost 1.81 CONFIG REQUIRED)
find_path(MINNOW_ASIO_INCLUDE asio.hpp REQUIRED DOC "The headers of standalone Asio (libasio-dev)")

minnow_library(server PUBLIC minnow_engine PRIVATE Boost::headers)
target_include_directories(minnow_server PUBLIC ${PROJECT_SOURCE_DIR}/apps)
target_include_directories(minnow_server SYSTEM PRIVATE ${MINNOW_ASIO_INCLUDE})
# Every handler reports through a future, which needs no fence, and TSan cannot compile one.
target_compile_definitions(minnow_server PRIVATE ASIO_DISABLE_FENCED_BLOCK ASIO_NO_DEPRECATED)
# Sockets wait until they are ready, which Windows' completion ports cannot tell of a listener.
target_compile_definitions(minnow_server PRIVATE ASIO_DISABLE_IOCP)
if(WIN32)
  target_link_libraries(minnow_server PRIVATE ws2_32 mswsock)
endif()

find_file(MINNOW_MARKED marked.umd.min.js PATHS /usr/share/javascript/marked REQUIRED
          DOC "Version 4 of marked, the Markdown lexer of the web page (libjs-marked)")
find_file(MINNOW_KATEX katex.min.js PATHS /usr/share/javascript/katex REQUIRED
          DOC "KaTeX 0.16, which turns the web page's formulas into MathML (libjs-katex)")
file(GLOB page_files CONFIGURE_DEPENDS web/*)
list(APPEND page_files ${MINNOW_MARKED} ${MINNOW_KATEX})
set(page_source ${CMAKE_CURRENT_BINARY_DIR}/page_files.cpp)
add_custom_command(
  OUTPUT ${page_source}
  COMMAND ${CMAKE_COMMAND} "-DFILES=${page_files}" -DOUTPUT=${page_source} -P
          ${CMAKE_CURRENT_SOURCE_DIR}/embed_page.cmake
  DEPENDS ${page_files} embed_page.cmake
  VERBATIM)
target_sources(minnow_server PRIVATE ${page_source})
