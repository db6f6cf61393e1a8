apiVersion: v1
kind: ConfigMap
metadata:
  {{- include "tollgate.metadata" (list . "") | nindent 2 }}
data:
  {{- include "tollgate.config" . | nindent 2 }}
---
{{- $webhookPort := int .Values.ports.webhook }}
{{- $healthPort := int .Values.ports.health }}
{{- $securityContext := include "tollgate.securityContext" . | fromJson }}
{{- $affinity := deepCopy .Values.affinity }}
{{- if eq $webhookPort $healthPort }}
{{- fail "ports.webhook and ports.health must differ" }}
{{- end }}
{{- if .Values.hostNetwork }}
{{- range list $webhookPort $healthPort }}
{{- if or (lt . 1024) (eq . 10250) }}
{{- fail (printf "port %d cannot be used with hostNetwork: the kubelet has 10250, and those below 1024 need root" .) }}
{{- end }}
{{- end }}
{{- /* Two replicas on one node would want the same ports. */}}
{{- $apart := dict "topologyKey" "kubernetes.io/hostname" "labelSelector" (dict "matchLabels" (include "tollgate.selector" . | fromYaml)) }}
{{- $required := "requiredDuringSchedulingIgnoredDuringExecution" }}
{{- $terms := append (dig "podAntiAffinity" $required list $affinity) $apart }}
{{- $_ := set $affinity "podAntiAffinity" (set (dig "podAntiAffinity" dict $affinity) $required $terms) }}
{{- else if lt (min $webhookPort $healthPort) 1024 }}
{{- $lowPorts := dict "name" "net.ipv4.ip_unprivileged_port_start" "value" "0" }}
{{- $_ := set $securityContext "sysctls" (append (dig "sysctls" list $securityContext) $lowPorts | uniq) }}
{{- end }}
{{- $mountsCertificate := ne .Values.certificates.source "own" }}
apiVersion: apps/v1
kind: Deployment
metadata:
  {{- include "tollgate.metadata" (list . "") | nindent 2 }}
spec:
  replicas: {{ .Values.replicas }}
  strategy:
    type: RollingUpdate
    {{- /* On the host's network there may be no node free for an extra pod. */}}
    rollingUpdate: {maxUnavailable: {{ ternary 1 0 (and .Values.hostNetwork (gt (int .Values.replicas) 1)) }}, maxSurge: 1}
  selector:
    matchLabels:
      {{- include "tollgate.selector" . | nindent 6 }}
  template:
    metadata:
      labels: {{ merge (include "tollgate.selector" . | fromYaml) (dict "tollgate.dev/active" "true") .Values.podLabels | toJson }}
      {{- with include "tollgate.podAnnotations" . | fromJson }}
      annotations: {{ toJson . }}
      {{- end }}
    spec:
      {{- include "tollgate.pod" . | nindent 6 }}
      securityContext: {{ toJson $securityContext }}
      {{- with $affinity }}
      affinity: {{ toJson . }}
      {{- end }}
      {{- if .Values.hostNetwork }}
      hostNetwork: true
      dnsPolicy: ClusterFirstWithHostNet
      {{- end }}
      serviceAccountName: {{ include "tollgate.fullname" . }}
      {{- /* The shutdown delay, and the longest that a request can take. */}}
      terminationGracePeriodSeconds: 60
      topologySpreadConstraints:
        - maxSkew: 1
          topologyKey: kubernetes.io/hostname
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels:
              {{- include "tollgate.selector" . | nindent 14 }}
      containers:
        - {{ include "tollgate.container" . | nindent 10 | trim }}
            {{- if $mountsCertificate }}
            - {name: tls, mountPath: /etc/tollgate/tls, readOnly: true}
            {{- end }}
          args:
            {{- include "tollgate.serveArgs" . | nindent 12 }}
          ports:
            - {name: https, containerPort: {{ $webhookPort }}}
            - {name: health, containerPort: {{ $healthPort }}}
          startupProbe:
            {{- /* Ten minutes to fetch and compile. */}}
            httpGet: {path: /readyz, port: health}
            periodSeconds: 1
            failureThreshold: 600
          readinessProbe:
            httpGet: {path: /readyz, port: health}
            periodSeconds: 1
            timeoutSeconds: 3
          livenessProbe:
            httpGet: {path: /livez, port: health}
            timeoutSeconds: 5
            failureThreshold: 6
      volumes:
        {{- include "tollgate.volumes" (list . "" .Values.stateVolume) | nindent 8 }}
        {{- if $mountsCertificate }}
        - name: tls
          secret: {secretName: {{ include "tollgate.secretName" . }}}
        {{- end }}
{{- /* With one ready pod, a budget would block every drain. */}}
{{- if gt (int .Values.replicas) 1 }}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  {{- include "tollgate.metadata" (list . "") | nindent 2 }}
spec:
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels:
      {{- include "tollgate.selector" . | nindent 6 }}
{{- end }}
