{{- define "tollgate.policies" -}}
{{- if not (or .Values.policies .Values.sources .Values.watchCluster (include "tollgate.follows" .)) }}
{{- fail "there is nothing to serve: set policies, sources, watchCluster or follow" }}
{{- end }}
{{- /* An empty file is an error, so that a botched write drops no check. This one is empty on purpose. */}}
{{- $none := dict "none" (dict "module" "std:no-privileged" "gate" "NeverOn") }}
{{- range $kind, $specs := dict "Policy" (default $none .Values.policies) "PolicyOverlay" .Values.overlays "PolicyTest" .Values.policyTests }}
{{- range $name, $spec := $specs }}
---
{{ dict "apiVersion" "tollgate.dev/v1" "kind" $kind "metadata" (dict "name" $name) "spec" $spec | toPrettyJson }}
{{- end }}
{{- end }}
{{- end -}}

{{/* The file has no last newline. Post-rendering would drop it, and so change the digest. */}}
{{- define "tollgate.config" -}}
policies.yaml: |-
  {{- include "tollgate.policies" . | trim | nindent 2 }}
{{- with .Values.registry }}
{{- with .ca }}
registry-ca.pem: {{ . | quote }}
{{- end }}
{{- range $index, $key := .verifyKeys }}
cosign-{{ $index }}.pub: {{ $key | quote }}
{{- end }}
{{- if and .keyless.issuer (not (or .keyless.tuf .keyless.tufMirror .keyless.trustedRoot)) }}
{{- fail "registry.keyless needs tuf, a tufMirror or a trustedRoot" }}
{{- end }}
{{- with .keyless.trustedRoot }}
trusted-root.json: {{ . | quote }}
{{- end }}
{{- with .keyless.tufRoot }}
tuf-root.json: {{ . | quote }}
{{- end }}
{{- end }}
{{- end -}}
