apiVersion: tollgate.dev/v1
kind: Policy
metadata: {name: workload-defaults}
spec:
  module: std:workload-defaults
  phase: mutate
  settings:
    seccompProfile: RuntimeDefault
    resources:
      requests: {cpu: 50m, memory: 256Mi}
      limits: {memory: 512Mi}
