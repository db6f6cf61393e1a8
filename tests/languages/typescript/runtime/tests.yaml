apiVersion: tollgate.dev/v1
kind: PolicyTest
metadata: {name: runtime}
spec:
  policies: [runtime]
  context:
    - apiVersion: tollgate.dev/v1
      kind: ImageFixture
      spec:
        image: registry.example.com/shop:1
        digest: sha256:aaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaa
        manifest: {schemaVersion: 2}
        config: {config: {User: app}}
        signatures:
          - keyless: {issuer: "https://issuer.example.com", subject: builder}
    - {apiVersion: tollgate.dev/v1, kind: ImageFixture, spec: {image: "registry.example.com/shop:1-absent"}}
  cases:
    - name: uses packages of both module systems
      object:
        apiVersion: example.com/v1
        kind: Probe
        metadata: {name: a}
        spec: {action: packages, text: "version: 1.4.0"}
      expect: {allowed: false, message: <true>}
    - name: parses a URL as a browser does
      object:
        apiVersion: example.com/v1
        kind: Probe
        metadata: {name: a}
        spec: {action: url, text: "HTTPS://bücher.example:443/a/../b c"}
      expect: {allowed: false, message: "<https://xn--bcher-kva.example/b%20c>"}
    - name: decodes base64 and UTF-8
      object:
        apiVersion: example.com/v1
        kind: Probe
        metadata: {name: a}
        spec: {action: text, text: w6nigqzwn5iA}
      expect: {allowed: false, message: <é€😀>}
    - name: can say half of a surrogate pair
      object:
        apiVersion: example.com/v1
        kind: Probe
        metadata: {name: a}
        spec: {action: halve, text: 😀}
      expect: {allowed: false, message: "<\uFFFD>"}
    - name: takes digits in a string, after an escaped quote, for text
      object:
        apiVersion: example.com/v1
        kind: Probe
        metadata: {name: a}
        spec: {action: await, text: '\"12345678901234567890\'}
      expect: {allowed: false, message: '<\"12345678901234567890\, later>'}
    - name: reads and verifies images
      object:
        apiVersion: example.com/v1
        kind: Probe
        metadata: {name: a}
        spec: {action: registry, text: "registry.example.com/shop:1"}
      expect: {allowed: false, message: <2 app undefined builder undefined>}
    - name: knows no version without a cluster
      object:
        apiVersion: example.com/v1
        kind: Probe
        metadata: {name: a}
        spec: {action: version}
      expect: {allowed: false, message: <undefined>}
