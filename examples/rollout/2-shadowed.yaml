apiVersion: tollgate.dev/v1
kind: Policy
metadata: {name: pods}
spec:
  module: std:pod-security
  settings: {level: baseline}
  shadow:
    settings: {level: restricted}
