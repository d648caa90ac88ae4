# shellcheck shell=bash disable=SC2154  # scripts/package sets the variables.
# Gives $prefix/bin the programs cc, c++, ar and ranlib of $port, and keeps their runtimes' licences.

# tool NAME COMMAND...: an unchanged file keeps its time, by which ccache knows a compiler.
tool() {
  local file=$prefix/bin/$1 text
  text=$(printf '#!/usr/bin/env bash\n# %s\nexec %s"$@"' "$compiler_version" "$(printf '%q ' "${@:2}")")
  [[ -f $file && $(<"$file") == "$text" ]] && return
  echo "$text" >"$file"
  chmod +x "$file"
}

install_mingw() {
  local triple=x86_64-w64-mingw32
  install_packages windows
  compiler_version=$(dpkg-query -W -f '${Version}' g++-mingw-w64-x86-64-posix)
  tool cc "/usr/bin/$triple-gcc-posix"
  tool c++ "/usr/bin/$triple-g++-posix"
  # GNU's archiver takes minutes over unoptimised objects.
  tool ar llvm-ar-22
  tool ranlib llvm-ranlib-22
  # Debian's g++ ignores -fuse-ld, so lld takes the place of the program that starts its linker.
  tool collect2 ld.lld-22
  cp /usr/share/doc/mingw-w64-common/copyright "$prefix/licences/mingw-w64.txt"
  cp /usr/share/doc/gcc-mingw-w64-base/copyright "$prefix/licences/gcc-runtime.txt"
}

# install_zig TARGET BASE_CPU [FLAG...]
install_zig() {
  local venv=$cache/zig home zig part
  install_python zig
  home=$(echo "$venv"/lib/python3*/site-packages/ziglang)
  zig=(env "ZIG_GLOBAL_CACHE_DIR=$cache/zig-objects" "ZIG_LOCAL_CACHE_DIR=$cache/zig-objects")
  compiler_version=$(cat "$root/scripts/requirements/zig.txt" "$root/scripts/ports/zig-clang" | sha256sum)
  cp "$root/scripts/ports/zig-clang" "$prefix/bin/.zig-clang"
  mv "$prefix/bin/.zig-clang" "$prefix/bin/zig-clang"
  tool cc "${zig[@]}" "$prefix/bin/zig-clang" "$home/zig" cc "$@"
  tool c++ "${zig[@]}" "$prefix/bin/zig-clang" "$home/zig" c++ "$@"
  tool ar "$home/zig" ar
  tool ranlib "$home/zig" ranlib
  for part in libcxx libcxxabi libunwind; do
    cp "$home/lib/$part/LICENSE.TXT" "$prefix/licences/$part.txt"
  done
  cp "$home/LICENSE" "$prefix/licences/zig-runtime.txt"
  [[ $1 != *-musl ]] || cp "$home/lib/libc/musl/COPYRIGHT" "$prefix/licences/musl.txt"
}

install_toolchain() {
  mkdir -p "$prefix"/{bin,licences}
  case $port in
    windows) install_mingw ;;
    # Android starts only position-independent programs. zig builds its C and C++ libraries anew for
    # each kind of program, so even CMake's trials are of this kind.
    android) install_zig aarch64-linux-musl generic -static -fPIE -pie ;;
    # By these macros, zlib and libpng would take the system for Mac OS 9.
    macos) install_zig aarch64-macos.13.0 apple_m1 -fno-define-target-os-macros ;;
  esac
}
