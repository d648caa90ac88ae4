# shellcheck shell=bash disable=SC2154  # The targets source scripts/common.sh and ports/debian.sh.
# Lets a slow check run only when its own inputs change. MINNOW_CHECK_ALL=1 runs every check.

# on_main PATH...: whether this is other work than the main branch, which passed with the same PATHs.
on_main() {
  local main
  main=$(git rev-parse --quiet --verify origin/main) || return
  [[ $main != "$(git rev-parse HEAD)" && -z $(git status --porcelain -- "$@") ]] &&
    git diff --quiet "$main" HEAD -- "$@"
}

# when_changed NAME "COMMAND" PATH...: runs COMMAND, unless it has passed with these files as they are.
when_changed() {
  local paths=("${@:3}") hash stamp command
  hash=$(git ls-files --cached --others --exclude-standard -z -- "${paths[@]}" | sort -zu |
    { xargs -0 sha256sum 2>&1 || true; } | sha256sum)
  stamp=$cache/passed/$1-${hash%% *}
  if [[ -z ${MINNOW_CHECK_ALL:-} ]] && { [[ -f $stamp ]] || on_main "${paths[@]}"; }; then
    echo "-- $1: its inputs have not changed"
    return
  fi
  echo "-- $1 (at $SECONDS s)"
  read -ra command <<<"$2"
  "${command[@]}"
  mkdir -p "$cache/passed"
  touch "$stamp"
}
