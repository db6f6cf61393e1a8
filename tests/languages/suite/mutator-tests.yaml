apiVersion: tollgate.dev/v1
kind: PolicyTest
metadata: {name: mutator}
spec:
  policies: [mutator]
  context: [widgets.yaml]
  cases:
    - name: writes none of the type's zero values
      object:
        apiVersion: example.com/v1
        kind: Widget
        metadata: {name: a, namespace: shop}
      expect:
        object:
          apiVersion: example.com/v1
          kind: Widget
          metadata: {name: a, namespace: shop, labels: {example.com/seen: "true"}}
    - name: keeps unknown fields and other labels
      object:
        apiVersion: example.com/v1
        kind: Widget
        metadata: {name: a, namespace: shop, labels: {team: shop}, finalizers: [example.com/keep]}
        spec: {extra: {a: [1, 2.5, {b: c}]}, Size: 1}
      expect:
        object:
          apiVersion: example.com/v1
          kind: Widget
          metadata: {name: a, namespace: shop, labels: {team: shop, example.com/seen: "true"}, finalizers: [example.com/keep]}
          spec: {extra: {a: [1, 2.5, {b: c}]}, Size: 1}
    - name: removes a field, and keeps its neighbours
      object:
        apiVersion: example.com/v1
        kind: Widget
        metadata: {name: a, namespace: shop}
        spec: {deprecated: old, extra: 1}
      expect:
        object:
          apiVersion: example.com/v1
          kind: Widget
          metadata: {name: a, namespace: shop, labels: {example.com/seen: "true"}}
          spec: {extra: 1}
    - name: writes a 64-bit integer, and keeps another
      object:
        apiVersion: example.com/v1
        kind: Widget
        metadata: {name: a, namespace: shop}
        spec: {size: 9007199254740994, extra: 9223372036854775807}
      expect:
        object:
          apiVersion: example.com/v1
          kind: Widget
          metadata: {name: a, namespace: shop, labels: {example.com/seen: "true"}}
          spec: {size: 9007199254740993, extra: 9223372036854775807}
    - name: keeps each item's unknown fields as a list is sorted
      object:
        apiVersion: example.com/v1
        kind: Widget
        metadata: {name: a, namespace: shop}
        spec:
          parts:
            - {name: wheel, weight: 9007199254740995, extra: w}
            - {name: frame, weight: 2, extra: f}
            - {name: bell, extra: b}
      expect:
        object:
          apiVersion: example.com/v1
          kind: Widget
          metadata: {name: a, namespace: shop, labels: {example.com/seen: "true"}}
          spec:
            parts:
              - {name: bell, weight: 1, extra: b}
              - {name: frame, weight: 2, extra: f}
              - {name: wheel, weight: 9007199254740995, extra: w}
    - name: gives a new item nothing of a removed one
      object:
        apiVersion: example.com/v1
        kind: Widget
        metadata: {name: a, namespace: shop}
        spec:
          parts:
            - {name: bell, weight: 3, extra: b}
            - {name: obsolete, weight: 7, extra: o}
            - {name: wheel, weight: 4, extra: w}
      expect:
        object:
          apiVersion: example.com/v1
          kind: Widget
          metadata: {name: a, namespace: shop, labels: {example.com/seen: "true"}}
          spec:
            parts:
              - {name: bell, weight: 3, extra: b}
              - {name: frame, weight: 1}
              - {name: wheel, weight: 4, extra: w}
    - name: follows an item that is renamed
      object:
        apiVersion: example.com/v1
        kind: Widget
        metadata: {name: a, namespace: shop}
        spec:
          parts:
            - {name: old-name, weight: 5, extra: o}
            - {name: frame, weight: 2}
      expect:
        object:
          apiVersion: example.com/v1
          kind: Widget
          metadata: {name: a, namespace: shop, labels: {example.com/seen: "true"}}
          spec:
            parts:
              - {name: frame, weight: 2}
              - {name: new-name, weight: 5, extra: o}
    - name: shortens a list whose items have no name
      object:
        apiVersion: example.com/v1
        kind: Widget
        metadata: {name: a, namespace: shop}
        spec: {steps: [{run: a}, {run: a}, {run: b}]}
      expect:
        object:
          apiVersion: example.com/v1
          kind: Widget
          metadata: {name: a, namespace: shop, labels: {example.com/seen: "true"}}
          spec: {steps: [{run: a}, {run: b}]}
    - name: has nothing to edit on DELETE
      oldObject:
        apiVersion: example.com/v1
        kind: Widget
        metadata: {name: a, namespace: shop}
        spec: {size: 1}
      expect: {allowed: true, warnings: [nothing to edit]}
