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
    spec:
      containers:
        - name: cloud-controller-manager
          image: registry.k8s.io/cloud-provider-gcp/cloud-controller-manager
          # The API server would choose Always, as the image has no tag yet.
          imagePullPolicy: IfNotPresent
          command: [/cloud-controller-manager]
          args:
            - --cloud-provider=gce
            - --cluster-name=$(CLUSTER_NAME)
            - --cluster-cidr=$(POD_CIDR)
          livenessProbe:
            httpGet: {path: /healthz, port: 10258, scheme: HTTPS}
