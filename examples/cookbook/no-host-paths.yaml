# No pod mounts the node's files.
apiVersion: tollgate.dev/v1
kind: Policy
metadata: {name: no-host-paths}
spec:
  module: std:cel
  settings:
    validations:
      - expression: pod.spec.?volumes.orValue([]).all(volume, !has(volume.hostPath))
        message: hostPath volumes are not allowed
        reason: Forbidden
---
apiVersion: tollgate.dev/v1
kind: PolicyTest
metadata: {name: no-host-paths}
spec:
  policies: [no-host-paths]
  cases:
    - name: refuses one
      object:
        apiVersion: v1
        kind: Pod
        metadata: {name: web}
        spec:
          volumes: [{name: root, hostPath: {path: /}}]
      expect: {allowed: false, message: "hostPath"}
    - name: allows others
      object:
        apiVersion: v1
        kind: Pod
        metadata: {name: web}
        spec:
          volumes: [{name: scratch, emptyDir: {}}]
      expect: {allowed: true}
