#!/usr/bin/env bash
# A rustc wrapper that adds libFuzzer's coverage to our own crates, so no dependency is rebuilt.
set -euo pipefail

case " $* " in
# The compiler loads a macro, and has no libFuzzer to link it to.
*" --crate-type proc-macro "*) exec "$@" ;;
*" --crate-name tollgate_"* | *" --crate-name fuzz "*)
  exec "$@" -Copt-level=1 -Cdebug-assertions -Cpasses=sancov-module \
    -Cllvm-args=-sanitizer-coverage-{level=4,inline-8bit-counters,pc-table,trace-compares}
  ;;
*) exec "$@" ;;
esac
