apiVersion: tollgate.dev/v1
kind: Policy
metadata: {name: pod-security}
spec:
  module: std:pod-security
  settings: {level: restricted}
