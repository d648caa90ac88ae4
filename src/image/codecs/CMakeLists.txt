pkg_check_modules(CODECS REQUIRED IMPORTED_TARGET libturbojpeg libpng libwebp libwebpmux)
minnow_library(codecs PUBLIC minnow_image PRIVATE PkgConfig::CODECS ${CMAKE_DL_LIBS})
target_compile_definitions(minnow_codecs PUBLIC MINNOW_HAS_CODECS)

# libvips is not linked: vips.h says why.
pkg_check_modules(VIPS REQUIRED vips>=8.14)
target_include_directories(minnow_codecs SYSTEM PRIVATE ${VIPS_INCLUDE_DIRS})
target_compile_definitions(minnow_codecs PRIVATE
  MINNOW_LIBVIPS="$<IF:$<PLATFORM_ID:Darwin>,libvips.42.dylib,libvips.so.42>")
