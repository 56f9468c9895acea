{{/*
Names are fixed, not made from the release's. Two installs would both run every job, so the second must be refused,
and Helm refuses it when it finds that the first owns these ClusterRoles.
*/}}

{{- define "wattplan.selector" -}}
app.kubernetes.io/name: wattplan
{{- end }}

{{- define "wattplan.labels" -}}
{{ include "wattplan.selector" . }}
app.kubernetes.io/instance: {{ .Release.Name | quote }}
app.kubernetes.io/version: {{ .Chart.AppVersion | quote }}
{{- with omit (.Values.commonLabels | default dict) "app.kubernetes.io/name" "app.kubernetes.io/instance" "app.kubernetes.io/version" }}
{{ toYaml . }}
{{- end }}
{{- end }}

{{/* The metadata of a namespaced object. */}}
{{- define "wattplan.metadata" -}}
name: wattplan
namespace: {{ .Release.Namespace | quote }}
labels:
  {{- include "wattplan.labels" . | nindent 2 }}
{{- end }}

{{/* A managed cluster's version has a suffix, such as -gke.100, that no kube-scheduler image has. */}}
{{- define "wattplan.schedulerTag" -}}
{{- $cluster := semver .Capabilities.KubeVersion.Version }}
{{- .Values.scheduler.image.tag | default (printf "v%d.%d.%d" $cluster.Major $cluster.Minor $cluster.Patch) }}
{{- end }}

{{/* The Lease is set last, since wattplan follows it and the roles name it. */}}
{{- define "wattplan.schedulerConfig" -}}
{{- $lease := dict "leaderElect" true "resourceName" "wattplan" "resourceNamespace" .Release.Namespace }}
{{- $shipped := .Files.Get "files/scheduler-config.yaml" | fromYaml }}
{{- mergeOverwrite $shipped .Values.scheduler.config (dict "leaderElection" $lease) | toYaml }}
{{- end }}

{{/* A repository, in the global registry if there is one. A first part with a dot or a port is a registry. */}}
{{- define "wattplan.repository" -}}
{{- with (.root.Values.global | default dict).imageRegistry }}
{{- trimSuffix "/" . }}/{{ regexReplaceAll "^([^/]*[.:][^/]*|localhost)/" $.name "" }}
{{- else }}
{{- .name }}
{{- end }}
{{- end }}

{{- define "wattplan.image" -}}
image: {{ printf "%s:%s" (include "wattplan.repository" (dict "root" . "name" .Values.image.repository)) (.Values.image.tag | default .Chart.AppVersion) | quote }}
imagePullPolicy: {{ .Values.image.pullPolicy }}
{{- end }}

{{/* What every pod has. */}}
{{- define "wattplan.pod" -}}
# The Service would set WATTPLAN_* variables, which is where wattplan looks for its flags.
enableServiceLinks: false
securityContext:
  {{- toYaml .Values.podSecurityContext | nindent 2 }}
{{- range $key := list "imagePullSecrets" "nodeSelector" "tolerations" "affinity" }}
{{- with get $.Values $key }}
{{ dict $key . | toYaml }}
{{- end }}
{{- end }}
{{- end }}

{{/* What every container has. */}}
{{- define "wattplan.container" -}}
securityContext:
  {{- toYaml .Values.securityContext | nindent 2 }}
terminationMessagePolicy: FallbackToLogsOnError
{{- end }}

{{/* Both containers ask wattplan. If it hangs, kube-scheduler is stopped too, and so gives up the Lease. */}}
{{- define "wattplan.liveness" -}}
livenessProbe:
  httpGet:
    path: /healthz
    port: 8080
  periodSeconds: 3
  timeoutSeconds: 3
  failureThreshold: 4
  terminationGracePeriodSeconds: 2
{{- end }}

{{- define "wattplan.subjects" -}}
subjects:
  - kind: ServiceAccount
    name: wattplan
    namespace: {{ .Release.Namespace | quote }}
{{- end }}

{{/* All that a plan is made from. */}}
{{- define "wattplan.readRules" -}}
- apiGroups: [""]
  resources: [limitranges, namespaces, nodes, persistentvolumeclaims, persistentvolumes, pods, resourcequotas]
  verbs: [list, watch]
- apiGroups: [batch]
  resources: [cronjobs, jobs]
  verbs: [list, watch]
- apiGroups: [policy]
  resources: [poddisruptionbudgets]
  verbs: [list, watch]
- apiGroups: [scheduling.k8s.io]
  resources: [priorityclasses]
  verbs: [list, watch]
- apiGroups: [node.k8s.io]
  resources: [runtimeclasses]
  verbs: [list, watch]
- apiGroups: [storage.k8s.io]
  resources: [csinodes]
  verbs: [list, watch]
- apiGroups: [metrics.k8s.io]
  resources: [nodes, pods]
  verbs: [list]
- apiGroups: [wattplan.dev]
  resources: [energyjobs, energysignals, nodeprofiles]
  verbs: [get, list, watch]
{{- end }}

{{/* What it takes to switch nodes: in the cluster, and in wattplan's namespace. */}}
{{- define "wattplan.powerRules" -}}
- apiGroups: [""]
  resources: [nodes]
  verbs: [get, patch]
- apiGroups: [metal3.io]
  resources: [baremetalhosts]
  verbs: [get, patch]
- apiGroups: [infrastructure.cluster.x-k8s.io]
  resources: [metal3machines]
  verbs: [get]
- apiGroups: [cluster.x-k8s.io]
  resources: [machines]
  verbs: [get, patch]
{{- end }}

{{- define "wattplan.ownRules" -}}
- apiGroups: [""]
  resources: [configmaps]
  verbs: [get, list, create, update, delete]
{{- if .power }}
- apiGroups: [""]
  resources: [secrets]
  {{- with .secrets }}
  resourceNames: {{ toJson . }}
  {{- end }}
  verbs: [get]
{{- end }}
{{- end }}
