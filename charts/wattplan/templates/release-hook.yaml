{{- /*
Lets go of what wattplan no longer serves: all work and all nodes after an uninstall, and after an upgrade the work outside
`namespaces`, or the nodes if power control has been turned off. By then wattplan's own roles there are gone, so it can
take no more, and the hook needs roles of its own.
*/}}
{{- define "wattplan.hook" -}}
name: {{ .name | default "wattplan-release" }}
{{- with .labels }}
labels: {{ toJson . }}
{{- end }}
annotations:
  helm.sh/hook: {{ .on }}
  helm.sh/hook-delete-policy: before-hook-creation,hook-succeeded,hook-failed
  helm.sh/hook-weight: {{ quote .weight }}
{{- end }}
{{- $jobs := list (dict "on" "post-delete" "args" (list "release")) }}
{{- $on := "post-delete" }}
{{- with .Values.namespaces }}
{{- $args := list "release" (print "--except-namespaces=" (join "," .)) }}
{{- $jobs = append $jobs (dict "name" "wattplan-release-others" "on" "post-upgrade,post-rollback" "args" $args) }}
{{- $on = "post-delete,post-upgrade,post-rollback" }}
{{- end }}
{{- $wake := list "power" "on" "--all" (print "--namespace=" .Release.Namespace) }}
{{- $power := .Values.power.enabled }}
{{- if $power }}
{{- $jobs = prepend $jobs (dict "name" "wattplan-power-on" "on" "post-delete" "args" $wake) }}
{{- else if contains "baremetalhosts" (toJson (lookup "rbac.authorization.k8s.io/v1" "ClusterRole" "" "wattplan")) }}
{{- $jobs = prepend $jobs (dict "name" "wattplan-power-on" "on" "post-upgrade" "args" $wake) }}
{{- $on = "post-delete,post-upgrade,post-rollback" }}
{{- $power = true }}
{{- end }}
apiVersion: v1
kind: ServiceAccount
metadata:
  {{- include "wattplan.hook" (dict "labels" $.Values.commonLabels "on" $on "weight" 0) | nindent 2 }}
  namespace: {{ .Release.Namespace | quote }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  {{- include "wattplan.hook" (dict "labels" $.Values.commonLabels "on" $on "weight" 0) | nindent 2 }}
rules:
  {{- include "wattplan.readRules" . | nindent 2 }}
  - apiGroups: [""]
    resources: [pods]
    verbs: [get, patch, delete]
  - apiGroups: [""]
    resources: [pods/binding]
    verbs: [create]
  - apiGroups: [batch]
    resources: [jobs]
    verbs: [get, patch]
  {{- if $power }}
  {{- include "wattplan.powerRules" . | nindent 2 }}
  {{- end }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  {{- include "wattplan.hook" (dict "labels" $.Values.commonLabels "on" $on "weight" 1) | nindent 2 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: wattplan-release}
subjects:
  - kind: ServiceAccount
    name: wattplan-release
    namespace: {{ .Release.Namespace | quote }}
{{- if $power }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  {{- include "wattplan.hook" (dict "labels" $.Values.commonLabels "on" $on "weight" 0) | nindent 2 }}
  namespace: {{ .Release.Namespace | quote }}
rules:
  {{- include "wattplan.ownRules" (dict "power" true "secrets" .Values.power.secrets) | nindent 2 }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  {{- include "wattplan.hook" (dict "labels" $.Values.commonLabels "on" $on "weight" 1) | nindent 2 }}
  namespace: {{ .Release.Namespace | quote }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: wattplan-release}
subjects:
  - kind: ServiceAccount
    name: wattplan-release
    namespace: {{ .Release.Namespace | quote }}
{{- end }}
{{- range $job := $jobs }}
---
apiVersion: batch/v1
kind: Job
metadata:
  {{- include "wattplan.hook" (set (set $job "labels" $.Values.commonLabels) "weight" (ternary 2 3 (eq (first $job.args) "release"))) | nindent 2 }}
  namespace: {{ $.Release.Namespace | quote }}
spec:
  template:
    spec:
      serviceAccountName: wattplan-release
      restartPolicy: OnFailure
      {{- include "wattplan.pod" $ | nindent 6 }}
      containers:
        - name: release
          {{- include "wattplan.image" $ | nindent 10 }}
          args: {{ toJson $job.args }}
          {{- include "wattplan.container" $ | nindent 10 }}
          resources:
            {{- toYaml $.Values.resources | nindent 12 }}
{{- end }}
