#!/usr/bin/env bash
# guest-cargo.sh SUBCOMMAND [ARGUMENT]...
# Runs cargo for the guests' target and profile, with a toolchain that has that target.
set -euo pipefail
cd "$(dirname "$0")/.."

target=wasm32-unknown-unknown
version=1.96.0
toolchain=$PWD/.tools/rust

has_target() {
  [[ -d $("$1" --print target-libdir --target "$target" 2>/dev/null) ]]
}

if has_target rustc; then
  :
elif has_target "$toolchain/bin/rustc"; then
  PATH=$toolchain/bin:$PATH
elif command -v micromamba >/dev/null; then
  echo "Installing Rust $version with $target into $toolchain" >&2
  rm -rf "$toolchain"
  # Without its dependencies, which are a C toolchain: the system's own does the linking.
  micromamba create --yes --quiet --no-deps --prefix "$toolchain" --channel conda-forge \
    "rust=$version" "rust-std-$(rustc --print host-tuple)=$version" "rust-std-$target=$version"
  PATH=$toolchain/bin:$PATH
elif ! rustup target add "$target"; then
  echo "Policies need Rust's $target target. Install rustup or micromamba, and try again." >&2
  exit 1
fi

exec cargo "$1" --target-dir "${TOLLGATE_BUILD_DIR:-target}/guests" --profile "${TOLLGATE_GUEST_PROFILE:-guest}" \
  --target "$target" "${@:2}"
