#!/usr/bin/env bash
# Builds the last release from the history into target/last-release, with its own policies and chart.
set -euo pipefail
cd "$(dirname "$0")/.."

commit=e99ea4d
out=$PWD/target/last-release
source=$out/source

[[ ! -f $out/$commit ]] || exit 0
rm -rf "$out"
mkdir -p "$source" .tools
git archive "$commit" | tar -x -C "$source"
ln -s "$PWD/.tools" "$source/.tools"
# Under another name and version it can share the compiled dependencies, and nothing else.
sed -i 's/^version = "0.1.0"$/version = "0.1.0-last"/' "$source/Cargo.toml"
sed -i '/^\[\[bin\]\]/,/^name/ s|^name = .*|name = "tollgate-last"|' "$source/host/Cargo.toml"
make -C "$source" policies
TOLLGATE_EMBED_DIR=$source/target/policies \
  cargo build --manifest-path "$source/Cargo.toml" --target-dir target --bin tollgate-last
mv target/debug/tollgate-last "$out/tollgate"
mv "$source/deploy/chart" "$out/chart"
rm -rf "$source"
touch "$out/$commit"
