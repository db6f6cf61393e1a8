#!/usr/bin/env bash
# Builds policies/* into target/policies and tests/guests/* into target/test-guests, as components.
# tests/kubewarden/* go beside the latter, as core modules.
set -euo pipefail
shopt -s nullglob
cd "$(dirname "$0")/.."

# componentize SOURCES OUTPUT
componentize() {
  local crate component name
  mkdir -p "$2"
  for crate in "$1"/*/; do
    name=$(basename "$crate")
    target/debug/componentize \
      "target/guests/wasm32-unknown-unknown/guest/${name//-/_}.wasm" "$2/$name.wasm"
  done
  # The host would go on embedding a policy whose source is gone.
  for component in "$2"/*.wasm; do
    [[ -d $1/$(basename "$component" .wasm) ]] || rm "$component"
  done
}

packages=()
for crate in policies/*/ tests/guests/*/ tests/kubewarden/*/; do
  packages+=(--package "$(basename "$crate")")
done

scripts/guest-cargo.sh build "${packages[@]}"
cargo build --target-dir target --package componentize
componentize policies target/policies
componentize tests/guests target/test-guests
for crate in tests/kubewarden/*/; do
  name=$(basename "$crate")
  cp "target/guests/wasm32-unknown-unknown/guest/${name//-/_}.wasm" "target/test-guests/$name.wasm"
done
