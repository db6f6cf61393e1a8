#!/usr/bin/env bash
# fuzz.sh SECONDS
# Fuzzes each of our parsers for that long. Findings land in target/fuzz.
set -euo pipefail
cd "$(dirname "$0")/.."

RUSTC_WORKSPACE_WRAPPER=$PWD/scripts/instrument.sh TOLLGATE_EMBED_DIR='' cargo build --features fuzz --bin fuzz

# fuzz TARGET SEED...
fuzz() {
  local corpus=target/fuzz/$1
  mkdir -p "$corpus"
  cp "${@:2}" "$corpus"
  echo "## $1"
  TOLLGATE_FUZZ_TARGET=$1 target/debug/fuzz -max_total_time="$seconds" -max_len=8192 -timeout=10 \
    -verbosity=0 -print_final_stats=1 -artifact_prefix="$corpus-" "$corpus"
}

seconds=$1
fuzz review tests/reviews/*.json
fuzz patch tests/fuzz/seeds/patch
fuzz document policies/no-privileged/*.yaml examples/cloud-controller/{deployment,policies}.yaml
fuzz record tests/stored/recording-v1.jsonl tests/fuzz/seeds/audit-event
fuzz bundle tests/stored/bundle-v1/manifest.json
fuzz registry tests/fuzz/seeds/registry
fuzz url tests/fuzz/seeds/url
fuzz term tests/fuzz/seeds/term/*
fuzz quantity tests/fuzz/seeds/quantity
fuzz image tests/fuzz/seeds/image
fuzz json tests/reviews/pod-create-small.json
fuzz cel-expression tests/fuzz/seeds/expression
fuzz cel-program tests/fuzz/seeds/expression
fuzz cel-json tests/reviews/pod-create-small.json
fuzz cel-pattern tests/fuzz/seeds/pattern
fuzz cel-scalar tests/fuzz/seeds/{quantity,image}
fuzz rego-module tests/fuzz/seeds/rego tests/benches/bench/no_privileged.rego
fuzz rego-value tests/reviews/pod-create-small.json
fuzz jmespath tests/fuzz/seeds/jmespath
