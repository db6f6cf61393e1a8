apiVersion: tollgate.dev/v1
kind: PolicyTest
metadata: {name: pod-security}
spec:
  policies: [pod-security]
  cases:
    - name: allows a restricted pod
      object:
        apiVersion: v1
        kind: Pod
        metadata: {name: web}
        spec:
          securityContext: {runAsNonRoot: true, seccompProfile: {type: RuntimeDefault}}
          containers:
            - name: app
              image: app:1
              securityContext:
                allowPrivilegeEscalation: false
                capabilities: {drop: [ALL], add: [NET_BIND_SERVICE]}
          volumes: [{name: tmp, emptyDir: {}}, {name: config, configMap: {name: web}}]
      expect: {allowed: true}
    - name: says all that a bare Deployment lacks
      object:
        apiVersion: apps/v1
        kind: Deployment
        metadata: {name: web}
        spec:
          template: {spec: {containers: [{name: app, image: app:1}]}}
      expect:
        allowed: false
        message: >-
          violates Pod Security restricted:v1.34:
          container "app": spec.template.spec.containers[0].securityContext.runAsNonRoot
          must be true, here or on the pod;
          container "app": spec.template.spec.containers[0].securityContext.allowPrivilegeEscalation
          must be false;
          container "app": spec.template.spec.containers[0].securityContext.seccompProfile.type
          must be RuntimeDefault or Localhost, here or on the pod;
          container "app": spec.template.spec.containers[0].securityContext.capabilities.drop
          must hold ALL
    - name: asks a Windows pod for no Linux field
      object:
        apiVersion: v1
        kind: Pod
        metadata: {name: web}
        spec:
          os: {name: windows}
          securityContext: {runAsNonRoot: true}
          containers: [{name: app, image: app:1}]
      expect: {allowed: true}
    - name: denies user 0
      object:
        apiVersion: v1
        kind: Pod
        metadata: {name: web}
        spec:
          containers: [{name: app, image: app:1, securityContext: {runAsUser: 0}}]
      expect: {allowed: false, message: runAsUser must be above 0}
    - name: denies a volume of another type
      object:
        apiVersion: v1
        kind: Pod
        metadata: {name: web}
        spec:
          containers: [{name: app, image: app:1}]
          volumes: [{name: share, nfs: {server: nfs.example.com, path: /}}]
      expect: {allowed: false, message: 'volume "share": spec.volumes[0].nfs'}
---
apiVersion: tollgate.dev/v1
kind: Policy
metadata: {name: baseline-pods}
spec:
  module: std:pod-security
  settings: {level: baseline, exemptImages: [registry.example.com/cni]}
---
apiVersion: tollgate.dev/v1
kind: PolicyTest
metadata: {name: baseline-pods}
spec:
  policies: [baseline-pods]
  cases:
    - name: allows a bare pod
      object:
        apiVersion: v1
        kind: Pod
        metadata: {name: web}
        spec:
          containers: [{name: app, image: app:1}]
      expect: {allowed: true}
    - name: denies the host's network
      object:
        apiVersion: v1
        kind: Pod
        metadata: {name: web}
        spec:
          hostNetwork: true
          containers: [{name: app, image: app:1}]
      expect: {allowed: false, message: spec.hostNetwork}
    - name: denies the host's processes
      object:
        apiVersion: v1
        kind: Pod
        metadata: {name: web}
        spec:
          hostPID: true
          containers: [{name: app, image: app:1}]
      expect: {allowed: false, message: spec.hostPID}
    - name: denies the host's IPC
      object:
        apiVersion: v1
        kind: Pod
        metadata: {name: web}
        spec:
          hostIPC: true
          containers: [{name: app, image: app:1}]
      expect: {allowed: false, message: spec.hostIPC}
    - name: denies a host path
      object:
        apiVersion: v1
        kind: Pod
        metadata: {name: web}
        spec:
          volumes: [{name: root, hostPath: {path: /}}]
          containers: [{name: app, image: app:1}]
      expect: {allowed: false, message: hostPath must be unset}
    - name: denies a host process
      object:
        apiVersion: v1
        kind: Pod
        metadata: {name: web}
        spec:
          securityContext: {windowsOptions: {hostProcess: true}}
          containers: [{name: app, image: app:1}]
      expect: {allowed: false, message: hostProcess}
    - name: denies an unsafe sysctl
      object:
        apiVersion: v1
        kind: Pod
        metadata: {name: web}
        spec:
          securityContext: {sysctls: [{name: kernel.msgmax, value: '1'}]}
          containers: [{name: app, image: app:1}]
      expect: {allowed: false, message: kernel.msgmax}
    - name: denies an SELinux user
      object:
        apiVersion: v1
        kind: Pod
        metadata: {name: web}
        spec:
          securityContext: {seLinuxOptions: {user: system_u}}
          containers: [{name: app, image: app:1}]
      expect: {allowed: false, message: seLinuxOptions.user}
    - name: denies unconfined seccomp
      object:
        apiVersion: v1
        kind: Pod
        metadata: {name: web}
        spec:
          securityContext: {seccompProfile: {type: Unconfined}}
          containers: [{name: app, image: app:1}]
      expect: {allowed: false, message: seccompProfile.type}
    - name: denies a privileged container
      object:
        apiVersion: v1
        kind: Pod
        metadata: {name: web}
        spec:
          containers:
            - {name: app, image: app:1, securityContext: {privileged: true}}
      expect: {allowed: false, message: privileged}
    - name: denies a host port
      object:
        apiVersion: v1
        kind: Pod
        metadata: {name: web}
        spec:
          containers:
            - {name: app, image: app:1, ports: [{containerPort: 80, hostPort: 8080}]}
      expect: {allowed: false, message: hostPort is 8080}
    - name: denies an added capability
      object:
        apiVersion: v1
        kind: Pod
        metadata: {name: web}
        spec:
          containers:
            - {name: app, image: app:1, securityContext: {capabilities: {add: [CHOWN, NET_RAW]}}}
      expect: {allowed: false, message: NET_RAW}
    - name: denies an unmasked /proc
      object:
        apiVersion: v1
        kind: Pod
        metadata: {name: web}
        spec:
          containers:
            - {name: app, image: app:1, securityContext: {procMount: Unmasked}}
      expect: {allowed: false, message: procMount}
    - name: denies unconfined AppArmor
      object:
        apiVersion: v1
        kind: Pod
        metadata: {name: web}
        spec:
          containers:
            - {name: app, image: app:1, securityContext: {appArmorProfile: {type: Unconfined}}}
      expect: {allowed: false, message: appArmorProfile.type}
    - name: denies an SELinux type
      object:
        apiVersion: v1
        kind: Pod
        metadata: {name: web}
        spec:
          containers:
            - {name: app, image: app:1, securityContext: {seLinuxOptions: {type: spc_t}}}
      expect: {allowed: false, message: seLinuxOptions.type}
    - name: denies a probe of another host
      object:
        apiVersion: v1
        kind: Pod
        metadata: {name: web}
        spec:
          containers:
            - {name: app, image: app:1, startupProbe: {tcpSocket: {host: example.com, port: 80}}}
      expect: {allowed: false, message: startupProbe.tcpSocket.host}
    - name: denies a hook on another host
      object:
        apiVersion: v1
        kind: Pod
        metadata: {name: web}
        spec:
          containers:
            - {name: app, image: app:1, lifecycle: {preStop: {httpGet: {host: example.com, port: 80}}}}
      expect: {allowed: false, message: preStop.httpGet.host}
    - name: exempts a container by its image
      object:
        apiVersion: v1
        kind: Pod
        metadata: {name: web}
        spec:
          containers:
            - {name: cni, image: registry.example.com/cni/agent:1, securityContext: {privileged: true}}
      expect: {allowed: true}
    - name: lets an old pod change an unrelated annotation
      oldObject: &old
        apiVersion: v1
        kind: Pod
        metadata: {name: web}
        spec: &spec {hostPID: true, containers: [{name: app, image: app:1}]}
      object: {apiVersion: v1, kind: Pod, metadata: {name: web, annotations: {a: b}}, spec: *spec}
      expect: {allowed: true}
    - name: denies an update that adds a violation by annotation
      oldObject: *old
      object:
        apiVersion: v1
        kind: Pod
        metadata:
          name: web
          annotations: {container.apparmor.security.beta.kubernetes.io/app: unconfined}
        spec: *spec
      expect: {allowed: false, message: container.apparmor.security.beta.kubernetes.io/app}
