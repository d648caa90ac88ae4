# shellcheck shell=bash
# Set-up shared by ./run, ./test and .ci/run. All of it prints to standard error.

root=$(cd "$(dirname "${BASH_SOURCE[0]}")/.." && pwd)
venv=${MINNOW_VENV:-$root/build/venv}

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
  "${as_root[@]}" apt-get update -qq >&2 </dev/null
  "${as_root[@]}" env DEBIAN_FRONTEND=noninteractive \
    apt-get install -y -qq --no-install-recommends "${missing[@]}" >&2 </dev/null
}

# install_python GROUP [PIP_FLAG...]: installs scripts/requirements/GROUP.txt into $venv.
install_python() {
  local list=$root/scripts/requirements/$1.txt stamp=$venv/installed-$1.txt python=python3
  cmp -s "$list" "$stamp" && return 0
  [[ -x /usr/bin/python3 ]] && python=/usr/bin/python3
  [[ -x $venv/bin/pip ]] || "$python" -m venv "$venv" >&2
  echo "Installing the Python packages for: $1" >&2
  "$venv/bin/pip" install --quiet --no-compile "${@:2}" -r "$list" >&2 </dev/null
  cp "$list" "$stamp"
}

# build PRESET [TARGET...]: brings build/PRESET up to date, silently if it already is.
build() {
  local folder=$root/build/$1
  mkdir -p "$folder"
  (
    # Two commands started together must not build into one folder at once.
    flock 9
    [[ -f $folder/build.ninja ]] || cmake -S "$root" --preset "$1" --log-level=WARNING >/dev/null ||
      exit
    set -o pipefail
    ninja -C "$folder" -j "$(nproc)" "${@:2}" |
      { grep --line-buffered -vE '^ninja: (Entering|no work)|Re-checking globbed|GLOB mismatch' || true; }
  ) 9>"$folder/.lock" >&2 </dev/null
}
