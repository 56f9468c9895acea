{{- /* These are templates because Helm never upgrades a chart's crds/ folder. */}}
{{- if .Values.crds.install }}
{{- range $path, $_ := .Files.Glob "files/crds/*.yaml" }}
{{- /* Deleting a CRD would delete every object of its kind. */}}
{{- $keep := dict "helm.sh/resource-policy" "keep" "argocd.argoproj.io/sync-options" "Delete=false,Prune=false" }}
---
{{ merge ($.Files.Get $path | fromYaml) (dict "metadata" (dict "annotations" $keep)) (ternary (dict "metadata" (dict "labels" $.Values.commonLabels)) dict (not (empty $.Values.commonLabels))) | toYaml }}
{{- end }}
{{- end }}
