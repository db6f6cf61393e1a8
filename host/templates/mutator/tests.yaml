apiVersion: tollgate.dev/v1
kind: PolicyTest
metadata:
  name: "POLICY_NAME"
spec:
  policies: ["POLICY_NAME"]
  cases:
    - name: labels a pod without an owner
      object:
        apiVersion: v1
        kind: Pod
        metadata: {name: web}
      expect:
        object:
          apiVersion: v1
          kind: Pod
          metadata: {name: web, labels: {owner: platform}}
