apiVersion: tollgate.dev/v1
kind: Policy
metadata: {name: stored}
spec:
  module: std:no-privileged
