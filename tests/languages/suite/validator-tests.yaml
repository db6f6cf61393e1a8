apiVersion: tollgate.dev/v1
kind: PolicyTest
metadata: {name: validator}
spec:
  policies: [validator]
  context:
    - widgets.yaml
    - {apiVersion: v1, kind: ConfigMap, metadata: {name: second, namespace: shop}}
    - apiVersion: v1
      kind: ConfigMap
      metadata: {name: first, namespace: shop}
      data: {note: "caf\u00e9 \"\U0001F600\" \\ <&>"}
    - {apiVersion: v1, kind: ConfigMap, metadata: {name: elsewhere, namespace: bank}}
    - apiVersion: example.com/v1
      kind: Widget
      metadata: {name: c, namespace: shop}
      spec: {color: red, size: 9223372036854775807}
    - apiVersion: example.com/v1
      kind: Widget
      metadata: {name: b, namespace: bank}
      spec: {color: red, size: 1}
    - {apiVersion: authorization.k8s.io/v1, kind: SubjectAccessReview, spec: {}, status: {allowed: false}}
    - apiVersion: authorization.k8s.io/v1
      kind: SubjectAccessReview
      spec:
        user: ada
        groups: [leads]
        resourceAttributes: {verb: approve, group: example.com, resource: widgets, namespace: shop}
      status: {allowed: true}
    - apiVersion: tollgate.dev/v1
      kind: ImageFixture
      spec:
        image: registry.example.com/shop:1
        digest: sha256:aaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaa
    - {apiVersion: tollgate.dev/v1, kind: ImageFixture, spec: {image: "registry.example.com/shop:2"}}
  cases:
    - name: passes over unknown fields
      object:
        apiVersion: example.com/v1
        kind: Widget
        metadata: {name: a, namespace: shop}
        spec: {size: 1, extra: {deep: [[{a: null}], "}]"]}}
      expect: {allowed: true}
    - name: allows an object with no spec
      object:
        apiVersion: example.com/v1
        kind: Widget
        metadata: {name: a, namespace: shop}
      expect: {allowed: true}
    - name: tells a field from one in another case
      oldObject:
        apiVersion: example.com/v1
        kind: Widget
        metadata: {name: a, namespace: shop}
        spec: {size: 2}
      object:
        apiVersion: example.com/v1
        kind: Widget
        metadata: {name: a, namespace: shop}
        spec: {size: 2, Size: 0, SIZE: 0}
      expect: {allowed: true}
    - name: allows a 64-bit integer at the limit
      object:
        apiVersion: example.com/v1
        kind: Widget
        metadata: {name: a, namespace: shop}
        spec: {size: 9007199254740993}
      expect: {allowed: true}
    - name: denies a 64-bit integer just over it
      object:
        apiVersion: example.com/v1
        kind: Widget
        metadata: {name: a, namespace: shop}
        spec: {size: 9007199254740994}
      expect: {allowed: false, message: "size 9007199254740994 is over 9007199254740993"}
    - name: denies the largest integer
      object:
        apiVersion: example.com/v1
        kind: Widget
        metadata: {name: a, namespace: shop}
        spec: {size: 9223372036854775807}
      expect: {allowed: false, message: "size 9223372036854775807 is over"}
    - name: compares with the old object
      oldObject:
        apiVersion: example.com/v1
        kind: Widget
        metadata: {name: a, namespace: shop}
        spec: {size: -9223372036854775807}
      object:
        apiVersion: example.com/v1
        kind: Widget
        metadata: {name: a, namespace: shop}
        spec: {size: -9223372036854775808}
      expect: {allowed: false, message: "from -9223372036854775807 to -9223372036854775808"}
    - name: allows a DELETE
      oldObject:
        apiVersion: example.com/v1
        kind: Widget
        metadata: {name: a, namespace: shop}
        spec: {size: 1}
      expect: {allowed: true}
    - name: denies a DELETE by the old object and the envelope
      userInfo: {username: ada}
      oldObject:
        apiVersion: example.com/v1
        kind: Widget
        metadata: {name: a, namespace: shop, labels: {protected: "true"}}
      expect: {allowed: false, message: "ada may not DELETE a"}
    - name: gets an object, with its text intact
      object:
        apiVersion: example.com/v1
        kind: Widget
        metadata: {name: a, namespace: shop}
        spec: {configMap: first}
      expect: {allowed: true, warnings: ["caf\u00e9 \"\U0001F600\" \\ <&>"]}
    - name: gets nothing, and lists one namespace in order
      object:
        apiVersion: example.com/v1
        kind: Widget
        metadata: {name: a, namespace: shop}
        spec: {configMap: elsewhere}
      expect: {allowed: false, message: "no ConfigMap elsewhere among [first, second]"}
    - name: lists nothing
      object:
        apiVersion: example.com/v1
        kind: Widget
        metadata: {name: a, namespace: empty}
        spec: {configMap: first}
      expect: {allowed: false, message: "no ConfigMap first among []"}
    - name: finds objects in order
      object:
        apiVersion: example.com/v1
        kind: Widget
        metadata: {name: a, namespace: shop}
        spec: {color: red}
      expect: {allowed: false, message: "b of size 1 is red; c of size 9223372036854775807 is red"}
    - name: finds nothing
      object:
        apiVersion: example.com/v1
        kind: Widget
        metadata: {name: a, namespace: shop}
        spec: {color: blue}
      expect: {allowed: true}
    - name: is told that a user has access
      userInfo: {username: ada, groups: [leads]}
      object:
        apiVersion: example.com/v1
        kind: Widget
        metadata: {name: a, namespace: shop}
        spec: {action: authorize}
      expect: {allowed: true}
    - name: is told that a user has none
      userInfo: {username: bob}
      object:
        apiVersion: example.com/v1
        kind: Widget
        metadata: {name: a, namespace: shop}
        spec: {action: authorize}
      expect: {allowed: false, message: "bob may not approve"}
    - name: calls a service
      context:
        - apiVersion: tollgate.dev/v1
          kind: HttpFixture
          spec:
            url: https://stock.example.com/a
            method: POST
            request: {count: 1}
            status: 409
            headers: {Retry-After: "5"}
            body: épuisé
      object: &calling
        apiVersion: example.com/v1
        kind: Widget
        metadata: {name: a, namespace: shop}
        spec: {action: call}
      expect: {allowed: false, message: "409 retry-after=5 épuisé"}
    - name: is told that a service does not answer
      context:
        - apiVersion: tollgate.dev/v1
          kind: HttpFixture
          spec: {url: "https://stock.example.com/*", unreachable: true}
      object: *calling
      expect: {allowed: false, message: "no stock: the service does not answer"}
    - name: gets an image's digest
      object:
        apiVersion: example.com/v1
        kind: Widget
        metadata: {name: a, namespace: shop}
        spec: {image: "registry.example.com/shop:1"}
      expect: {allowed: true, warnings: ["sha256:aaaaaaaa"]}
    - name: is told that there is no such image
      object:
        apiVersion: example.com/v1
        kind: Widget
        metadata: {name: a, namespace: shop}
        spec: {image: "registry.example.com/shop:2"}
      expect: {allowed: false, message: "no image registry.example.com/shop:2"}
    - name: warns as it denies
      object:
        apiVersion: example.com/v1
        kind: Widget
        metadata: {name: a, namespace: shop}
        spec: {action: annotate}
      expect: {allowed: false, message: annotated, warnings: [one, two]}
