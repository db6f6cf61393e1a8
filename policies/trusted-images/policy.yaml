apiVersion: tollgate.dev/v1
kind: Policy
metadata: {name: trusted-images}
spec:
  module: std:trusted-images
  settings:
    registries: [registry.example.com/shop, docker.io/library]
    denyLatest: true
