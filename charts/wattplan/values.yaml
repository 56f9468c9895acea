# values.schema.json describes each value, as does docs/reference/values.md in wattplan's repository.

image:
  repository: wattplan
  tag: ""
  pullPolicy: IfNotPresent
imagePullSecrets: []
replicas: 2

queue: eatsd
solver: auto
objective: energy
rebalance: overload
shadow: false
namespaces: []
finalizer: true
directStart: false
logLevel: info
extraArgs: []
extraEnv: []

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
  powerSource: ""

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
podAnnotations: {}
podLabels: {}
priorityClassName: ""
nodeSelector:
  kubernetes.io/os: linux
tolerations: []
affinity: {}

crds:
  install: true
rbac:
  aggregate: true

serviceMonitor:
  enabled: false
  interval: 30s
  labels: {}

prometheusRule:
  enabled: false
  labels: {}

dashboard:
  enabled: false
  labels:
    grafana_dashboard: "1"
  annotations: {}

networkPolicy:
  enabled: false
  metricsFrom: []
