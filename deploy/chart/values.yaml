image:
  # `make image-push IMAGE=...` puts it in a registry of yours.
  repository: tollgate
  # Default: the chart's appVersion.
  tag: ""
  digest: ""
  pullPolicy: IfNotPresent
  pullSecrets: []

# Default: the release's name, with -tollgate added unless it holds that already.
fullnameOverride: ""
replicas: 2

# Policy specs by name. Changing them restarts no pod.
#   restricted-pods: {module: "std:pod-security", settings: {level: restricted}}
policies: {}
# PolicyOverlay specs by name, which change the policies of `sources` for this cluster.
#   staging: {policies: ["replica-*"], mode: audit}
overlays: {}
# PolicyTest specs by name, which every new version must pass.
policyTests: {}
# More sources, such as oci://registry.example.com/policies:v1.
sources: []
# Also serve the cluster's Policy resources.
watchCluster: true
# NamespacedPolicies and PolicyExceptions, which namespace admins may then make. It needs watchCluster.
teams:
  enabled: true
  # Globs of the modules that a NamespacedPolicy may use.
  modules: ["std:*"]
  # What it may look up in its namespace, such as v1/ConfigMap. Add each to rbac.lookups too.
  lookups: []
  secrets: false
  mutators: false
  timeout: 1s
  memory: 32Mi
  policiesInANamespace: 10
  policiesInAll: 200
# Serve other engines' resources where they are, such as {kyverno: observe}. The engines are kyverno,
# gatekeeper and kubewarden, and the stages observe, enforce and replace. See
# docs/switch/switching.md.
follow: {}
# The ConfigMap that holds Kyverno's resource filters and excluded users.
kyvernoConfig: kyverno/kyverno
# The namespace of Gatekeeper and its Config.
gatekeeperNamespace: gatekeeper-system
# Globs of the other namespaces that may be given the label admission.gatekeeper.sh/ignore.
gatekeeperExemptNamespaces: []
# A Secret of type kubernetes.io/tls, whose certificate is shown to providers of external data.
providerIdentitySecret: ""
# The namespaces whose Kyverno PolicyExceptions count in every namespace, or ["*"].
trustedExceptions: []
# Write an Event for each refusal, would-be refusal or change, and fault, in the object's namespace.
events: true
# Such as {StrictPods: true}.
featureGates: {}
# Load the new policies in a Job before an upgrade, which fails if they do not load.
checkBeforeUpgrade: true
# End an install, an upgrade or a rollback with a Job that waits until the policies are enforced.
waitForPolicies: {enabled: true, timeout: 4m}
# Bring Tollgate's CRDs up to date in a Job, before an upgrade and after an install.
upgradeCrds: true
# Pause the webhooks in a Job before an uninstall, so that no request fails meanwhile.
pauseBeforeUninstall: true

# all, or leader-only for active and standby.
readiness: all
initTimeout: 20s
leaseDuration: 15s
requeueInterval: 1m
shutdownDelay: 5s
clusterDomain: cluster.local
log: {format: json, level: info}
# More flags for `tollgate serve`.
extraArgs: []
# More variables for every pod, such as HTTPS_PROXY and NO_PROXY.
env: []
# More volumes and their mounts, for every pod that loads policies.
extraVolumes: []
extraVolumeMounts: []
serviceAccount:
  # For each of the chart's accounts, such as {eks.amazonaws.com/role-arn: ...}.
  annotations: {}

# The pods' own ports. A private GKE cluster's control plane can reach only 443 and 10250.
ports: {webhook: 8443, health: 9440}
# For a control plane that cannot reach pods, as on EKS with another CNI. It needs a node for each
# replica.
hostNetwork: false

webhooks:
  register: true
  includeKubeSystem: false
  # Registered paths hold a secret token. With this, policies also answer without it, to any pod.
  openPaths: false

certificates:
  # own, cert-manager or existing.
  source: own
  # Default: <fullname>-tls. For existing, it must hold tls.crt, tls.key and ca.crt.
  secretName: ""
  # For own and cert-manager.
  caCommonName: Tollgate CA
  caLifetime: 87600h
  lifetime: 8760h
  renewBeforePercent: 33
  # For cert-manager, such as {kind: ClusterIssuer, name: internal}. Default: a CA of its own.
  issuerRef: {}

registry:
  pollInterval: 60s
  # Names of Secrets of type kubernetes.io/dockerconfigjson.
  pullSecrets: []
  # The clouds whose registries take the pod's identity: aws, google, azure, or CLOUD=HOST.
  workloadIdentity: []
  # In PEM.
  ca: ""
  # HOST:PORT of those that speak plain HTTP.
  insecure: []
  # Hosts, patterns or CIDRs that a policy whose grant is a pattern may reach at a private address.
  private: []
  # cosign's public keys, in PEM.
  verifyKeys: []
  keyless:
    # Who must have signed a bundle or a module. Without these, the trusted root serves only
    # policies that verify images.
    issuer: ""
    subject: ""
    # Keep the trusted root up to date from the public Sigstore, or from the URL in tufMirror.
    tuf: false
    tufMirror: ""
    # The text of that repository's root.json, unless it mirrors the public Sigstore.
    tufRoot: ""
    # The text of Sigstore's trusted_root.json; use --set-file.
    trustedRoot: ""

rbac:
  # The names of the objects annotated tollgate.dev/inject, whose caBundles the leader may write.
  injectInto:
    customResourceDefinitions: []
    validatingWebhookConfigurations: []
    mutatingWebhookConfigurations: []
  # Let it write every webhook configuration and CRD instead.
  injectIntoOthers: false
  # Let it get Deployments, ReplicaSets, CronJobs and Jobs, for exceptions with `descendants`. The
  # chart does so by itself if `policies` has or allows one.
  owners: false
  # Let policies with `capabilities: {authorizer: true}` create SubjectAccessReviews.
  authorizer: false
  # What policies may look up, such as [{apiGroups: [networking.k8s.io], resources: [ingresses]}].
  lookups: []

service:
  port: 443
  # Ports to keep open while `port` changes. `helm upgrade` finds them itself; a rollback and
  # `helm template` do not.
  earlierPorts: []
  # Default: the cluster's primary family. Such as PreferDualStack, and [IPv6, IPv4].
  ipFamilyPolicy: ""
  ipFamilies: []
  annotations: {}

audit:
  enabled: false
  # How often it judges everything again, although it has seen no change.
  resyncInterval: 1h
  # What it may list and watch, beside what the rules of `policies` name. Add the rules of other validators.
  resources:
    - {apiGroups: [""], resources: [pods, services, replicationcontrollers, podtemplates]}
    - {apiGroups: [apps], resources: [deployments, statefulsets, daemonsets, replicasets]}
    - {apiGroups: [batch], resources: [jobs, cronjobs]}
    - {apiGroups: [networking.k8s.io], resources: [ingresses]}

monitoring:
  # The first two need the Prometheus operator. The third is a ConfigMap for Grafana's sidecar.
  serviceMonitor: false
  alerts: false
  dashboard: false
  labels: {}

networkPolicy:
  enabled: false
  # Who may reach each port, as NetworkPolicy peers. Default anyone: the API server's address
  # differs from cluster to cluster.
  webhookFrom: []
  healthFrom: []

gkeIngress:
  enabled: false
  # gce, or gce-internal.
  className: gce
  host: ""
  # The Secret of the load balancer's own certificate.
  tlsSecretName: ""
  annotations: {}

resources:
  requests: {cpu: 100m, memory: 128Mi}
  limits: {memory: 2Gi}
# An emptyDir survives a restart of the container, but not of the pod.
stateVolume:
  emptyDir: {sizeLimit: 4Gi}
# Null leaves an id to the cluster. On OpenShift these defaults are left out by themselves.
podSecurityContext: {runAsUser: 65532, runAsGroup: 65532, fsGroup: 65532}
priorityClassName: ""
podAnnotations: {}
# For every pod, such as {azure.workload.identity/use: "true"}.
podLabels: {}
# These take precedence on the Jobs' pods, such as {sidecar.istio.io/inject: "false"}.
jobPodLabels: {}
nodeSelector: {}
tolerations: []
affinity: {}
