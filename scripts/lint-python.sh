#!/usr/bin/env bash
# Lints the Python example, and checks its types against the bindings of wit/.
set -euo pipefail
cd "$(dirname "$0")/.."

bindings=target/python-bindings
rm -rf "$bindings"
componentize-py -d wit -w validating-policy bindings "$bindings"
ruff check --no-cache examples/python
ruff format --no-cache --check examples/python/*.py
MYPYPATH=$bindings mypy --strict --follow-imports=silent --cache-dir=target/mypy examples/python
