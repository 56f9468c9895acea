{{- if .Values.networkPolicy.enabled }}
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  {{- include "wattplan.metadata" . | nindent 2 }}
spec:
  podSelector:
    matchLabels:
      {{- include "wattplan.selector" . | nindent 6 }}
  # Egress stays open, since no portable rule can name the API server.
  policyTypes: [Ingress]
  ingress:
    # For the same reason, anyone may ask the webhook, whose answers change nothing by themselves.
    - ports:
        - port: webhook
    - ports:
        - port: metrics
      {{- with .Values.networkPolicy.metricsFrom }}
      from:
        {{- toYaml . | nindent 8 }}
      {{- end }}
{{- end }}
