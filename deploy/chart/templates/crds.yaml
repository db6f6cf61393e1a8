{{- /*
Helm never upgrades what is in crds/, and an install may find the CRDs of an earlier release. This
runs after the check, so an upgrade that is refused changes nothing.
*/}}
{{- if include "tollgate.isOn" .Values.upgradeCrds }}
apiVersion: batch/v1
kind: Job
metadata:
  {{- include "tollgate.metadata" (list . "-crds-see-logs") | nindent 2 }}
  annotations:
    helm.sh/hook: post-install,pre-upgrade
    helm.sh/hook-weight: "1"
    helm.sh/hook-delete-policy: before-hook-creation,hook-succeeded
    helm.sh/hook-output-log-policy: hook-failed
spec:
  {{- /* The role is a moment old, and an API server may not know it yet. */}}
  backoffLimit: 2
  template:
    {{- include "tollgate.jobMetadata" . | nindent 4 }}
    spec:
      {{- include "tollgate.jobPod" . | nindent 6 }}
      serviceAccountName: {{ include "tollgate.fullname" . }}-jobs
      containers:
        - {{ include "tollgate.bareContainer" . | nindent 10 | trim }}
          args: [apply-crds]
{{- end }}
