#!/usr/bin/env bash
# dist.sh BINARY
# Writes target/dist/tollgate-VERSION-SYSTEM.tar.gz: the binary, the chart and shell completions.
set -euo pipefail
cd "$(dirname "$0")/.."

version=$("$1" --version | cut -d ' ' -f 2)
name=tollgate-$version-$(rustc --print host-tuple)
folder=target/dist/$name

rm -rf "$folder"
mkdir -p "$folder/completions"
cp -R "$1" LICENSE README.md deploy/chart "$folder"
"$1" completions bash >"$folder/completions/tollgate.bash"
"$1" completions fish >"$folder/completions/tollgate.fish"
"$1" completions zsh >"$folder/completions/_tollgate"
tar -czf "$folder.tar.gz" -C target/dist "$name"
rm -rf "$folder"
echo "$folder.tar.gz"
