apiVersion: tollgate.dev/v1
kind: Policy
metadata: {name: required-metadata}
spec:
  module: std:required-metadata
  rules:
    - {apiGroups: [""], apiVersions: [v1], resources: [namespaces], operations: [CREATE, UPDATE]}
    - {apiGroups: [apps], apiVersions: [v1], resources: [deployments], operations: [CREATE, UPDATE]}
  settings:
    labels: {team: shop|search}
    annotations: {example.com/owner: ""}
