# values.schema.json describes each value, as does docs/reference/values.md in wattplan's repository.

global:
  imageRegistry: ""
commonLabels: {}

image:
  repository: wattplan
  tag: ""
  pullPolicy: IfNotPresent
imagePullSecrets: []
replicas: 2

queue: eatsd
solver: auto
objective: auto
rebalance: overload
shadow: false
namespaces: []
finalizer: true
directStart: false
logLevel: info
extraArgs: []
extraEnv: []
extraVolumes: []
extraVolumeMounts: []

nodeProfiles: {}

energy:
  teamLabel: team
  price: ""
  carbon: ""
  pue: 1

signals:
  secrets: []

webhook:
  enabled: true
  certManager: false

watchdog:
  after: 10m
  resources:
    requests:
      cpu: 10m
      memory: 32Mi

power:
  enabled: false
  secrets: []

prometheus:
  url: ""
  tokenSecret:
    name: ""
    key: token
  caConfigMap:
    name: ""
    key: ca.crt
  headers: {}
  labels: {}
  powerSource: ""
  powerQuery: ""
  powerScope: wall

# No limits: memory grows with the cluster, and a CPU limit would only shorten the search.
resources:
  requests:
    cpu: 250m
    memory: 256Mi

scheduler:
  image:
    repository: registry.k8s.io/kube-scheduler
    tag: ""
    pullPolicy: IfNotPresent
  config: {}
  extraArgs: []
  resources:
    requests:
      cpu: 100m
      memory: 128Mi

podSecurityContext:
  runAsNonRoot: true
  runAsUser: 65532
  runAsGroup: 65532
  seccompProfile:
    type: RuntimeDefault
securityContext:
  allowPrivilegeEscalation: false
  readOnlyRootFilesystem: true
  capabilities:
    drop: [ALL]
serviceAccount:
  annotations: {}
podAnnotations: {}
podLabels: {}
priorityClassName: ""
nodeSelector:
  kubernetes.io/os: linux
tolerations: []
affinity: {}
topologySpreadConstraints: []

crds:
  install: true
rbac:
  aggregate: true

serviceMonitor:
  enabled: false
  interval: 30s
  relabelings: []
  metricRelabelings: []
  labels: {}

prometheusRule:
  enabled: false
  labels: {}

dashboard:
  enabled: false
  namespace: ""
  labels:
    grafana_dashboard: "1"
  annotations: {}

networkPolicy:
  enabled: false
  metricsFrom: []
