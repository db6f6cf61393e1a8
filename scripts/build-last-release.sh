#!/usr/bin/env bash
# Builds the last release from the history into target/last-release, with its chart, for the upgrade tests.
set -euo pipefail
cd "$(dirname "$0")/.."

commit=2319b7e
out=$PWD/target/last-release

[[ ! -f $out/$commit ]] || exit 0
if ! git cat-file -e "$commit^{commit}" 2>/dev/null; then
  echo "The history lacks $commit, so the upgrade tests will be skipped." >&2
  exit 0
fi
source=$(mktemp -d)
trap 'rm -rf "$source"' EXIT
git archive "$commit" | tar -x -C "$source"
# Under another name and version it can share the compiled dependencies, and nothing else.
sed -i 's/^version = "0.1.0"$/version = "0.1.0-last"/' "$source/Cargo.toml"
sed -i '/^wasmtime = /s/"component-model",/& "component-model-bytes",/' "$source/host/Cargo.toml"
sed -i '/^wasmtime = /a futures = "0.3"' "$source/host/Cargo.toml"
sed -i '/^\[\[bin\]\]/,/^name/ s|^name = .*|name = "tollgate-last"\npath = "src/main.rs"|' "$source/host/Cargo.toml"
TOLLGATE_EMBED_DIR=$PWD/target/policies \
  cargo build --manifest-path "$source/Cargo.toml" --target-dir target --bin tollgate-last
mkdir -p "$out"
mv target/debug/tollgate-last "$out/tollgate"
rm -rf "$out/chart"
mv "$source/deploy/chart" "$out/chart"
touch "$out/$commit"
