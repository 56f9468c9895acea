{{- /* At the first install they are hooks, since Helm cannot make an object in the same step as its CRD. */}}
{{- range $name, $spec := .Values.nodeProfiles }}
---
apiVersion: wattplan.dev/v1alpha1
kind: NodeProfile
metadata:
  name: {{ quote $name }}
  labels:
    {{- include "wattplan.labels" $ | nindent 4 }}
    app.kubernetes.io/managed-by: {{ $.Release.Service }}
  {{- if not ($.Capabilities.APIVersions.Has "wattplan.dev/v1alpha1/NodeProfile") }}
  annotations:
    helm.sh/hook: post-install
    # So that the next upgrade takes it over as an ordinary object.
    meta.helm.sh/release-name: {{ quote $.Release.Name }}
    meta.helm.sh/release-namespace: {{ quote $.Release.Namespace }}
  {{- end }}
spec:
  {{- toYaml $spec | nindent 2 }}
{{- end }}
