apiVersion: tollgate.dev/v1
kind: PolicyTest
metadata: {name: assign}
spec:
  policies: [assign]
  cases:
    - name: it makes what is missing, and leaves what is set
      object:
        apiVersion: v1
        kind: Pod
        metadata: {name: web}
        spec: {containers: [{name: a}, {name: b, securityContext: {readOnlyRootFilesystem: false}}]}
      expect:
        object:
          apiVersion: v1
          kind: Pod
          metadata: {name: web}
          spec:
            containers:
              - {name: a, securityContext: {readOnlyRootFilesystem: true}}
              - {name: b, securityContext: {readOnlyRootFilesystem: false}}
    - name: a glob makes no list
      # A review, since a manifest would be sent with `containers: null`.
      review:
        apiVersion: admission.k8s.io/v1
        kind: AdmissionReview
        request:
          uid: "1"
          operation: CREATE
          kind: {group: "", version: v1, kind: Pod}
          resource: {group: "", version: v1, resource: pods}
          namespace: default
          object: &bare {apiVersion: v1, kind: Pod, metadata: {name: web}}
      expect: {object: *bare}
