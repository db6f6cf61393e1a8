# A Deployment's containers that have ports also have a readiness probe.
apiVersion: tollgate.dev/v1
kind: Policy
metadata: {name: readiness-probes}
spec:
  module: std:cel
  rules:
    - {apiGroups: [apps], resources: [deployments], operations: [CREATE, UPDATE]}
  settings:
    variables:
      - name: unprobed
        expression: pod.spec.containers.filter(c, has(c.ports) && !has(c.readinessProbe)).map(c, c.name)
    validations:
      - expression: variables.unprobed.size() == 0
        messageExpression: "'add a readinessProbe to ' + variables.unprobed.join(', ')"
---
apiVersion: tollgate.dev/v1
kind: PolicyTest
metadata: {name: readiness-probes}
spec:
  policies: [readiness-probes]
  cases:
    - name: names the container
      object:
        apiVersion: apps/v1
        kind: Deployment
        metadata: {name: web}
        spec: {template: {spec: {containers: [{name: app, ports: [{containerPort: 80}]}]}}}
      expect: {allowed: false, message: "readinessProbe to app"}
    - name: allows a worker
      object:
        apiVersion: apps/v1
        kind: Deployment
        metadata: {name: web}
        spec: {template: {spec: {containers: [{name: app, image: "app:1"}]}}}
      expect: {allowed: true}
