apiVersion: tollgate.dev/v1
kind: PolicyTest
metadata: {name: kyverno}
spec:
  policies: [kyverno]
  cases:
    - name: a pod that fits the pattern is allowed
      object: {apiVersion: v1, kind: Pod, metadata: {name: web, labels: {team: shop}}}
      expect: {allowed: true}
    - name: a denial names the rule and the place
      object: {apiVersion: v1, kind: Pod, metadata: {name: web, labels: {team: ""}}}
      expect: {allowed: false, message: "rule team-label: web needs the label team (at /metadata/labels/team/)"}
