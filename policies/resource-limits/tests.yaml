apiVersion: tollgate.dev/v1
kind: PolicyTest
metadata: {name: resource-limits}
spec:
  policies: [resource-limits]
  cases:
    - name: allows 1.5Gi under 2Gi
      object:
        apiVersion: v1
        kind: Pod
        metadata: {name: web}
        spec:
          containers: [{name: app, image: app:1, resources: {limits: {cpu: 1, memory: 1.5Gi}}}]
      expect: {allowed: true}
    - name: allows the maximum in any spelling
      object:
        apiVersion: v1
        kind: Pod
        metadata: {name: web}
        spec:
          containers: [{name: app, image: app:1, resources: {limits: {cpu: 2000m, memory: 2147483648}}}]
      expect: {allowed: true}
    - name: denies one byte more
      object:
        apiVersion: v1
        kind: Pod
        metadata: {name: web}
        spec:
          containers: [{name: app, image: app:1, resources: {limits: {memory: '2147483649'}}}]
      expect: {allowed: false, message: resources.limits.memory is 2147483649 and must be at most 2Gi}
    - name: denies a missing limit
      object:
        apiVersion: v1
        kind: Pod
        metadata: {name: web}
        spec:
          containers: [{name: app, image: app:1, resources: {requests: {memory: 1Gi}}}]
      expect: {allowed: false, message: resources.limits.memory is required}
    - name: takes a limit of zero for none
      object:
        apiVersion: v1
        kind: Pod
        metadata: {name: web}
        spec:
          containers: [{name: app, image: app:1, resources: {limits: {memory: 0}}}]
      expect: {allowed: false, message: above zero}
    - name: caps a request that has no limit
      object:
        apiVersion: v1
        kind: Pod
        metadata: {name: web}
        spec:
          containers: [{name: app, image: app:1, resources: {requests: {cpu: 2.5}, limits: {memory: 1Gi}}}]
      expect: {allowed: false, message: resources.requests.cpu is 2500m}
    - name: denies a malformed amount
      object:
        apiVersion: v1
        kind: Pod
        metadata: {name: web}
        spec:
          containers: [{name: app, image: app:1, resources: {limits: {memory: 1GB}}}]
      expect: {allowed: false, message: is not a quantity}
    - name: checks init containers
      object:
        apiVersion: v1
        kind: Pod
        metadata: {name: web}
        spec:
          initContainers: [{name: setup, image: setup:1}]
          containers: [{name: app, image: app:1, resources: {limits: {memory: 1Gi}}}]
      expect: {allowed: false, message: 'container "setup": spec.initContainers[0]'}
    - name: counts a limit on the whole pod
      object:
        apiVersion: v1
        kind: Pod
        metadata: {name: web}
        spec:
          resources: {limits: {cpu: 1, memory: 1Gi}}
          containers: [{name: app, image: app:1}]
      expect: {allowed: true}
    - name: caps a limit on the whole pod
      object:
        apiVersion: v1
        kind: Pod
        metadata: {name: web}
        spec:
          resources: {limits: {memory: 3Gi}}
          containers: [{name: app, image: app:1}]
      expect: {allowed: false, message: spec.resources.limits.memory is 3Gi}
    - name: denies a resize past the maximum
      subResource: resize
      oldObject:
        apiVersion: v1
        kind: Pod
        metadata: {name: web}
        spec:
          containers: [{name: app, image: app:1, resources: {limits: {memory: 1Gi}}}]
      object:
        apiVersion: v1
        kind: Pod
        metadata: {name: web}
        spec:
          containers: [{name: app, image: app:1, resources: {limits: {memory: 4Gi}}}]
      expect: {allowed: false, message: at most 2Gi}
    - name: caps a device, which needs no limit
      object:
        apiVersion: v1
        kind: Pod
        metadata: {name: web}
        spec:
          containers: [{name: app, image: app:1, resources: {limits: {cpu: 1, memory: 1Gi, example.com/gpu: 2}}}]
      expect: {allowed: false, message: example.com/gpu is 2 and must be at most 1}
