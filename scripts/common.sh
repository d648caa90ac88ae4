# shellcheck shell=bash
# Set-up shared by ./run, ./test and .ci/run. All of it prints to standard error.

root=$(cd "$(dirname "${BASH_SOURCE[0]}")/.." && pwd)
venv=${MINNOW_VENV:-$root/build/venv}
configure_flags=(--log-level=WARNING)

# install_packages GROUP...: installs what is missing of scripts/packages/GROUP.txt.
install_packages() {
  # Elsewhere than on Debian and its kin, CMake names whatever is missing.
  command -v dpkg-query >/dev/null || return 0
  local group package installed missing=() as_root=()
  installed=$'\n'$(dpkg-query -W -f '${Package} ${db:Status-Status}\n')$'\n'
  for group in "$@"; do
    while read -r package _; do
      [[ -z $package || $package == \#* || $installed == *$'\n'"$package installed"$'\n'* ]] ||
        missing+=("$package")
    done <"$root/scripts/packages/$group.txt"
  done
  ((${#missing[@]})) || return 0
  ((EUID == 0)) || as_root=(sudo)
  echo "Installing ${missing[*]}" >&2
  (
    # apt fails, and does not wait, while another script is using it.
    flock 9
    "${as_root[@]}" apt-get update -qq
    "${as_root[@]}" env DEBIAN_FRONTEND=noninteractive \
      apt-get install -y -qq --no-install-recommends "${missing[@]}"
  ) 9<"$root/scripts/packages" >&2 </dev/null
}

# debian_mirror: prints the address of the Debian archive that this machine's apt uses.
debian_mirror() {
  [[ -z ${MINNOW_DEBIAN_MIRROR:-} ]] || { echo "$MINNOW_DEBIAN_MIRROR" && return; }
  # shellcheck disable=SC2016  # The format is apt's.
  apt-get indextargets --no-release-info --format '$(REPO_URI)' 'Release: bookworm' 'Component: main' |
    sed -n '1s|/$||p' | grep . && return
  echo "apt has no source for Debian 12. Set MINNOW_DEBIAN_MIRROR to the address of one." >&2
  return 1
}

# check_homebrew: on a Mac, stops with the commands that install whatever the build lacks.
check_homebrew() {
  local formula absent="" homebrew=
  if ! xcode-select -p >/dev/null 2>&1; then
    echo "Minnow needs Apple's compiler. Run: xcode-select --install" >&2
    exit 1
  fi
  command -v brew >/dev/null && homebrew=$(brew --prefix)
  while read -r formula _; do
    [[ $formula == \#* || (-n $homebrew && -d $homebrew/opt/$formula) ]] || absent+=" $formula"
  done <"$root/scripts/packages/homebrew.txt"
  if [[ -n $absent ]]; then
    [[ -n $homebrew ]] || echo "Minnow's libraries come from Homebrew. Install it: https://brew.sh" >&2
    printf 'Install what Minnow needs, and then try again:\n\n    brew install%s\n' "$absent" >&2
    exit 1
  fi
  # Homebrew has neither of the page's scripts, in the versions that it is written for.
  local marked=$root/build/npm/node_modules/marked/marked.min.js
  local katex=$root/build/npm/node_modules/katex/dist/katex.min.js
  if [[ ! -f $marked || ! -f $katex ]]; then
    printf 'Install the scripts of the page, and then try again:\n\n    %s\n' \
      "npm install --prefix $(printf %q "$root/build/npm") marked@4 katex@0.16" >&2
    exit 1
  fi
  configure_flags+=("-DCMAKE_PREFIX_PATH=$homebrew" -DMINNOW_TESTS=OFF -DMINNOW_LIBEDIT=OFF
    "-DMINNOW_MARKED=$marked" "-DMINNOW_KATEX=$katex")
  export PKG_CONFIG_PATH=$homebrew/opt/curl/lib/pkgconfig${PKG_CONFIG_PATH:+:$PKG_CONFIG_PATH}
}

# install_python GROUP [PIP_FLAG...]: installs scripts/requirements/GROUP.txt into $venv.
install_python() (
  local list=$root/scripts/requirements/$1.txt stamp=$venv/installed-$1.txt python=python3
  cmp -s "$list" "$stamp" && return 0
  # Two scripts must not install into one folder at once.
  mkdir -p "$venv"
  exec 9<"$venv"
  ! command -v flock >/dev/null || flock 9
  [[ -x /usr/bin/python3 ]] && python=/usr/bin/python3
  [[ -x $venv/bin/pip ]] || "$python" -m venv "$venv" >&2
  echo "Installing the Python packages for: $1" >&2
  "$venv/bin/pip" install --quiet --no-compile "${@:2}" -r "$list" >&2 </dev/null
  cp "$list" "$stamp"
)

# build PRESET [TARGET...]: brings build/PRESET up to date, silently if it already is.
build() {
  local folder=$root/build/$1
  mkdir -p "$folder"
  (
    # Two commands started together must not build into one folder at once.
    ! command -v flock >/dev/null || flock 9
    [[ -f $folder/build.ninja ]] ||
      cmake -S "$root" --preset "$1" "${configure_flags[@]}" >/dev/null || exit
    set -o pipefail
    ninja -C "$folder" -j "$(nproc 2>/dev/null || sysctl -n hw.ncpu)" "${@:2}" |
      { grep --line-buffered -vE '^ninja: (Entering|no work)|Re-checking globbed|GLOB mismatch' || true; }
  ) 9>"$folder/.lock" >&2 </dev/null
}
