#!/usr/bin/env bash
# action.sh locate|build|check
# The steps of the GitHub Action in action.yml.
set -euo pipefail

source_root=$(cd "$(dirname "$0")/.." && pwd)
prefix=$RUNNER_TEMP/tollgate
export PATH=$PATH:$prefix/bin

# Gives a key for the cache, unless there is a tollgate already.
locate() {
  if command -v tollgate >/dev/null; then
    return
  fi
  cd "$source_root"
  digest=$(find Cargo.* guest-sdk host libraries policies wit -type f -print0 |
    sort -z | xargs -0 sha256sum | sha256sum)
  # The binary is linked to the runner's C library.
  echo "key=tollgate-${ImageOS:-$RUNNER_OS}-$RUNNER_ARCH-${digest%% *}" >>"$GITHUB_OUTPUT"
}

# Adds each line of the second argument to `arguments`, after the first.
add_lines() {
  local line
  while read -r line; do
    line=${line%$'\r'}
    if [[ -n $line ]]; then
      arguments+=("$1$line")
    fi
  done <<<"$2"
}

check() {
  arguments=(--output=github)
  add_lines --policy= "${INPUT_POLICIES-}"
  add_lines --values= "${INPUT_VALUES-}"
  add_lines --context= "${INPUT_CONTEXT-}"
  add_lines '' "${INPUT_ARGUMENTS-}"
  arguments+=(--)
  add_lines '' "${INPUT_PATHS-}"
  exec tollgate check "${arguments[@]}"
}

case ${1-} in
locate) locate ;;
build) make -C "$source_root" install PREFIX="$prefix" ;;
check) check ;;
*)
  echo 'usage: action.sh locate|build|check' >&2
  exit 2
  ;;
esac
