pkg_check_modules(CODECS REQUIRED IMPORTED_TARGET libturbojpeg libpng libwebp libwebpdemux
                  libwebpmux libexif)
minnow_library(codecs PUBLIC minnow_image PRIVATE PkgConfig::CODECS)
target_compile_definitions(minnow_codecs PUBLIC MINNOW_HAS_CODECS)
