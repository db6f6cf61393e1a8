apiVersion: tollgate.dev/v1
kind: Policy
metadata: {name: image-rewrite}
spec:
  module: std:image-rewrite
  phase: mutate
  settings:
    rules:
      - {from: docker.io, to: mirror.example.com/hub}
      - {from: docker.io/bitnami, to: mirror.example.com/bitnami}
      - {from: registry.k8s.io, to: registry.k8s.io/approved}
    tags:
      kubernetesVersion: v1.27.3
      images:
        registry.k8s.io/autoscaler: {"1.26": v1.26.4, "1.27": v1.27.3, default: v1.28.0}
        quay.io/agent: {"1.26": v1, default: v2}
