# shellcheck shell=bash disable=SC2154  # scripts/package sets the variables.
# Builds the static libraries of $port into $prefix, from Debian's source packages. A recipe runs in
# its unpacked sources. Libraries that need no configuring are compiled directly, since their
# configure scripts take longer than the compiler.

# static_library NAME "FLAGS" SOURCE...
static_library() {
  local flags
  read -ra flags <<<"$2"
  # shellcheck disable=SC2016
  printf '%s\0' "${@:3}" | xargs -0 -P "$(nproc)" -I{} \
    ccache "$prefix/bin/cc" -O2 -fPIC -fvisibility=hidden -ffunction-sections -w "-I$prefix/include" \
    "${flags[@]}" -c {} -o {}.o
  rm -f "$prefix/lib/lib$1.a"
  printf '%s.o\0' "${@:3}" | xargs -0 "$prefix/bin/ar" qcs "$prefix/lib/lib$1.a"
}

# cmake_library OPTION...: configures the sources' own build in `objects`.
cmake_library() {
  cmake -S . -B objects -G Ninja --toolchain "$root/cmake/ports/$port.cmake" \
    "-DMINNOW_PORT_PREFIX=$prefix" -DCMAKE_BUILD_TYPE=None -DBUILD_SHARED_LIBS=OFF \
    "-DCMAKE_C_FLAGS=-O2 -DNDEBUG -fPIC -fvisibility=hidden -ffunction-sections -w" \
    -DCMAKE_C_COMPILER_LAUNCHER=ccache "$@"
}

# describe NAME "LIBS" ["CFLAGS"]: tells pkg-config of a library.
describe() {
  printf '%s\n' "Name: $1" "Description: $1" "Version: $version" \
    "Libs: -L$prefix/lib $2" "Cflags: -I$prefix/include ${3:-}" >"$prefix/lib/pkgconfig/$1.pc"
}

# describe_to_cmake PACKAGE TARGET [ARCHIVE]: tells find_package of a library.
describe_to_cmake() {
  mkdir -p "$prefix/lib/cmake/$1"
  cat >"$prefix/lib/cmake/$1/$1Config.cmake" <<END
if(NOT TARGET $2)
  add_library($2 INTERFACE IMPORTED)
  set_target_properties($2 PROPERTIES
    INTERFACE_INCLUDE_DIRECTORIES "$prefix/include" INTERFACE_LINK_LIBRARIES "${3:-}")
endif()
END
  # The version is the one that the Linux build accepts.
  echo 'set(PACKAGE_VERSION_COMPATIBLE TRUE)' >"$prefix/lib/cmake/$1/$1ConfigVersion.cmake"
}

headers() { install -D -m 644 -t "$prefix/include/$1" "${@:2}"; }

build_fmtlib() {
  ccache "$prefix/bin/c++" -std=c++20 -O2 -fPIC -fvisibility=hidden -w -Iinclude -c src/format.cc -o format.o
  "$prefix/bin/ar" rcs "$prefix/lib/libfmt.a" format.o
  headers fmt include/fmt/*.h
  describe_to_cmake fmt fmt::fmt "$prefix/lib/libfmt.a"
}

build_zlib() {
  static_library z '' adler32.c compress.c crc32.c deflate.c inf*.c trees.c uncompr.c zutil.c
  headers . zlib.h zconf.h
  describe zlib -lz
}

build_libpng1.6() {
  cp scripts/pnglibconf.h.prebuilt pnglibconf.h
  rm pngtest.c
  static_library png '-I. -DPNG_ARM_NEON_OPT=0' png*.c
  headers . png.h pngconf.h pnglibconf.h
  describe libpng '-lpng -lz'
}

build_libjpeg-turbo() {
  cmake_library -DENABLE_SHARED=OFF -DCMAKE_ASM_NASM_COMPILER=nasm "-DCMAKE_INSTALL_PREFIX=$prefix"
  # This archive holds libjpeg as well.
  ninja -C objects turbojpeg-static
  cp objects/libturbojpeg.a "$prefix/lib"
  headers . turbojpeg.h jpeglib.h jerror.h jmorecfg.h objects/jconfig.h
  describe libturbojpeg -lturbojpeg
  describe libjpeg -lturbojpeg
}

build_libwebp() {
  static_library webp '-I. -DNDEBUG -DWEBP_EXTERN=extern' src/{dec,demux,dsp,enc,mux,utils}/*.c sharpyuv/*.c
  headers webp src/webp/*.h
  for name in libwebp libwebpmux libwebpdemux; do describe "$name" -lwebp; done
}

build_lcms2() {
  static_library lcms2 '-Iinclude -DNDEBUG' src/*.c
  headers . include/lcms2.h
  describe lcms2 -llcms2 -DCMS_NO_REGISTER_KEYWORD
}

build_utf8proc() {
  static_library utf8proc -DUTF8PROC_STATIC utf8proc.c
  headers . utf8proc.h
  describe libutf8proc -lutf8proc -DUTF8PROC_STATIC
}

build_pcre2() {
  # macOS lets a program make code only with an entitlement.
  local jit=ON
  [[ $port != macos ]] || jit=OFF
  cmake_library "-DPCRE2_SUPPORT_JIT=$jit" -DPCRE2_BUILD_PCRE2GREP=OFF -DPCRE2_BUILD_TESTS=OFF
  ninja -C objects pcre2-8-static
  cp objects/libpcre2-8.a "$prefix/lib"
  headers . objects/pcre2.h
  describe libpcre2-8 -lpcre2-8 -DPCRE2_STATIC
}

# Only BLAKE2b is used, but starting the library touches most of the rest.
build_libsodium() {
  local include=src/libsodium/include sources flags libs=-lsodium
  flags="-I$include/sodium -DCONFIGURED -DSODIUM_STATIC -DNATIVE_LITTLE_ENDIAN -DHAVE_TI_MODE"
  if [[ $port == windows ]]; then
    flags+=$(printf ' -DHAVE_%s' CPUID {EMM,PMM,TMM,SMM,AVX,AVX2}INTRIN_H)
    # This lets it detect AVX2. Elsewhere it would call for assembly that is not for Windows.
    sed -i '1i #define HAVE_AVX_ASM 1' src/libsodium/sodium/runtime.c
    libs+=' -ladvapi32'
  else
    flags+=' -DHAVE_PTHREAD -D_GNU_SOURCE'
  fi
  sed -E "s/@VERSION@/$version/; s/@SODIUM_LIBRARY_MINIMAL_DEF@//; s/@[A-Z_]+@/0/" \
    "$include/sodium/version.h.in" >"$include/sodium/version.h"
  mapfile -t sources < <(find src/libsodium -name '*.c' | sort)
  static_library sodium "$flags" "${sources[@]}"
  headers . "$include/sodium.h"
  headers sodium "$include"/sodium/*.h
  describe libsodium "$libs" -DSODIUM_STATIC
}

build_mbedtls() {
  for option in THREADING_C THREADING_PTHREAD SHA256_USE_ARMV8_A_CRYPTO_IF_PRESENT; do
    python3 scripts/config.py set "MBEDTLS_$option"
  done
  for option in SELF_TEST DEBUG_C SSL_SRV_C; do python3 scripts/config.py unset "MBEDTLS_$option"; done
  static_library mbedtls '-Iinclude -Ilibrary' library/*.c
  headers mbedtls include/mbedtls/*.h
  headers psa include/psa/*.h
  describe mbedcrypto -lmbedtls
}

# musl reads only /etc/resolv.conf, which Android lacks. c-ares can be told of Termux's servers.
build_c-ares() {
  cmake_library -DCARES_STATIC=ON -DCARES_{SHARED,BUILD_TOOLS,INSTALL,THREADS}=OFF
  ninja -C objects
  cp objects/lib/libcares.a "$prefix/lib"
  cp objects/ares_build.h include
  headers . include/ares*.h
}

# shellcheck disable=SC2191  # The braces list options.
build_curl() {
  local options=(-DHTTP_ONLY=ON -DBUILD_CURL_EXE=OFF -DBUILD_EXAMPLES=OFF -DBUILD_TESTING=OFF
    -DBUILD_LIBCURL_DOCS=OFF -DBUILD_MISC_DOCS=OFF -DENABLE_CURL_MANUAL=OFF -DPICKY_COMPILER=OFF
    -DCURL_DISABLE_INSTALL=ON -DCURL_USE_PKGCONFIG=OFF -DCMAKE_UNITY_BUILD=ON -DCMAKE_UNITY_BUILD_BATCH_SIZE=40
    -DCURL_{ZLIB,BROTLI,ZSTD}=OFF -DCURL_USE_{LIBPSL,LIBSSH2,OPENSSL}=OFF -DUSE_{NGHTTP2,LIBIDN2}=OFF
    -DCURL_DISABLE_{ALTSVC,AWS,COOKIES,DOH,FORM_API,HSTS,MIME,NETRC,NTLM,WEBSOCKETS}=ON)
  local libs='-lcurl -lmbedtls' certificates=/etc/ssl/certs/ca-certificates.crt
  if [[ $port == windows ]]; then
    options+=(-DCURL_USE_SCHANNEL=ON -DENABLE_UNICODE=ON)
    libs='-lcurl -lws2_32 -liphlpapi -lbcrypt -lcrypt32 -lsecur32 -ladvapi32'
  else
    [[ $port != macos ]] || certificates=/etc/ssl/cert.pem
    options+=(-DCURL_USE_MBEDTLS=ON "-DMBEDTLS_INCLUDE_DIR=$prefix/include" -DCURL_CA_PATH=none
      "-DCURL_CA_BUNDLE=$certificates" -DMBED{TLS,X509,CRYPTO}"_LIBRARY=$prefix/lib/libmbedtls.a")
  fi
  if [[ $port == android ]]; then
    options+=(-DENABLE_ARES=ON "-DCARES_INCLUDE_DIR=$prefix/include" "-DCARES_LIBRARY=$prefix/lib/libcares.a")
    # musl's header declares `free`, which curl's joined sources would have made a macro by then.
    options+=('-DCMAKE_C_FLAGS_NONE=-include sched.h')
    libs+=' -lcares'
  elif [[ $port == macos ]]; then
    # Apple's frameworks are not to be had here. curl wants one only to reach IPv4 through NAT64.
    sed -i 's/if(APPLE AND NOT ENABLE_ARES)/if(FALSE)/' CMakeLists.txt
    sed -i '/define CURL_MACOS_CALL_COPYPROXIES/d' lib/curl_setup.h
  fi
  cmake_library "${options[@]}"
  ninja -C objects libcurl_static
  cp objects/lib/libcurl.a "$prefix/lib"
  headers curl include/curl/*.h
  describe libcurl "$libs" -DCURL_STATICLIB
}

# library NAME/SUITE [INPUT...]: runs build_NAME, unless it has run on the same inputs.
library() {
  local name=${1%/*} dsc version key stamp work=$prefix/work
  dsc=$(source_version "$1")
  version=${dsc#*_}
  version=${version%%[-+~]*}
  key=$({
    echo "$dsc $compiler_version"
    declare -f "build_$name" static_library cmake_library describe describe_to_cmake
    for input in "${@:2}"; do [[ ! -f $prefix/stamps/$input ]] || cat "$prefix/stamps/$input"; done
  } | sha256sum)
  stamp=$prefix/stamps/$name
  [[ -f $stamp && $(<"$stamp") == "$key" ]] && return
  echo "Building $name $version for $port" >&2
  rm -rf "$work" "$stamp"
  unpack_source "$1" "$work"
  # A subshell that is tested would go on after an error, so this one is waited for.
  (
    cd "$work" || exit
    "build_$name"
  ) >"$prefix/build.log" 2>&1 &
  wait $! || { tail -n 40 "$prefix/build.log" >&2; return 1; }
  cp "$work/debian/copyright" "$prefix/licences/$name.txt"
  rm -rf "$work"
  echo "$key" >"$stamp"
}

# host_headers PACKAGE NAME...: lends headers that are the same on every system.
host_headers() {
  local name
  for name in "${@:2}"; do ln -sfn "/usr/include/$name" "$prefix/include/$name"; done
  cp "/usr/share/doc/$1/copyright" "$prefix/licences/${1%-dev}.txt"
}

install_libraries() {
  local name
  mkdir -p "$prefix"/{include,lib/pkgconfig,stamps}
  host_headers libasio-dev asio asio.hpp
  host_headers libboost1.81-dev boost
  host_headers libcli11-dev CLI
  host_headers libflatbuffers-dev flatbuffers
  host_headers libjs-katex
  host_headers libjs-marked
  host_headers nlohmann-json3-dev nlohmann
  # A static program cannot load a GPU's driver.
  if [[ $port != android ]]; then
    host_headers libvulkan-dev vulkan vk_video
    host_headers opencl-c-headers CL
  fi
  if [[ ! -d $prefix/lib/cmake/nlohmann_json ]]; then
    describe_to_cmake Boost Boost::headers
    describe_to_cmake CLI11 CLI11::CLI11
    describe_to_cmake nlohmann_json nlohmann_json::nlohmann_json
  fi
  [[ $port != macos ]] || cp -u "$root/cmake/ports/libiconv.tbd" "$prefix/lib"

  for name in fmtlib zlib libjpeg-turbo libwebp lcms2 utf8proc pcre2 libsodium; do
    library "$name/bookworm"
  done
  library libpng1.6/bookworm zlib
  # Debian 12's Mbed TLS has no TLS 1.3, and its curl cannot use the newer one.
  [[ $port == windows ]] || library mbedtls/trixie
  [[ $port != android ]] || library c-ares/trixie
  library curl/trixie mbedtls c-ares
}
