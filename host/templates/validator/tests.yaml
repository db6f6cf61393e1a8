apiVersion: tollgate.dev/v1
kind: PolicyTest
metadata:
  name: "POLICY_NAME"
spec:
  policies: ["POLICY_NAME"]
  cases:
    - name: denies a pod without an owner
      object:
        apiVersion: v1
        kind: Pod
        metadata: {name: web}
      expect: {allowed: false, message: owner}
    - name: allows a pod with an owner
      object:
        apiVersion: v1
        kind: Pod
        metadata: {name: web, labels: {owner: shop}}
      expect: {allowed: true}
