apiVersion: v1
kind: Pod
metadata: {name: data, namespace: default}
spec:
  volumes: [{name: v, hostPath: {path: /data}}]
  containers:
  - name: c
    image: app:1
    securityContext: {allowPrivilegeEscalation: false, runAsNonRoot: true, seccompProfile: {type: RuntimeDefault}, capabilities: {drop: [ALL]}}
---
apiVersion: v1
kind: Pod
metadata: {name: etc, namespace: default}
spec:
  volumes: [{name: v, hostPath: {path: /etc}}]
  containers:
  - name: c
    image: app:1
    securityContext: {allowPrivilegeEscalation: false, runAsNonRoot: true, seccompProfile: {type: RuntimeDefault}, capabilities: {drop: [ALL]}}
