apiVersion: kyverno.io/v1
kind: ClusterPolicy
metadata: {name: volumes}
spec:
  rules:
  - name: r
    match: {any: [{resources: {kinds: [Pod]}}]}
    validate:
      failureAction: Enforce
      podSecurity:
        level: restricted
        version: latest
        exclude:
        - {controlName: Volume Types}
        - {controlName: HostPath Volumes, restrictedField: "spec.volumes[*].hostPath", values: [/data]}
