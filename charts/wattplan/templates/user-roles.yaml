{{- /* Neither role can write a NodeProfile, an EnergySignal or a status: those would steer other tenants' work. */}}
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: wattplan-view
  labels:
    {{- include "wattplan.labels" . | nindent 4 }}
    {{- if .Values.rbac.aggregate }}
    rbac.authorization.k8s.io/aggregate-to-view: "true"
    {{- end }}
rules:
  - apiGroups: [wattplan.dev]
    resources: [energyjobs, energysignals, nodeprofiles]
    verbs: [get, list, watch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: wattplan-edit
  labels:
    {{- include "wattplan.labels" . | nindent 4 }}
    {{- if .Values.rbac.aggregate }}
    rbac.authorization.k8s.io/aggregate-to-admin: "true"
    rbac.authorization.k8s.io/aggregate-to-edit: "true"
    {{- end }}
rules:
  - apiGroups: [wattplan.dev]
    resources: [energyjobs]
    verbs: [get, list, watch, create, update, patch, delete, deletecollection]
