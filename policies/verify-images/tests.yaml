apiVersion: tollgate.dev/v1
kind: PolicyTest
metadata: {name: verify-images}
spec:
  policies: [verify-images]
  context:
    - apiVersion: tollgate.dev/v1
      kind: ImageFixture
      spec:
        image: registry.example.com/shop:1
        digest: sha256:aaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaa
        signatures:
          - key: |
              -----BEGIN PUBLIC KEY-----
              MFkwEwYHKoZIzj0CAQYIKoZIzj0DAQcDQgAEweRWy24bKJxCBIpt0jRVPZDEii+b
              oOaxd10PJ+rYxtNy6Egg45Urt6VHsM6NRFn0Uto83CU7OCc0ErCvps8apQ==
              -----END PUBLIC KEY-----
    - apiVersion: tollgate.dev/v1
      kind: ImageFixture
      spec:
        image: registry.example.com/draft:1
        digest: sha256:bbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbb
  cases:
    - name: pins every image of a pod to the digest that was verified
      object: {apiVersion: v1, kind: Pod, metadata: {name: web}, spec: {containers: [{name: app, image: "registry.example.com/shop:1"}], initContainers: [{name: init, image: "registry.example.com/shop:1"}], volumes: [{name: data, image: {reference: "registry.example.com/shop:1"}}]}}
      expect:
        object: {apiVersion: v1, kind: Pod, metadata: {name: web}, spec: {containers: [{name: app, image: "registry.example.com/shop:1@sha256:aaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaa"}], initContainers: [{name: init, image: "registry.example.com/shop:1@sha256:aaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaa"}], volumes: [{name: data, image: {reference: "registry.example.com/shop:1@sha256:aaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaa"}}]}}
    - name: pins a template
      object: {apiVersion: batch/v1, kind: CronJob, metadata: {name: web}, spec: {jobTemplate: {spec: {template: {spec: {containers: [{name: app, image: "registry.example.com/shop:1"}]}}}}}}
      expect:
        object: {apiVersion: batch/v1, kind: CronJob, metadata: {name: web}, spec: {jobTemplate: {spec: {template: {spec: {containers: [{name: app, image: "registry.example.com/shop:1@sha256:aaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaa"}]}}}}}}
    - name: verifies a controller's template, and leaves its tag
      object: {apiVersion: apps/v1, kind: ReplicaSet, metadata: {name: web, ownerReferences: [{kind: Deployment, name: web, controller: true}]}, spec: {template: {spec: {containers: [{name: app, image: "registry.example.com/shop:1"}]}}}}
      expect:
        object: {apiVersion: apps/v1, kind: ReplicaSet, metadata: {name: web, ownerReferences: [{kind: Deployment, name: web, controller: true}]}, spec: {template: {spec: {containers: [{name: app, image: "registry.example.com/shop:1"}]}}}}
    - name: denies an unsigned image in a controller's template
      object: {apiVersion: apps/v1, kind: ReplicaSet, metadata: {name: web, ownerReferences: [{kind: Deployment, name: web, controller: true}]}, spec: {template: {spec: {containers: [{name: app, image: "registry.example.com/draft:1"}]}}}}
      expect:
        message: spec.template.spec.containers[0].image
    - name: names the signers that it wanted
      object: {apiVersion: v1, kind: Pod, metadata: {name: web}, spec: {containers: [{name: app, image: "registry.example.com/draft:1"}]}}
      expect:
        message: '"https://git.example.com/team/*" from "https://issuer.example.com"], but has none'
    - name: denies an unsigned init container
      object: {apiVersion: v1, kind: Pod, metadata: {name: web}, spec: {containers: [{name: app, image: "registry.example.com/shop:1"}], initContainers: [{name: init, image: "registry.example.com/draft:1"}]}}
      expect:
        message: spec.initContainers[0].image
    - name: denies an unsigned image volume
      object: {apiVersion: v1, kind: Pod, metadata: {name: web}, spec: {containers: [{name: app, image: "registry.example.com/shop:1"}], volumes: [{name: data, image: {reference: "registry.example.com/draft:1"}}]}}
      expect:
        message: spec.volumes[0].image.reference
    - name: goes by the digest, not by the tag beside it
      context:
        - apiVersion: tollgate.dev/v1
          kind: ImageFixture
          spec:
            image: registry.example.com/shop@sha256:bbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbb
      object: {apiVersion: v1, kind: Pod, metadata: {name: web}, spec: {containers: [{name: app, image: "registry.example.com/shop:1@sha256:bbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbb"}]}}
      expect:
        message: but has none
    - name: denies another key
      context:
        - apiVersion: tollgate.dev/v1
          kind: ImageFixture
          spec:
            image: registry.example.com/shop:1
            digest: sha256:aaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaa
            signatures:
              - key: |
                  -----BEGIN PUBLIC KEY-----
                  MFkwEwYHKoZIzj0CAQYIKoZIzj0DAQcDQgAEu5BPSlAtd7hNyQ3fF30kj8qnkiZ+
                  To16CmGUZx/ibGIOwQGuvt6JRsOPbQVcji21A0KQ48eInunjOO0zMDPmwg==
                  -----END PUBLIC KEY-----
      object: {apiVersion: v1, kind: Pod, metadata: {name: web}, spec: {containers: [{name: app, image: "registry.example.com/shop:1"}]}}
      expect:
        message: it was made with another key
    - name: admits an identity that fits the pattern
      context:
        - apiVersion: tollgate.dev/v1
          kind: ImageFixture
          spec:
            image: registry.example.com/shop:1
            digest: sha256:aaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaa
            signatures:
              - {keyless: {issuer: "https://issuer.example.com", subject: "https://git.example.com/team/shop"}}
      object: {apiVersion: v1, kind: Pod, metadata: {name: web}, spec: {containers: [{name: app, image: "registry.example.com/shop:1"}]}}
      expect:
        allowed: true
    - name: names an identity that does not fit
      context:
        - apiVersion: tollgate.dev/v1
          kind: ImageFixture
          spec:
            image: registry.example.com/shop:1
            digest: sha256:aaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaa
            signatures:
              - {keyless: {issuer: "https://issuer.example.com", subject: "https://git.example.com/team-b/shop"}}
      object: {apiVersion: v1, kind: Pod, metadata: {name: web}, spec: {containers: [{name: app, image: "registry.example.com/shop:1"}]}}
      expect:
        message: 'but has ["https://git.example.com/team-b/shop" from'
    - name: denies a tag that does not exist
      context:
        - apiVersion: tollgate.dev/v1
          kind: ImageFixture
          spec:
            image: registry.example.com/shop:2
      object: {apiVersion: v1, kind: Pod, metadata: {name: web}, spec: {containers: [{name: app, image: "registry.example.com/shop:2"}]}}
      expect:
        message: is not in its registry
    - name: admits two signers and a provenance, in any order
      context:
        - apiVersion: tollgate.dev/v1
          kind: ImageFixture
          spec:
            image: registry.example.com/payments/api:1
            digest: sha256:cccccccccccccccccccccccccccccccccccccccccccccccccccccccccccccccc
            signatures:
              - {keyless: {issuer: "https://issuer.example.com", subject: "https://git.example.com/team/release"}}
              - {keyless: {issuer: "https://issuer.example.com", subject: "https://git.example.com/team/build"}}
            attestations:
              - keyless: {issuer: "https://issuer.example.com", subject: "https://git.example.com/team/build"}
                predicateType: https://slsa.dev/provenance/v1
                predicate: {runDetails: {builder: {id: ci}}}
      object: {apiVersion: v1, kind: Pod, metadata: {name: web}, spec: {containers: [{name: app, image: "registry.example.com/payments/api:1"}]}}
      expect:
        allowed: true
    - name: counts once a signer who fits two entries
      context:
        - apiVersion: tollgate.dev/v1
          kind: ImageFixture
          spec:
            image: registry.example.com/payments/api:1
            digest: sha256:cccccccccccccccccccccccccccccccccccccccccccccccccccccccccccccccc
            signatures:
              - {keyless: {issuer: "https://issuer.example.com", subject: "https://git.example.com/team/release"}}
              - {keyless: {issuer: "https://issuer.example.com", subject: "https://git.example.com/team/release"}}
            attestations:
              - keyless: {issuer: "https://issuer.example.com", subject: "https://git.example.com/team/build"}
                predicateType: https://slsa.dev/provenance/v1
                predicate: {runDetails: {builder: {id: ci}}}
      object: {apiVersion: v1, kind: Pod, metadata: {name: web}, spec: {containers: [{name: app, image: "registry.example.com/payments/api:1"}]}}
      expect:
        message: must be signed by 2 of
    - name: counts once an entry that two signers fit
      context:
        - apiVersion: tollgate.dev/v1
          kind: ImageFixture
          spec:
            image: registry.example.com/payments/api:1
            digest: sha256:cccccccccccccccccccccccccccccccccccccccccccccccccccccccccccccccc
            signatures:
              - {keyless: {issuer: "https://issuer.example.com", subject: "https://git.example.com/team/a"}}
              - {keyless: {issuer: "https://issuer.example.com", subject: "https://git.example.com/team/b"}}
            attestations:
              - keyless: {issuer: "https://issuer.example.com", subject: "https://git.example.com/team/build"}
                predicateType: https://slsa.dev/provenance/v1
                predicate: {runDetails: {builder: {id: ci}}}
      object: {apiVersion: v1, kind: Pod, metadata: {name: web}, spec: {containers: [{name: app, image: "registry.example.com/payments/api:1"}]}}
      expect:
        message: must be signed by 2 of
    - name: denies a provenance that fails its condition
      context:
        - apiVersion: tollgate.dev/v1
          kind: ImageFixture
          spec:
            image: registry.example.com/payments/api:1
            digest: sha256:cccccccccccccccccccccccccccccccccccccccccccccccccccccccccccccccc
            signatures:
              - {keyless: {issuer: "https://issuer.example.com", subject: "https://git.example.com/team/release"}}
              - {keyless: {issuer: "https://issuer.example.com", subject: "https://git.example.com/team/build"}}
            attestations:
              - keyless: {issuer: "https://issuer.example.com", subject: "https://git.example.com/team/build"}
                predicateType: https://slsa.dev/provenance/v1
                predicate: {runDetails: {builder: {id: laptop}}}
      object: {apiVersion: v1, kind: Pod, metadata: {name: web}, spec: {containers: [{name: app, image: "registry.example.com/payments/api:1"}]}}
      expect:
        message: "== 'ci'` is false"
    - name: denies a provenance that lacks the field
      context:
        - apiVersion: tollgate.dev/v1
          kind: ImageFixture
          spec:
            image: registry.example.com/payments/api:1
            digest: sha256:cccccccccccccccccccccccccccccccccccccccccccccccccccccccccccccccc
            signatures:
              - {keyless: {issuer: "https://issuer.example.com", subject: "https://git.example.com/team/release"}}
              - {keyless: {issuer: "https://issuer.example.com", subject: "https://git.example.com/team/build"}}
            attestations:
              - keyless: {issuer: "https://issuer.example.com", subject: "https://git.example.com/team/build"}
                predicateType: https://slsa.dev/provenance/v1
                predicate: {}
      object: {apiVersion: v1, kind: Pod, metadata: {name: web}, spec: {containers: [{name: app, image: "registry.example.com/payments/api:1"}]}}
      expect:
        message: no such key
    - name: denies a stranger's provenance
      context:
        - apiVersion: tollgate.dev/v1
          kind: ImageFixture
          spec:
            image: registry.example.com/payments/api:1
            digest: sha256:cccccccccccccccccccccccccccccccccccccccccccccccccccccccccccccccc
            signatures:
              - {keyless: {issuer: "https://issuer.example.com", subject: "https://git.example.com/team/release"}}
              - {keyless: {issuer: "https://issuer.example.com", subject: "https://git.example.com/team/build"}}
            attestations:
              - keyless: {issuer: "https://issuer.example.com", subject: "https://git.example.com/other"}
                predicateType: https://slsa.dev/provenance/v1
                predicate: {runDetails: {builder: {id: ci}}}
      object: {apiVersion: v1, kind: Pod, metadata: {name: web}, spec: {containers: [{name: app, image: "registry.example.com/payments/api:1"}]}}
      expect:
        message: must have a https://slsa.dev/provenance/v1 attestation
    - name: denies an image that matches no rule
      object: {apiVersion: v1, kind: Pod, metadata: {name: web}, spec: {containers: [{name: app, image: "nginx"}]}}
      expect:
        message: matches no rule
    - name: admits an exempt image as it is
      object: {apiVersion: v1, kind: Pod, metadata: {name: web}, spec: {containers: [{name: app, image: "registry.k8s.io/pause:3"}]}}
      expect:
        object: {apiVersion: v1, kind: Pod, metadata: {name: web}, spec: {containers: [{name: app, image: "registry.k8s.io/pause:3"}]}}
    - name: does not check an image that an update leaves alone
      oldObject: {apiVersion: v1, kind: Pod, metadata: {name: web}, spec: {containers: [{name: app, image: "registry.example.com/draft:1"}]}}
      object: {apiVersion: v1, kind: Pod, metadata: {name: web}, spec: {containers: [{name: app, image: "registry.example.com/draft:1"}]}}
      expect:
        object: {apiVersion: v1, kind: Pod, metadata: {name: web}, spec: {containers: [{name: app, image: "registry.example.com/draft:1"}]}}
    - name: denies an image that an update changes
      oldObject: {apiVersion: v1, kind: Pod, metadata: {name: web}, spec: {containers: [{name: app, image: "registry.example.com/shop:1@sha256:aaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaa"}]}}
      object: {apiVersion: v1, kind: Pod, metadata: {name: web}, spec: {containers: [{name: app, image: "registry.example.com/draft:1"}]}}
      expect:
        allowed: false
    - name: pins a debug container of an old pod
      subResource: ephemeralcontainers
      oldObject: {apiVersion: v1, kind: Pod, metadata: {name: web}, spec: {containers: [{name: app, image: "registry.example.com/draft:1"}]}}
      object: {apiVersion: v1, kind: Pod, metadata: {name: web}, spec: {containers: [{name: app, image: "registry.example.com/draft:1"}], ephemeralContainers: [{name: debug, image: "registry.example.com/shop:1"}]}}
      expect:
        object: {apiVersion: v1, kind: Pod, metadata: {name: web}, spec: {containers: [{name: app, image: "registry.example.com/draft:1"}], ephemeralContainers: [{name: debug, image: "registry.example.com/shop:1@sha256:aaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaa"}]}}
    - name: denies a debug container with the old pod's own unsigned image
      subResource: ephemeralcontainers
      oldObject: {apiVersion: v1, kind: Pod, metadata: {name: web}, spec: {containers: [{name: app, image: "registry.example.com/draft:1"}]}}
      object: {apiVersion: v1, kind: Pod, metadata: {name: web}, spec: {containers: [{name: app, image: "registry.example.com/draft:1"}], ephemeralContainers: [{name: debug, image: "registry.example.com/draft:1"}]}}
      expect:
        message: spec.ephemeralContainers[0].image
