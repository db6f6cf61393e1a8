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
  {{- /* Of a Job that fails, an older Helm prints only the name. */}}
  {{- include "tollgate.metadata" (list . "-check-see-logs") | nindent 2 }}
  annotations:
    helm.sh/hook-output-log-policy: hook-failed
    helm.sh/hook: pre-upgrade
    helm.sh/hook-delete-policy: before-hook-creation,hook-succeeded
spec:
  backoffLimit: 0
  activeDeadlineSeconds: 600
  template:
    {{- include "tollgate.jobMetadata" . | nindent 4 }}
    spec:
      {{- include "tollgate.jobPod" . | nindent 6 }}
      {{- /* The account is there for a cloud's identity. The check needs no API server. */}}
      serviceAccountName: {{ include "tollgate.fullname" . }}-jobs
      automountServiceAccountToken: false
      containers:
        - {{ include "tollgate.container" . | nindent 10 | trim }}
          args:
            {{- include "tollgate.serveArgs" . | nindent 12 }}
            - --dry-run
      volumes:
        {{- include "tollgate.volumes" (list . "-check" (dict "emptyDir" dict)) | nindent 8 }}
{{- end }}
