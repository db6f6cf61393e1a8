apiVersion: tollgate.dev/v1
kind: PolicyTest
metadata: {name: assign-external}
spec:
  policies: [assign-external]
  context:
    - apiVersion: tollgate.dev/v1
      kind: ProviderFixture
      spec:
        url: https://digests.providers:8443/resolve
        # A test runs its mutators twice, so the new value is asked for too.
        values: {"web:1": "web:1.4.2", "web:1.4.2": "web:1.4.2"}
        errors: {"gone:1": no such image}
  cases:
    - name: each image gets its value, and one with an error stays
      object:
        apiVersion: v1
        kind: Pod
        metadata: {name: web}
        spec: {containers: [{name: a, image: "web:1"}, {name: b, image: "gone:1"}]}
      expect:
        object:
          apiVersion: v1
          kind: Pod
          metadata: {name: web}
          spec: {containers: [{name: a, image: "web:1.4.2"}, {name: b, image: "gone:1"}]}
    - name: under Ignore an outage changes nothing
      context:
        - apiVersion: tollgate.dev/v1
          kind: ProviderFixture
          spec: {url: "https://digests.providers:8443/resolve", systemError: down}
      object: &pod
        apiVersion: v1
        kind: Pod
        metadata: {name: web}
        spec: {containers: [{name: a, image: "web:1"}]}
      expect: {object: *pod}
