# Jobs are deleted a day after they finish, unless they say otherwise.
apiVersion: tollgate.dev/v1
kind: Policy
metadata: {name: finished-jobs}
spec:
  module: std:cel
  phase: mutate
  rules:
    - {apiGroups: [batch], resources: [jobs], operations: [CREATE]}
  settings:
    mutations:
      - applyConfiguration:
          expression: >-
            Object{spec: Object.spec{
              ttlSecondsAfterFinished: object.spec.?ttlSecondsAfterFinished.orValue(86400)}}
---
apiVersion: tollgate.dev/v1
kind: PolicyTest
metadata: {name: finished-jobs}
spec:
  policies: [finished-jobs]
  cases:
    - name: sets it
      object:
        apiVersion: batch/v1
        kind: Job
        metadata: {name: web}
        spec: {}
      expect:
        object:
          apiVersion: batch/v1
          kind: Job
          metadata: {name: web}
          spec: {ttlSecondsAfterFinished: 86400}
    - name: keeps zero
      object:
        apiVersion: batch/v1
        kind: Job
        metadata: {name: web}
        spec: {ttlSecondsAfterFinished: 0}
      expect:
        object:
          apiVersion: batch/v1
          kind: Job
          metadata: {name: web}
          spec: {ttlSecondsAfterFinished: 0}
