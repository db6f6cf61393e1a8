apiVersion: tollgate.dev/v1
kind: Policy
metadata: {name: inject}
spec:
  module: std:inject
  phase: mutate
  settings:
    containers:
      - name: log-shipper
        image: registry.example.com/log-shipper:1.4
        volumeMounts: [{name: logs, mountPath: /logs, readOnly: true}]
    volumes: [{name: logs, emptyDir: {}}]
    volumeMounts: [{name: logs, mountPath: /var/log/app}]
    env: [{name: LOG_DIR, value: /var/log/app}]
    labels: {example.com/logs: shipped}
