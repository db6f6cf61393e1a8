apiVersion: tollgate.dev/v1
kind: Policy
metadata: {name: workload-defaults}
spec:
  module: std:workload-defaults
  phase: mutate
  # The default is pods alone, but pod-security also judges the templates of their workloads.
  rules:
    - {apiGroups: [""], resources: [pods], operations: [CREATE]}
    - {apiGroups: [""], resources: [replicationcontrollers], operations: [CREATE, UPDATE]}
    - {apiGroups: [apps], resources: [deployments, replicasets, statefulsets, daemonsets], operations: [CREATE, UPDATE]}
    - {apiGroups: [batch], resources: [jobs, cronjobs], operations: [CREATE, UPDATE]}
  settings:
    seccompProfile: RuntimeDefault
    resources:
      requests: {cpu: 50m, memory: 256Mi}
      limits: {memory: 512Mi}
