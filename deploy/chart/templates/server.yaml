apiVersion: v1
kind: ConfigMap
metadata:
  {{- include "tollgate.metadata" (list . "") | nindent 2 }}
data:
  {{- include "tollgate.config" . | nindent 2 }}
---
{{- $isLeaderOnly := eq .Values.readiness "leader-only" }}
{{- $mountsCertificate := ne .Values.certificates.source "own" }}
apiVersion: apps/v1
kind: Deployment
metadata:
  {{- include "tollgate.metadata" (list . "") | nindent 2 }}
spec:
  replicas: {{ .Values.replicas }}
  strategy:
    {{- if $isLeaderOnly }}
    {{- /* A new pod is not ready while an old one leads, so a rolling update would wait for ever. */}}
    type: Recreate
    {{- else }}
    type: RollingUpdate
    rollingUpdate: {maxUnavailable: 0, maxSurge: 1}
    {{- end }}
  selector:
    matchLabels:
      {{- include "tollgate.selector" . | nindent 6 }}
  template:
    metadata:
      labels: {{ merge (include "tollgate.selector" . | fromYaml) .Values.podLabels | toJson }}
      {{- with .Values.podAnnotations }}
      annotations: {{ toJson . }}
      {{- end }}
    spec:
      {{- include "tollgate.pod" . | nindent 6 }}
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
          env:
            {{- include "tollgate.env" . | nindent 12 }}
          ports:
            - {name: https, containerPort: 8443}
            - {name: health, containerPort: 9440}
          startupProbe:
            {{- /* Ten minutes to fetch and compile. A standby is never ready. */}}
            httpGet: {path: {{ ternary "/livez" "/readyz" $isLeaderOnly }}, port: health}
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
---
apiVersion: v1
kind: Service
metadata:
  {{- include "tollgate.metadata" (list . "") | nindent 2 }}
  {{- $annotations := deepCopy .Values.service.annotations }}
  {{- if .Values.gkeIngress.enabled }}
  {{- $_ := set $annotations "cloud.google.com/neg" (dict "ingress" true | toJson) }}
  {{- $_ := set $annotations "cloud.google.com/backend-config" (dict "default" (include "tollgate.fullname" .) | toJson) }}
  {{- $_ := set $annotations "cloud.google.com/app-protocols" (dict "https" "HTTPS" | toJson) }}
  {{- end }}
  {{- with $annotations }}
  annotations: {{ toJson . }}
  {{- end }}
spec:
  selector:
    {{- include "tollgate.selector" . | nindent 4 }}
  ports:
    - {name: https, port: {{ .Values.service.port }}, targetPort: https}
    - {name: health, port: 9440, targetPort: health}
{{- /* With one ready pod, a budget would block every drain. */}}
{{- if and (gt (int .Values.replicas) 1) (not $isLeaderOnly) }}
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
