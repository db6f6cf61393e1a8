# Served at /validate/no-privileged. Edits take effect while the server runs.
apiVersion: tollgate.dev/v1
kind: Policy
metadata:
  name: no-privileged
spec:
  module: std:no-privileged
  mode: enforce
---
# Served at /mutate/label-pods.
apiVersion: tollgate.dev/v1
kind: Policy
metadata:
  name: label-pods
spec:
  module: std:inject
  phase: mutate
  settings:
    labels:
      example.com/admitted-by: tollgate
