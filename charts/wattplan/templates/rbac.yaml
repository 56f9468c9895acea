apiVersion: v1
kind: ServiceAccount
metadata:
  {{- include "wattplan.metadata" . | nindent 2 }}
  {{- with .Values.serviceAccount.annotations }}
  annotations:
    {{- toYaml . | nindent 4 }}
  {{- end }}
---
# What wattplan needs in the whole cluster. Every pod takes room, so it reads all namespaces.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: wattplan
  labels:
    {{- include "wattplan.labels" . | nindent 4 }}
rules:
  {{- include "wattplan.readRules" . | nindent 2 }}
  - apiGroups: [wattplan.dev]
    resources: [energyjobs/status, energysignals/status, nodeprofiles/status]
    verbs: [patch, update]
  - apiGroups: [events.k8s.io]
    resources: [events]
    verbs: [create, patch]
  {{- if and .Values.webhook.enabled (not .Values.webhook.certManager) }}
  # To list its certificate.
  - apiGroups: [admissionregistration.k8s.io]
    resources: [mutatingwebhookconfigurations]
    resourceNames: [wattplan]
    verbs: [get, update]
  {{- end }}
  {{- if .Values.power.enabled }}
  {{- include "wattplan.powerRules" . | nindent 2 }}
  {{- end }}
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
  - apiGroups: [batch]
    resources: [jobs]
    verbs: [get, patch]
  # For ttlSecondsAfterFinished.
  - apiGroups: [wattplan.dev]
    resources: [energyjobs]
    verbs: [delete]
---
# Its own namespace holds the Leases, the history that it learns from, and the BMCs' credentials.
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  {{- include "wattplan.metadata" . | nindent 2 }}
rules:
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    resourceNames: [wattplan]
    verbs: [get, list, watch, update]
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    resourceNames: [wattplan-heartbeat]
    verbs: [get, create, patch]
  {{- include "wattplan.ownRules" (dict "power" .Values.power.enabled "secrets" .Values.power.secrets) | nindent 2 }}
  {{- with .Values.signals.secrets }}
  - apiGroups: [""]
    resources: [secrets]
    resourceNames: {{ toJson . }}
    verbs: [get]
  {{- end }}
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
