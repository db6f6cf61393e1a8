apiVersion: tollgate.dev/v1
kind: Policy
metadata:
  name: unique-ingress-host
spec:
  module: std:unique-ingress-host
  lookups:
    - {apiVersion: networking.k8s.io/v1, kind: Ingress}
