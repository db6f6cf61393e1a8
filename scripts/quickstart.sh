#!/usr/bin/env bash
# quickstart.sh BINARY
# Serves examples/quickstart, and says how to try it.
set -euo pipefail
cd "$(dirname "$0")/.."

state=target/quickstart
listen=${TOLLGATE_LISTEN:-127.0.0.1:8443}

cat <<END

Serving examples/quickstart; Ctrl-C stops. From $PWD in another terminal, try:

  curl --cacert $state/ca.crt -H 'Content-Type: application/json' -d @examples/quickstart/requests/privileged-pod.json https://localhost:${listen##*:}/validate/no-privileged

Then set "mode: warn" in examples/quickstart/policies.yaml, and send it again.

END
exec "$1" serve --state-dir "$state" examples/quickstart
