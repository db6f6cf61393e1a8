# Every image has a digest, or a tag other than `latest`.
apiVersion: tollgate.dev/v1
kind: Policy
metadata: {name: no-latest-tag}
spec:
  module: std:cel
  settings:
    variables:
      - name: containers
        expression: >-
          pod.spec.containers + pod.spec.?initContainers.orValue([]) +
          pod.spec.?ephemeralContainers.orValue([])
    validations:
      - expression: >-
          variables.containers.all(c, c.image.contains('@') ||
            (c.image.matches(':[^/]+$') && !c.image.endsWith(':latest')))
        message: give each image a fixed tag or a digest
---
apiVersion: tollgate.dev/v1
kind: PolicyTest
metadata: {name: no-latest-tag}
spec:
  policies: [no-latest-tag]
  cases:
    - name: refuses latest
      object:
        apiVersion: v1
        kind: Pod
        metadata: {name: web}
        spec:
          containers: [{name: app, image: "app:latest"}]
      expect: {allowed: false, message: "fixed tag"}
    - name: does not take a registry's port for a tag
      object:
        apiVersion: v1
        kind: Pod
        metadata: {name: web}
        spec:
          containers: [{name: app, image: "registry.example.com:5000/app"}]
      expect: {allowed: false, message: "fixed tag"}
    - name: looks into a Deployment
      object:
        apiVersion: apps/v1
        kind: Deployment
        metadata: {name: web}
        spec: {template: {spec: {containers: [{name: app, image: "app"}]}}}
      expect: {allowed: false, message: "fixed tag"}
    - name: allows a version
      object:
        apiVersion: v1
        kind: Pod
        metadata: {name: web}
        spec:
          containers: [{name: app, image: "app:1"}]
      expect: {allowed: true}
