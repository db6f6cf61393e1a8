#!/usr/bin/env bash
# build-guests.sh SOURCES OUTPUT [--core]
# Builds each crate under SOURCES into OUTPUT/<name>.wasm: a component, or else a core module.
set -euo pipefail
shopt -s nullglob
cd "$(dirname "$0")/.."

# The host's build script sets this, since it may not write into the checkout.
build=${TOLLGATE_BUILD_DIR:-target}

names=()
together=()
interpreters=()
for crate in "$1"/*/; do
  name=$(basename "$crate")
  names+=("$name")
  # In one call with the rest, these and required-metadata would gain each other's regex features.
  case $name in
  cel | kyverno | rego | rego-builtins | verify-images) interpreters+=("--package=$name") ;;
  *) together+=("--package=$name") ;;
  esac
done
if ((${#interpreters[@]})); then
  scripts/guest-cargo.sh build "${interpreters[@]}"
fi
# This library gives syn the features that it has above, so the macros are not all built again.
scripts/guest-cargo.sh build "${together[@]}" --package=tollgate-certificates

finish='cp'
if [[ ${3-} != --core ]]; then
  # Naming the host gives the tool's dependencies the host's features, so the two share them.
  cargo build --target-dir "$build" --package componentize --package tollgate --bin componentize
  finish=$build/debug/componentize
fi
mkdir -p "$2"
for name in "${names[@]}"; do
  module=$build/guests/wasm32-unknown-unknown/${TOLLGATE_GUEST_PROFILE:-guest}/${name//-/_}.wasm
  if [[ $name == rego-builtins ]]; then
    # It is no policy, and the host runs it as a core module. An untouched file spares a rebuild.
    cmp -s "$module" "$2/$name.wasm" || cp "$module" "$2/$name.wasm"
  else
    "$finish" "$module" "$2/$name.wasm"
  fi
done

# The host would go on embedding a policy whose source is gone.
for module in "$2"/*.wasm; do
  [[ -d $1/$(basename "$module" .wasm) ]] || rm "$module"
done
