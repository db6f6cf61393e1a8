apiVersion: tollgate.dev/v1
kind: Policy
metadata: {name: verify-images}
spec:
  module: std:verify-images
  phase: mutate
  capabilities: {registries: [registry.example.com]}
  settings:
    rules:
      - images: [registry.example.com/*]
        keys:
          - |
            -----BEGIN PUBLIC KEY-----
            MFkwEwYHKoZIzj0CAQYIKoZIzj0DAQcDQgAEweRWy24bKJxCBIpt0jRVPZDEii+b
            oOaxd10PJ+rYxtNy6Egg45Urt6VHsM6NRFn0Uto83CU7OCc0ErCvps8apQ==
            -----END PUBLIC KEY-----
        keyless:
          - {issuer: "https://issuer.example.com", subject: "https://git.example.com/team/*"}
      - images: [registry.example.com/payments/*]
        keyless:
          - {issuer: "https://issuer.example.com", subject: "https://git.example.com/team/*"}
          - {issuer: "https://issuer.example.com", subject: "*/release"}
        threshold: 2
        attestations:
          - predicateType: https://slsa.dev/provenance/v1
            threshold: 1
            conditions: ["predicate.runDetails.builder.id == 'ci'"]
    exempt: [registry.k8s.io/pause]
