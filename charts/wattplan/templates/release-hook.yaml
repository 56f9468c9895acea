{{- /*
Takes wattplan's finalizer off the pods that it no longer serves: all of them after an uninstall, and those outside
`namespaces` after an upgrade. By then wattplan's own roles there are gone, so it can add no more, and the hook needs
a role of its own.
*/}}
{{- define "wattplan.hook" -}}
name: {{ .name | default "wattplan-release" }}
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
{{- if .Values.finalizer }}
apiVersion: v1
kind: ServiceAccount
metadata:
  {{- include "wattplan.hook" (dict "on" $on "weight" 0) | nindent 2 }}
  namespace: {{ .Release.Namespace | quote }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  {{- include "wattplan.hook" (dict "on" $on "weight" 0) | nindent 2 }}
rules:
  - apiGroups: [""]
    resources: [pods]
    verbs: [list, patch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  {{- include "wattplan.hook" (dict "on" $on "weight" 1) | nindent 2 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: wattplan-release}
subjects:
  - kind: ServiceAccount
    name: wattplan-release
    namespace: {{ .Release.Namespace | quote }}
{{- range $job := $jobs }}
---
apiVersion: batch/v1
kind: Job
metadata:
  {{- include "wattplan.hook" (set $job "weight" 2) | nindent 2 }}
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
{{- end }}
