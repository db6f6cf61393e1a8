{{/* What the server's pods and the Jobs' have in common. */}}

{{- define "tollgate.securityContext" -}}
{{- $context := dict "runAsNonRoot" true "seccompProfile" (dict "type" "RuntimeDefault") }}
{{- $assignsIds := .Capabilities.APIVersions.Has "security.openshift.io/v1" }}
{{- range $field, $value := .Values.podSecurityContext }}
{{- if not (or (kindIs "invalid" $value) (and $assignsIds (eq (toString $value) "65532"))) }}
{{- $_ := set $context $field $value }}
{{- end }}
{{- end }}
{{- toJson $context }}
{{- end -}}

{{/* Without the security context and the affinity, to which the server adds. */}}
{{- define "tollgate.pod" -}}
{{- /* A Service named tollgate would otherwise set variables that look like flags. */ -}}
enableServiceLinks: false
{{- with .Values.image.pullSecrets }}
imagePullSecrets:
  {{- range . }}
  - name: {{ . | quote }}
  {{- end }}
{{- end }}
{{- range $field := list "priorityClassName" "nodeSelector" "tolerations" }}
{{- with get $.Values $field }}
{{ $field }}: {{ toJson . }}
{{- end }}
{{- end }}
{{- end -}}

{{/* For a Deployment's pods, as JSON. */}}
{{- define "tollgate.podAnnotations" -}}
{{- $annotations := merge (dict) (default dict .Values.podAnnotations) }}
{{- /* A cloud gives a pod its identity when the pod is made, so a new identity needs new pods. */}}
{{- with include "tollgate.accountAnnotations" . | fromJson }}
{{- $_ := set $annotations "tollgate.dev/account" (toJson . | sha256sum | trunc 16) }}
{{- end }}
{{- toJson $annotations }}
{{- end -}}

{{- define "tollgate.jobMetadata" -}}
{{- $labels := merge (dict) (default dict .Values.jobPodLabels) (default dict .Values.podLabels) -}}
metadata: {labels: {{ toJson $labels }}}
{{- end -}}

{{- define "tollgate.jobPod" -}}
{{ include "tollgate.pod" . }}
securityContext: {{ include "tollgate.securityContext" . }}
{{- with .Values.affinity }}
affinity: {{ toJson . }}
{{- end }}
restartPolicy: Never
{{- end -}}

{{/* For a Job that loads no policies, and so needs no volume. */}}
{{- define "tollgate.bareContainer" -}}
{{- $image := .Values.image -}}
name: tollgate
image: {{ printf "%s:%s%s" $image.repository (default .Chart.AppVersion $image.tag) (ternary "" (printf "@%s" $image.digest) (empty $image.digest)) | quote }}
imagePullPolicy: {{ $image.pullPolicy }}
terminationMessagePolicy: FallbackToLogsOnError
securityContext:
  allowPrivilegeEscalation: false
  readOnlyRootFilesystem: true
  capabilities: {drop: [ALL]}
resources: {{ toJson .Values.resources }}
env:
  - name: POD_NAME
    valueFrom: {fieldRef: {fieldPath: metadata.name}}
  - name: POD_IP
    valueFrom: {fieldRef: {fieldPath: status.podIP}}
  {{- range .Values.env }}
  - {{ toJson . }}
  {{- end }}
{{- end -}}

{{- define "tollgate.container" -}}
{{ include "tollgate.bareContainer" . }}
volumeMounts:
  - {name: state, mountPath: /var/lib/tollgate}
  - {name: config, mountPath: /etc/tollgate/config, readOnly: true}
  {{- range $index, $_ := .Values.registry.pullSecrets }}
  - {name: pull-{{ $index }}, mountPath: /etc/tollgate/pull-{{ $index }}, readOnly: true}
  {{- end }}
  {{- if .Values.providerIdentitySecret }}
  - {name: provider-identity, mountPath: /etc/tollgate/provider-identity, readOnly: true}
  {{- end }}
  {{- range .Values.extraVolumeMounts }}
  - {{ toJson . }}
  {{- end }}
{{- end -}}

{{/* Takes the root, the suffix of the ConfigMap's name, and the state volume. */}}
{{- define "tollgate.volumes" -}}
{{- $root := index . 0 -}}
- name: state
  {{- toYaml (index . 2) | nindent 2 }}
- name: config
  configMap: {name: {{ include "tollgate.fullname" $root }}{{ index . 1 }}}
{{- range $index, $name := $root.Values.registry.pullSecrets }}
- name: pull-{{ $index }}
  secret: {secretName: {{ $name | quote }}}
{{- end }}
{{- with $root.Values.providerIdentitySecret }}
- name: provider-identity
  secret: {secretName: {{ . | quote }}}
{{- end }}
{{- range $root.Values.extraVolumes }}
- {{ toJson . }}
{{- end }}
{{- end -}}

{{- define "tollgate.loadArgs" -}}
- --state-dir=/var/lib/tollgate
{{- range $gate, $isOn := .Values.featureGates }}
- {{ printf "--feature-gates=%s=%t" $gate $isOn | quote }}
{{- end }}
{{- if .Values.providerIdentitySecret }}
- --provider-identity=/etc/tollgate/provider-identity
{{- end }}
{{- range .Values.trustedExceptions }}
- {{ printf "--trusted-exceptions=%s" . | quote }}
{{- end }}
{{- /* The author of an engine's namespaced policy has a team's limits too. */}}
{{- if or (include "tollgate.hasTeams" .) (include "tollgate.follows" .) }}
{{- with .Values.teams }}
- {{ printf "--team-modules=%s" (join "," .modules) | quote }}
- {{ printf "--team-lookups=%s" (join "," .lookups) | quote }}
- {{ printf "--team-timeout=%s" .timeout | quote }}
- {{ printf "--team-memory=%s" .memory | quote }}
- --team-policies={{ int .policiesInANamespace }}
- --team-policies-in-all={{ int .policiesInAll }}
{{- if .secrets }}
- --team-secrets
{{- end }}
{{- if .mutators }}
- --team-mutators
{{- end }}
{{- end }}
{{- end }}
{{- with .Values.registry }}
{{- range $index, $_ := .pullSecrets }}
- --pull-secret=/etc/tollgate/pull-{{ $index }}/.dockerconfigjson
{{- end }}
{{- range .workloadIdentity }}
- {{ printf "--workload-identity=%s" . | quote }}
{{- end }}
{{- range .insecure }}
- {{ printf "--insecure-registry=%s" . | quote }}
{{- end }}
{{- range .private }}
- {{ printf "--private-registry=%s" . | quote }}
{{- end }}
{{- if .ca }}
- --registry-ca=/etc/tollgate/config/registry-ca.pem
{{- end }}
{{- range $index, $_ := .verifyKeys }}
- --verify-key=/etc/tollgate/config/cosign-{{ $index }}.pub
{{- end }}
{{- if or .keyless.issuer .keyless.subject }}
- {{ printf "--verify-issuer=%s" (required "registry.keyless needs an issuer" .keyless.issuer) | quote }}
- {{ printf "--verify-subject=%s" (required "registry.keyless needs a subject" .keyless.subject) | quote }}
{{- end }}
{{- if .keyless.trustedRoot }}
- --trusted-root=/etc/tollgate/config/trusted-root.json
{{- end }}
{{- if or .keyless.tufMirror .keyless.tufRoot }}
- {{ printf "--tuf-mirror=%s" (required "registry.keyless.tufRoot needs a tufMirror" .keyless.tufMirror) | quote }}
{{- else if .keyless.tuf }}
- --tuf
{{- end }}
{{- if .keyless.tufRoot }}
- --tuf-root=/etc/tollgate/config/tuf-root.json
{{- end }}
{{- end }}
{{- end -}}

{{- define "tollgate.serveArgs" -}}
- serve
- /etc/tollgate/config/policies.yaml
{{- range .Values.sources }}
- {{ . | quote }}
{{- end }}
{{ include "tollgate.loadArgs" . }}
- --listen=:{{ int .Values.ports.webhook }}
- --health-listen=:{{ int .Values.ports.health }}
- --service={{ .Release.Namespace }}/{{ include "tollgate.fullname" . }}:{{ .Values.service.port }}
- --leader-elect
- --lease-duration={{ .Values.leaseDuration }}
- --readiness={{ ternary "leader-label" "all" (eq .Values.readiness "leader-only") }}
- --init-timeout={{ .Values.initTimeout }}
- --requeue-interval={{ .Values.requeueInterval }}
- --shutdown-delay={{ .Values.shutdownDelay }}
- --poll-interval={{ .Values.registry.pollInterval }}
- --log-format={{ .Values.log.format }}
- --log-level={{ .Values.log.level }}
{{- if .Values.watchCluster }}
- --watch-cluster
{{- end }}
{{- include "tollgate.followArgs" . }}
{{- if not (include "tollgate.writesEvents" .) }}
- --no-events
{{- end }}
{{- if .Values.webhooks.register }}
- --register-webhooks
- --webhook-name={{ include "tollgate.clusterName" . }}
{{- end }}
{{- if .Values.webhooks.openPaths }}
- --open-paths
{{- end }}
{{- if .Values.webhooks.includeKubeSystem }}
- --include-kube-system
{{- end }}
{{- with .Values.certificates }}
{{- if eq .source "own" }}
- --manage-certs
- --cert-secret={{ include "tollgate.secretName" $ }}
- {{ printf "--ca-common-name=%s" .caCommonName | quote }}
- --ca-lifetime={{ .caLifetime }}
- --cert-lifetime={{ .lifetime }}
- --renew-before={{ .renewBeforePercent }}
- {{ printf "--cluster-domain=%s" $.Values.clusterDomain | quote }}
{{- else }}
- --tls-cert=/etc/tollgate/tls/tls.crt
- --tls-key=/etc/tollgate/tls/tls.key
- --ca-bundle=/etc/tollgate/tls/ca.crt
{{- end }}
{{- end }}
{{- range .Values.extraArgs }}
- {{ . | quote }}
{{- end }}
{{- end -}}
