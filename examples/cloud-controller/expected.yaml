apiVersion: apps/v1
kind: Deployment
metadata:
  name: cloud-controller-manager
  labels: {app: cloud-controller-manager}
spec:
  selector:
    matchLabels: {app: cloud-controller-manager}
  template:
    metadata:
      labels: {app: cloud-controller-manager}
      annotations:
        cluster-autoscaler.kubernetes.io/safe-to-evict-local-volumes: scratch
    spec:
      automountServiceAccountToken: false
      dnsPolicy: Default
      securityContext:
        seccompProfile: {type: RuntimeDefault}
      initContainers:
        - name: decode-service-account
          image: mirror.example.com/hub/library/busybox:1.37
          command: [sh, -c, 'printf %s "$SERVICE_ACCOUNT" | base64 -d > /scratch/service-account.json']
          env:
            - name: SERVICE_ACCOUNT
              valueFrom:
                secretKeyRef: {name: cloud-credentials, key: serviceAccount}
          resources:
            requests: {cpu: 50m, memory: 256Mi}
            limits: {cpu: "1", memory: 512Mi}
          volumeMounts: [{name: scratch, mountPath: /scratch}]
      containers:
        - name: cloud-controller-manager
          image: mirror.example.com/k8s/cloud-provider-gcp/cloud-controller-manager:v27.1.6
          imagePullPolicy: IfNotPresent
          command: [/cloud-controller-manager]
          args:
            - --cloud-provider=gce
            - --cluster-name=$(CLUSTER_NAME)
            - --cluster-cidr=$(POD_CIDR)
          env:
            - {name: GOOGLE_APPLICATION_CREDENTIALS, value: /scratch/service-account.json}
            - {name: CLUSTER_NAME, value: demo}
            - {name: POD_CIDR, value: 172.25.0.0/16}
          livenessProbe:
            httpGet: {path: /healthz, port: 10258, scheme: HTTPS}
          resources:
            requests: {cpu: 50m, memory: 256Mi}
            limits: {cpu: "1", memory: 512Mi}
          volumeMounts: [{name: scratch, mountPath: /scratch, readOnly: true}]
      volumes: [{name: scratch, emptyDir: {medium: Memory}}]
