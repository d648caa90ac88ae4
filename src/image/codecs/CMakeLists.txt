option(MINNOW_VIPS "Read pictures with libvips, where it is installed at run time" ON)

pkg_check_modules(CODECS REQUIRED IMPORTED_TARGET
  libturbojpeg libjpeg libpng libwebp libwebpmux libwebpdemux lcms2)
if(MINNOW_VIPS)
  minnow_library(codecs FOLDERS vips PUBLIC minnow_image PRIVATE PkgConfig::CODECS)
  # libvips is not linked: vips/vips.h says why.
  pkg_check_modules(VIPS REQUIRED vips>=8.14)
  target_include_directories(minnow_codecs SYSTEM PRIVATE ${VIPS_INCLUDE_DIRS})
else()
  minnow_library(codecs FOLDERS no_vips PUBLIC minnow_image PRIVATE PkgConfig::CODECS)
endif()
target_compile_definitions(minnow_codecs PUBLIC MINNOW_HAS_CODECS)
