apiVersion: tollgate.dev/v1
kind: PolicyTest
metadata: {name: trusted-images}
spec:
  policies: [trusted-images]
  cases:
    - name: allows an image under a prefix
      object:
        apiVersion: v1
        kind: Pod
        metadata: {name: web}
        spec:
          containers:
            - name: app
              image: registry.example.com/shop/app:1
      expect: {allowed: true}
    - name: reads a short name as Docker Hub's
      object:
        apiVersion: v1
        kind: Pod
        metadata: {name: web}
        spec:
          containers:
            - name: app
              image: nginx:1.27
      expect: {allowed: true}
    - name: matches a path on whole components
      object:
        apiVersion: v1
        kind: Pod
        metadata: {name: web}
        spec:
          containers:
            - name: app
              image: registry.example.com/shop-lifter/app:1
      expect: {allowed: false, message: 'trusted registry (registry.example.com/shop, docker.io/library)'}
    - name: matches a host whole
      object:
        apiVersion: v1
        kind: Pod
        metadata: {name: web}
        spec:
          containers:
            - name: app
              image: registry.example.com.evil.test/shop/app:1
      expect: {allowed: false, message: trusted registry}
    - name: denies an implied latest
      object:
        apiVersion: v1
        kind: Pod
        metadata: {name: web}
        spec:
          containers:
            - name: app
              image: nginx
      expect: {allowed: false, message: 'spec.containers[0].image "nginx" must have a tag other than'}
    - name: does not take a bare digest for latest
      object:
        apiVersion: v1
        kind: Pod
        metadata: {name: web}
        spec:
          containers:
            - name: app
              image: nginx@sha256:0a0a0a0a0a0a0a0a0a0a0a0a0a0a0a0a0a0a0a0a0a0a0a0a0a0a0a0a0a0a0a0a
      expect: {allowed: true}
    - name: denies what it cannot parse
      object:
        apiVersion: v1
        kind: Pod
        metadata: {name: web}
        spec:
          containers:
            - name: app
              image: registry.example.com/shop/../other:1
      expect: {allowed: false, message: is not an image reference}
    - name: checks init containers and image volumes
      object:
        apiVersion: v1
        kind: Pod
        metadata: {name: web}
        spec:
          initContainers: [{name: setup, image: quay.io/setup:1}]
          containers: [{name: app, image: nginx:1.27}]
          volumes: [{name: tmp, emptyDir: {}}, {name: model, image: {reference: quay.io/model:1}}]
      expect:
        allowed: false
        message: 'docker.io/library); volume "model": spec.volumes[1].image.reference'
    - name: knows each spelling of a registry
      object:
        apiVersion: v1
        kind: Pod
        metadata: {name: web}
        spec:
          containers:
            - {name: a, image: registry-1.docker.io/library/nginx:1}
            - {name: b, image: registry.hub.docker.com/library/nginx:1}
            - {name: c, image: "Registry.example.com:443/shop/app:1"}
      expect: {allowed: true}
---
apiVersion: tollgate.dev/v1
kind: Policy
metadata: {name: pinned-images}
spec:
  module: std:trusted-images
  settings: {requireDigest: true}
---
apiVersion: tollgate.dev/v1
kind: PolicyTest
metadata: {name: pinned-images}
spec:
  policies: [pinned-images]
  cases:
    - name: allows a tag with a digest
      object:
        apiVersion: v1
        kind: Pod
        metadata: {name: web}
        spec:
          containers:
            - name: app
              image: registry.example.com/app:1@sha256:0a0a0a0a0a0a0a0a0a0a0a0a0a0a0a0a0a0a0a0a0a0a0a0a0a0a0a0a0a0a0a0a
      expect: {allowed: true}
    - name: denies a tag alone
      object:
        apiVersion: v1
        kind: Pod
        metadata: {name: web}
        spec:
          containers:
            - name: app
              image: registry.example.com/app:1
      expect: {allowed: false, message: must have a digest}
