# Between them, these use all that decides how a custom resource is pruned and defaulted.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: {name: flows.example.com}
spec:
  group: example.com
  scope: Namespaced
  names: {kind: Flow, plural: flows}
  versions:
  - name: v1
    served: true
    storage: true
    subresources: {status: {}}
    schema:
      openAPIV3Schema:
        type: object
        properties:
          spec:
            type: object
            default: {}
            properties:
              replicas: {type: integer, default: 1}
              ratio: {type: number}
              mode: {type: string, default: safe}
              note: {type: string, nullable: true, default: none}
              paused: {type: boolean}
              port: {x-kubernetes-int-or-string: true}
              anything: {x-kubernetes-preserve-unknown-fields: true}
              retry:
                type: object
                default: {times: 3}
                properties: {times: {type: integer}, pause: {type: string, default: 1s}}
              steps:
                type: array
                items:
                  type: object
                  properties: {name: {type: string}, weight: {type: integer, default: 10}}
              tags: {type: array, items: {type: string, default: untagged}}
              labels: {type: object, additionalProperties: {type: string}}
              limits:
                type: object
                additionalProperties:
                  type: object
                  default: {}
                  properties: {most: {type: integer, default: 5}}
              open:
                type: object
                x-kubernetes-preserve-unknown-fields: true
                properties:
                  closed: {type: object, properties: {a: {type: string}}}
              bare: {type: object}
              template:
                type: object
                x-kubernetes-embedded-resource: true
                properties:
                  spec: {type: object, properties: {size: {type: integer, default: 2}}}
          status:
            type: object
            properties: {phase: {type: string}}
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: {name: sheep.example.com}
spec:
  group: example.com
  scope: Cluster
  names: {kind: Sheep, plural: sheep}
  versions:
  - name: v1
    served: true
    storage: true
    schema:
      openAPIV3Schema:
        type: object
        x-kubernetes-preserve-unknown-fields: true
        properties:
          status:
            type: object
            properties: {wool: {type: string, default: white}}
