apiVersion: tollgate.dev/v1
kind: Policy
metadata: {name: resource-limits}
spec:
  module: std:resource-limits
  settings:
    max: {cpu: 2, memory: 2Gi, example.com/gpu: 1}
