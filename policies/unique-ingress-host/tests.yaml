apiVersion: tollgate.dev/v1
kind: PolicyTest
metadata:
  name: unique-ingress-host
spec:
  policies: [unique-ingress-host]
  context:
    - &existing
      apiVersion: networking.k8s.io/v1
      kind: Ingress
      metadata: {name: web, namespace: shop}
      spec:
        rules: [{host: shop.example.com}]
  cases:
    - name: refuses a host that is taken
      object: &rival
        <<: *existing
        metadata: {name: web, namespace: other}
      expect: {allowed: false, message: belongs to Ingress shop/web}
    - name: allows a free host
      object: &free
        <<: *rival
        spec:
          rules: [{host: other.example.com}, {}]
      expect: {allowed: true}
    - name: does not set an Ingress against itself
      object: *existing
      expect: {allowed: true}
    - name: lets an Ingress in an old conflict be edited
      object: *rival
      oldObject: *rival
      expect: {allowed: true}
    - name: refuses an update that takes a host
      object: *rival
      oldObject: *free
      expect: {allowed: false, message: "spec.rules[0].host"}
