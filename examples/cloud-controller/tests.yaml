apiVersion: tollgate.dev/v1
kind: PolicyTest
metadata: {name: cloud-controller}
spec:
  policies: [cloud-credentials, cloud-defaults, cloud-images]
  cases:
    - name: later mutators edit the init container that the first one added
      object: deployment.yaml
      expect: {allowed: true, object: expected.yaml}
