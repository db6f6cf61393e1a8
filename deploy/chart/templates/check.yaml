{{- if .Values.checkBeforeUpgrade }}
apiVersion: v1
kind: ConfigMap
metadata:
  {{- include "tollgate.metadata" (list . "-check") | nindent 2 }}
  annotations:
    helm.sh/hook: pre-upgrade
    helm.sh/hook-weight: "-1"
    helm.sh/hook-delete-policy: before-hook-creation,hook-succeeded
data:
  {{- include "tollgate.config" . | nindent 2 }}
---
apiVersion: batch/v1
kind: Job
metadata:
  {{- include "tollgate.metadata" (list . "-check") | nindent 2 }}
  annotations:
    helm.sh/hook: pre-upgrade
    helm.sh/hook-delete-policy: before-hook-creation,hook-succeeded
spec:
  backoffLimit: 0
  activeDeadlineSeconds: 600
  template:
    spec:
      {{- include "tollgate.pod" . | nindent 6 }}
      restartPolicy: Never
      automountServiceAccountToken: false
      containers:
        - {{ include "tollgate.container" . | nindent 10 | trim }}
          args:
            {{- include "tollgate.serveArgs" . | nindent 12 }}
            - --dry-run
          env:
            {{- include "tollgate.env" . | nindent 12 }}
      volumes:
        {{- include "tollgate.volumes" (list . "-check" (dict "emptyDir" dict)) | nindent 8 }}
{{- end }}
