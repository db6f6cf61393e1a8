apiVersion: tollgate.dev/v1
kind: Policy
metadata: {name: no-privileged}
spec:
  module: std:no-privileged
