apiVersion: tollgate.dev/v1
kind: Policy
metadata: {name: config-init}
spec:
  module: std:config-init
  phase: mutate
  settings:
    container-image: wanderadock/scccmd:v0.0.2
    default: {profile: production}
