# At least one valid manifest of each stable kind, so that each reaches a validator.
parts:
- &name {name: a}
- &container {name: app, image: "app:1"}
- &selector {matchLabels: {app: a}}
- &template {metadata: {labels: {app: a}}, spec: {containers: [*container]}}
- &once {spec: {restartPolicy: Never, containers: [*container]}}
- &claim {accessModes: [ReadWriteOnce], resources: {requests: {storage: 1024Mi}}}
- &rules [{apiGroups: [""], resources: [pods], verbs: [get]}]
- &subjects [{kind: User, name: a}, {kind: ServiceAccount, name: a, namespace: default}]
- &target {apiVersion: apps/v1, kind: Deployment, name: a}
- &devices {devices: {requests: [{name: a, exactly: {deviceClassName: a}}]}}
items:
- {apiVersion: v1, kind: ConfigMap, metadata: *name, data: {b: "1", a: ""}}
- {apiVersion: v1, kind: ConfigMap, metadata: {generateName: a-, uid: old, creationTimestamp: "2020-01-01T00:00:00Z"}}
- {apiVersion: v1, kind: Endpoints, metadata: *name, subsets: [{addresses: [{ip: 192.0.2.1}], ports: [{port: 80}]}]}
- {apiVersion: v1, kind: Event, metadata: *name, involvedObject: {kind: Pod, name: a, namespace: default}}
- apiVersion: v1
  kind: LimitRange
  metadata: *name
  spec: {limits: [{type: Container, max: {cpu: 2}, min: {cpu: 0.1, memory: 1Mi}}]}
- {apiVersion: v1, kind: Namespace, metadata: *name}
- {apiVersion: v1, kind: Namespace, metadata: {generateName: a-}, spec: {finalizers: [example.com/a]}}
- {apiVersion: v1, kind: Node, metadata: *name, spec: {podCIDR: 192.0.2.0/24}}
- {apiVersion: v1, kind: Node, metadata: {name: b}, status: {capacity: {cpu: 4}}}
- apiVersion: v1
  kind: PersistentVolume
  metadata: *name
  spec: {accessModes: [ReadWriteOnce], capacity: {storage: 1Gi}, hostPath: {path: /a}}
- {apiVersion: v1, kind: PersistentVolumeClaim, metadata: *name, spec: *claim}
- {apiVersion: v1, kind: PersistentVolumeClaim, metadata: {name: b}, spec: {<<: *claim, dataSource: {kind: PersistentVolumeClaim, name: a}}}
- {apiVersion: v1, kind: PersistentVolumeClaim, metadata: {name: c}, spec: {<<: *claim, dataSource: {apiGroup: example.com, kind: Flow, name: a}}}
- {apiVersion: v1, kind: PersistentVolumeClaim, metadata: {name: d}, spec: {<<: *claim, dataSourceRef: {apiGroup: example.com, kind: Flow, name: a}}}
- {apiVersion: v1, kind: Pod, metadata: *name, spec: {containers: [*container]}}
- apiVersion: v1
  kind: Pod
  metadata: {name: guaranteed, annotations: {pod.beta.kubernetes.io/init-containers: "[]"}}
  spec:
    hostNetwork: true
    serviceAccount: a
    terminationGracePeriodSeconds: -1
    schedulingGates: [{name: a}]
    volumes: [{name: a}, {name: b, secret: {secretName: a}}, {name: c, image: {reference: data}}]
    containers: [{name: app, image: app, ports: [{containerPort: 80}], resources: {limits: {cpu: 0.5, memory: 1e9}}}]
- apiVersion: v1
  kind: Pod
  metadata:
    name: placed
    labels: {app: a, track: b}
    annotations:
      container.apparmor.security.beta.kubernetes.io/app: unconfined
      container.apparmor.security.beta.kubernetes.io/helper: localhost/a
  spec:
    containers: [*container, {name: helper, image: app, resources: {requests: {cpu: 100m}}}]
    topologySpreadConstraints:
    - {maxSkew: 1, topologyKey: zone, whenUnsatisfiable: DoNotSchedule, labelSelector: {}, matchLabelKeys: [app, absent]}
    affinity:
      podAntiAffinity:
        requiredDuringSchedulingIgnoredDuringExecution:
        - {topologyKey: zone, labelSelector: {}, matchLabelKeys: [app], mismatchLabelKeys: [track]}
- apiVersion: v1
  kind: Pod
  metadata: {name: pooled}
  spec:
    resources: {limits: {cpu: 4, memory: 4Gi}}
    initContainers:
    - {name: sidecar, image: app, restartPolicy: Always, resources: {requests: {cpu: 250m}}}
    - {name: setup, image: app, resources: {requests: {cpu: 2}}}
    containers:
    - {<<: *container, resources: {limits: {cpu: 1, memory: 1Gi, hugepages-2Mi: 4Mi}}}
    - {name: helper, image: app, resources: {requests: {memory: 512Mi}}}
- {apiVersion: v1, kind: PodTemplate, metadata: *name, template: *template}
- {apiVersion: v1, kind: ReplicationController, metadata: *name, spec: {template: *template}}
- {apiVersion: v1, kind: ResourceQuota, metadata: *name, spec: {hard: {services: 100, requests.example.com/a: 1000}}}
- {apiVersion: v1, kind: Secret, metadata: *name, data: {a: YQ==, c: YQ==}, stringData: {a: b, b: é}}
- {apiVersion: v1, kind: Service, metadata: *name, spec: {ports: [{port: 80}], sessionAffinity: ClientIP}}
- {apiVersion: v1, kind: Service, metadata: {name: b}, spec: {clusterIP: None}}
- {apiVersion: v1, kind: Service, metadata: {name: c}, spec: {clusterIP: None, selector: {app: a}}}
- {apiVersion: v1, kind: Service, metadata: {name: d}, spec: {type: LoadBalancer, externalTrafficPolicy: Local, ports: [{port: 80}]}}
- {apiVersion: v1, kind: Service, metadata: {name: e}, spec: {type: ExternalName, externalName: example.com}}
- {apiVersion: v1, kind: ServiceAccount, metadata: *name, secrets: [{name: a, namespace: b}]}
- apiVersion: apiextensions.k8s.io/v1
  kind: CustomResourceDefinition
  metadata: {name: gates.example.org}
  spec:
    group: example.org
    scope: Cluster
    names: {kind: Gate, plural: gates}
    versions:
    - name: v1
      served: true
      storage: true
      schema: {openAPIV3Schema: {type: object, properties: {list: {type: array, items: {type: string, description: ""}}}}}
- apiVersion: apiregistration.k8s.io/v1
  kind: APIService
  metadata: {name: v1.example.org}
  spec: {group: example.org, version: v1, groupPriorityMinimum: 1, versionPriority: 1}
- {apiVersion: apps/v1, kind: ControllerRevision, metadata: *name, data: {a: 1}}
- {apiVersion: apps/v1, kind: DaemonSet, metadata: *name, spec: {selector: *selector, template: *template}}
- {apiVersion: apps/v1, kind: Deployment, metadata: *name, spec: {selector: *selector, template: *template}}
- apiVersion: apps/v1
  kind: Deployment
  metadata: {name: b, generation: 5}
  spec: {replicas: 0, strategy: {type: Recreate}, selector: *selector, template: *template}
  status: {replicas: 3}
- {apiVersion: apps/v1, kind: ReplicaSet, metadata: *name, spec: {replicas: 2, selector: *selector, template: *template}}
- apiVersion: apps/v1
  kind: StatefulSet
  metadata: *name
  spec: {selector: *selector, template: *template, volumeClaimTemplates: [{metadata: *name, spec: *claim}]}
- apiVersion: apps/v1
  kind: StatefulSet
  metadata: {name: b}
  spec: {selector: *selector, template: *template, updateStrategy: {type: RollingUpdate}}
- {apiVersion: authentication.k8s.io/v1, kind: SelfSubjectReview, metadata: {}}
- {apiVersion: authentication.k8s.io/v1, kind: TokenReview, metadata: {}, spec: {token: a}}
- {apiVersion: authorization.k8s.io/v1, kind: LocalSubjectAccessReview, metadata: {}, spec: {user: a, resourceAttributes: {namespace: default}}}
- {apiVersion: authorization.k8s.io/v1, kind: SelfSubjectAccessReview, metadata: {}, spec: {resourceAttributes: {}}}
- {apiVersion: authorization.k8s.io/v1, kind: SelfSubjectRulesReview, metadata: {}, spec: {namespace: default}}
- {apiVersion: authorization.k8s.io/v1, kind: SubjectAccessReview, metadata: {}, spec: {user: a, resourceAttributes: {}}}
- {apiVersion: autoscaling/v1, kind: HorizontalPodAutoscaler, metadata: *name, spec: {maxReplicas: 2, scaleTargetRef: *target}}
- apiVersion: autoscaling/v2
  kind: HorizontalPodAutoscaler
  metadata: {name: b}
  spec: {maxReplicas: 2, scaleTargetRef: *target, behavior: {scaleDown: {stabilizationWindowSeconds: 60}}}
- {apiVersion: batch/v1, kind: CronJob, metadata: *name, spec: {schedule: "0 0 * * *", jobTemplate: {spec: {template: *once}}}}
- {apiVersion: batch/v1, kind: Job, metadata: *name, spec: {template: *once}}
- apiVersion: batch/v1
  kind: Job
  metadata: {generateName: a-}
  spec: {completionMode: Indexed, completions: 2, backoffLimitPerIndex: 1, template: {<<: *once, metadata: {labels: {app: a}}}}
- apiVersion: certificates.k8s.io/v1
  kind: CertificateSigningRequest
  metadata: *name
  spec:
    signerName: example.com/a
    usages: [client auth]
    request: LS0tLS1CRUdJTiBDRVJUSUZJQ0FURSBSRVFVRVNULS0tLS0KTUlHTE1EOENBUUF3RERFS01BZ0dBMVVFQXd3QllUQXFNQVVHQXl0bGNBTWhBS01DMThzSEUwc2lQd0s1U01EMQpsNG5sbTA1bkowaWFwZy83Ulkvb3NpdWFvQUF3QlFZREsyVndBMEVBcEFEbVM4S3RQd2VOa3Q5Uk1VUlEwYm1PCnVKT1A4Q0NvMFpnN0NDSHlqZlc3MnVMNVpMOXBtME9aM21aWlpiNFkrU3U0c0hmRlpKYUR2eUNKMmV5N0RRPT0KLS0tLS1FTkQgQ0VSVElGSUNBVEUgUkVRVUVTVC0tLS0tCg==
- {apiVersion: coordination.k8s.io/v1, kind: Lease, metadata: *name, spec: {renewTime: "2030-01-02T03:04:05.000000+02:00"}}
- apiVersion: discovery.k8s.io/v1
  kind: EndpointSlice
  metadata: *name
  addressType: IPv4
  endpoints: [{addresses: [192.0.2.1], deprecatedTopology: {a: b}}]
  ports: [{port: 80}]
- apiVersion: events.k8s.io/v1
  kind: Event
  metadata: {name: b}
  eventTime: "2030-01-02T03:04:05.000000Z"
  regarding: {kind: Pod, name: a, namespace: default}
  reportingController: example.com/a
  reportingInstance: a
  action: a
  reason: a
  type: Normal
- {apiVersion: flowcontrol.apiserver.k8s.io/v1, kind: FlowSchema, metadata: *name, spec: {priorityLevelConfiguration: *name}}
- apiVersion: flowcontrol.apiserver.k8s.io/v1
  kind: PriorityLevelConfiguration
  metadata: *name
  spec: {type: Limited, limited: {limitResponse: {type: Queue, queuing: {}}}}
- {apiVersion: networking.k8s.io/v1, kind: IPAddress, metadata: {name: 192.0.2.1}, spec: {parentRef: {resource: pods, name: a}}}
- {apiVersion: networking.k8s.io/v1, kind: Ingress, metadata: *name, spec: {defaultBackend: {service: {name: a, port: {number: 80}}}}}
- {apiVersion: networking.k8s.io/v1, kind: IngressClass, metadata: *name, spec: {controller: example.com/a, parameters: {kind: A, name: a}}}
- {apiVersion: networking.k8s.io/v1, kind: NetworkPolicy, metadata: *name, spec: {egress: [{ports: [{port: 53}]}]}}
- {apiVersion: networking.k8s.io/v1, kind: ServiceCIDR, metadata: *name, spec: {cidrs: [192.0.2.0/24]}}
- {apiVersion: node.k8s.io/v1, kind: RuntimeClass, metadata: *name, handler: a, overhead: {podFixed: {cpu: 100u}}}
- {apiVersion: policy/v1, kind: PodDisruptionBudget, metadata: *name, spec: {minAvailable: 0, selector: {}}}
- {apiVersion: rbac.authorization.k8s.io/v1, kind: ClusterRole, metadata: *name, rules: *rules}
- {apiVersion: rbac.authorization.k8s.io/v1, kind: ClusterRoleBinding, metadata: *name, roleRef: {kind: ClusterRole, name: a}, subjects: *subjects}
- {apiVersion: rbac.authorization.k8s.io/v1, kind: Role, metadata: *name, rules: []}
- {apiVersion: rbac.authorization.k8s.io/v1, kind: RoleBinding, metadata: *name, roleRef: {kind: Role, name: a}, subjects: *subjects}
- {apiVersion: resource.k8s.io/v1, kind: DeviceClass, metadata: *name}
- {apiVersion: resource.k8s.io/v1, kind: ResourceClaim, metadata: *name, spec: *devices}
- {apiVersion: resource.k8s.io/v1, kind: ResourceClaimTemplate, metadata: *name, spec: {spec: *devices}}
- apiVersion: resource.k8s.io/v1
  kind: ResourceSlice
  metadata: *name
  spec: {driver: example.com, allNodes: true, pool: {name: a, resourceSliceCount: 1}}
- {apiVersion: scheduling.k8s.io/v1, kind: PriorityClass, metadata: *name}
- {apiVersion: storage.k8s.io/v1, kind: CSIDriver, metadata: *name}
- {apiVersion: storage.k8s.io/v1, kind: CSINode, metadata: *name}
- {apiVersion: storage.k8s.io/v1, kind: CSIStorageCapacity, metadata: *name, storageClassName: a, capacity: 0.5Gi}
- {apiVersion: storage.k8s.io/v1, kind: StorageClass, metadata: *name, provisioner: example.com/a}
- {apiVersion: storage.k8s.io/v1, kind: VolumeAttachment, metadata: *name, spec: {attacher: a, nodeName: a, source: {persistentVolumeName: a}}}
- {apiVersion: storage.k8s.io/v1, kind: VolumeAttributesClass, metadata: *name, driverName: a, parameters: {a: b}}
- {apiVersion: example.com/v1, kind: Flow, metadata: *name, spec: {replicas: 2}}
- apiVersion: example.com/v1
  kind: Flow
  metadata: {name: b, labels: {}, unheardOf: 1}
  spec:
    mode: null
    note: null
    tags: [null, a]
    labels: {a: null}
    limits: {a: null, b: {unheardOf: 1}}
    open: {kept: {a: null}, closed: {unheardOf: 1}}
    bare: {unheardOf: 1}
    template: {apiVersion: v1, kind: A, metadata: {name: a, annotations: {}, unheardOf: 1}, spec: {}, unheardOf: 1}
  status: {phase: a}
- {apiVersion: example.com/v1, kind: Sheep, metadata: *name, anything: {a: null}, status: {unheardOf: 1}}
- {apiVersion: example.com/v1, kind: Sheep, metadata: {name: b}, items: {}}
