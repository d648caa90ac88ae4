# Only FlatBuffers' headers are used: its library is for parsing schemas and text.
find_program(FLATC flatc REQUIRED)
find_path(FLATBUFFERS_INCLUDE_DIR flatbuffers/flatbuffers.h REQUIRED)

set(generated ${CMAKE_CURRENT_BINARY_DIR}/generated)
add_custom_command(
  OUTPUT ${generated}/formats/mnn/schema_generated.h
  COMMAND ${FLATC} --cpp --scoped-enums --gen-object-api --reflect-types
          -o ${generated}/formats/mnn ${CMAKE_CURRENT_SOURCE_DIR}/schema.fbs
  DEPENDS schema.fbs)

# Link this to include "formats/mnn/schema_generated.h".
add_library(minnow_mnn_schema INTERFACE ${generated}/formats/mnn/schema_generated.h)
target_include_directories(minnow_mnn_schema SYSTEM INTERFACE ${generated}
                                                              ${FLATBUFFERS_INCLUDE_DIR})
if(MINNOW_PORT STREQUAL "android")
  # FlatBuffers would call strtoll_l, which musl lacks.
  target_compile_definitions(minnow_mnn_schema INTERFACE FLATBUFFERS_LOCALE_INDEPENDENT=0)
endif()

minnow_library(mnn FOLDERS lower PUBLIC minnow_graph PRIVATE minnow_mnn_schema)
