apiVersion: v1
kind: ServiceAccount
metadata:
  {{- include "wattplan.metadata" . | nindent 2 }}
---
# What wattplan needs in the whole cluster. Every pod takes room, so it reads all namespaces.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: wattplan
  labels:
    {{- include "wattplan.labels" . | nindent 4 }}
rules:
  - apiGroups: [""]
    resources: [limitranges, namespaces, nodes, persistentvolumeclaims, persistentvolumes, pods, resourcequotas]
    verbs: [list, watch]
  - apiGroups: [batch]
    resources: [jobs]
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
    resources: [energyjobs, nodeprofiles]
    verbs: [get, list, watch]
  - apiGroups: [wattplan.dev]
    resources: [energyjobs/status, nodeprofiles/status]
    verbs: [patch, update]
  - apiGroups: [events.k8s.io]
    resources: [events]
    verbs: [create, patch]
---
# What it needs where it runs work. With `namespaces` set, it is granted only in those.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: wattplan-workloads
  labels:
    {{- include "wattplan.labels" . | nindent 4 }}
rules:
  - apiGroups: [""]
    resources: [pods]
    verbs: [get, create, patch, delete]
  - apiGroups: [""]
    resources: [pods/binding, pods/eviction]
    verbs: [create]
  # For ttlSecondsAfterFinished.
  - apiGroups: [wattplan.dev]
    resources: [energyjobs]
    verbs: [delete]
---
# Its own namespace holds the Lease, and the history that it learns from.
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  {{- include "wattplan.metadata" . | nindent 2 }}
rules:
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    resourceNames: [wattplan]
    verbs: [get, list, watch, update]
  - apiGroups: [""]
    resources: [configmaps]
    verbs: [get, create, update, delete]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  {{- include "wattplan.metadata" . | nindent 2 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: wattplan}
{{ include "wattplan.subjects" . }}
{{- /* kube-scheduler takes the built-in roles, because what it needs changes with each version of Kubernetes. */}}
{{- $everywhere := dict "wattplan" "wattplan" "wattplan-kube-scheduler" "system:kube-scheduler" "wattplan-volume-scheduler" "system:volume-scheduler" }}
{{- if not .Values.namespaces }}
{{- $_ := set $everywhere "wattplan-workloads" "wattplan-workloads" }}
{{- end }}
{{- range $name, $role := $everywhere }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: {{ $name }}
  labels:
    {{- include "wattplan.labels" $ | nindent 4 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: {{ quote $role }}}
{{ include "wattplan.subjects" $ }}
{{- end }}
{{- range .Values.namespaces }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: wattplan-workloads
  namespace: {{ quote . }}
  labels:
    {{- include "wattplan.labels" $ | nindent 4 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: wattplan-workloads}
{{ include "wattplan.subjects" $ }}
{{- end }}
