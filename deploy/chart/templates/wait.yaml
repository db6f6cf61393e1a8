{{- /* Pods are ready before their first entries exist, and get a new ConfigMap up to a minute late. */}}
{{- if .Values.waitForPolicies.enabled }}
apiVersion: batch/v1
kind: Job
metadata:
  {{- include "tollgate.metadata" (list . "-wait-see-logs") | nindent 2 }}
  annotations:
    helm.sh/hook: post-install,post-upgrade,post-rollback
    helm.sh/hook-weight: "2"
    helm.sh/hook-delete-policy: before-hook-creation,hook-succeeded
    helm.sh/hook-output-log-policy: hook-failed
spec:
  backoffLimit: 0
  template:
    {{- include "tollgate.jobMetadata" . | nindent 4 }}
    spec:
      {{- include "tollgate.jobPod" . | nindent 6 }}
      serviceAccountName: {{ include "tollgate.fullname" . }}
      containers:
        - {{ include "tollgate.bareContainer" . | nindent 10 | trim }}
          args:
            - wait
            - --service={{ .Release.Namespace }}/{{ include "tollgate.fullname" . }}
            - --digest=sha256:{{ get (include "tollgate.config" . | printf "%s\n" | fromYaml) "policies.yaml" | sha256sum }}
            - --timeout={{ .Values.waitForPolicies.timeout }}
{{- end }}
