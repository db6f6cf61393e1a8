apiVersion: tollgate.dev/v1
kind: Policy
metadata: {name: assign-external}
spec:
  module: std:assign-external
  phase: mutate
  rules: [{apiGroups: [""], resources: [pods], operations: [CREATE]}]
  capabilities: {urls: ["https://digests.providers:8443/resolve"]}
  settings:
    kind: Assign
    applyTo: [{groups: [""], versions: [v1], kinds: [Pod]}]
    location: "spec.containers[name: *].image"
    parameters:
      assign: {externalData: {provider: digests, failurePolicy: Ignore}}
    provider: {url: "https://digests.providers:8443/resolve", timeoutSeconds: 3}
