#!/usr/bin/env bash
# Installs the programs that tests, lints and benchmarks run into .tools/peers.
set -euo pipefail
cd "$(dirname "$0")/.."

prefix=$PWD/.tools/peers
programs=(
  cargo-deny componentize-py cosign crane etcd go helm helm3 kube-apiserver kube-controller-manager
  kubectl kyverno mypy node npm opa openssl oras prometheus ruff shellcheck
)
packages=(
  cosign=3.0 crane=0.21 etcd=3.4 kubernetes-client=1.34.3 kubernetes-helm=4.2
  kubernetes-server=1.34.3 opa=1.17 openssl=3 oras=1.2 prometheus=2 shellcheck=0.11
  cargo-deny=0.19 go-nocgo=1.26 kyverno-cli=1.17 nodejs=22 pip python=3.11 ruff=0.16
)
from_pip=(componentize-py==0.25.1 'mypy==2.*')

if command -v micromamba >/dev/null; then
  # Written last, so that an interrupted installation or a changed list starts again.
  stamp=$prefix/installed
  if [[ ! -f $stamp || $(<"$stamp") != "${packages[*]} ${from_pip[*]}" ]]; then
    echo "Installing ${programs[*]} into $prefix" >&2
    rm -rf "$prefix"
    micromamba create --yes --prefix "$prefix" --channel conda-forge "${packages[@]}" >/dev/null
    "$prefix/bin/pip" install --quiet --root-user-action=ignore "${from_pip[@]}"
    echo "${packages[*]} ${from_pip[*]}" >"$stamp"
  fi
  # One prefix cannot hold two versions of a package.
  if [[ ! -x $prefix/bin/helm3 ]]; then
    micromamba create --yes --prefix "$prefix-helm3" --channel conda-forge kubernetes-helm=3.19 >/dev/null
    ln -sf "$prefix-helm3/bin/helm" "$prefix/bin/helm3"
  fi
fi

PATH=$prefix/bin:$PATH

# The TypeScript SDK's packages, with its formatter, linter and compiler.
if command -v npm >/dev/null && [[ package-lock.json -nt node_modules/.package-lock.json ]]; then
  npm ci --no-audit --no-fund >/dev/null
fi

# cel-spec's conformance cases, which Buf publishes as a JavaScript module.
cel_spec=0.6.1
cases=$prefix/share/cel-spec-$cel_spec/conformance.json
if [[ ! -f $cases ]] && command -v npm >/dev/null; then
  mkdir -p "${cases%/*}"
  (
    cd "${cases%/*}"
    tar -xzOf "$(npm pack --silent "@bufbuild/cel-spec@$cel_spec")" \
      package/dist/esm/testdata/conformance.js >conformance.mjs
    node --input-type=module >partial.json <<<'import {tests} from "./conformance.mjs";
      console.log(JSON.stringify(tests, (_, it) => (Object.is(it, -0) ? "-0" : it)))'
    mv partial.json "$cases"
  )
fi

missing=()
for program in "${programs[@]}"; do
  command -v "$program" >/dev/null || missing+=("$program")
done
if ((${#missing[@]})); then
  echo "Not found: ${missing[*]}. Install micromamba, or put them on PATH." >&2
  [[ ${CI-} != true ]] || exit 1
  echo "The tests that need them will be skipped." >&2
fi
