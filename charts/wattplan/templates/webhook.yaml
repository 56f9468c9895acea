{{- if .Values.webhook.enabled }}
{{- $marked := `[object.metadata, object.?spec.?template.?metadata.orValue({})].exists(it, it.?labels.orValue({}).exists(key, key in ["wattplan.dev/deadline", "wattplan.dev/managed"]) || "wattplan.dev/finish-by" in it.?annotations.orValue({}))` }}
{{- $jobs := dict "apiGroups" (list "batch") "apiVersions" (list "v1") "operations" (list "CREATE") "resources" (list "jobs") }}
{{- $pods := dict "apiGroups" (list "") "apiVersions" (list "v1") "operations" (list "CREATE") "resources" (list "pods") }}
{{- $name := "kubernetes.io/metadata.name" }}
{{- $served := list (dict "key" $name "operator" "NotIn" "values" (list "kube-system" .Release.Namespace)) }}
{{- with .Values.namespaces }}
{{- $served = append $served (dict "key" $name "operator" "In" "values" .) }}
{{- end }}
{{- /* A webhook's selectors must all hold, so each way of opting in has an entry. No object matches two. */}}
{{- $entries := dict
  "labelled" (dict "rules" (list $jobs $pods) "if" $marked "namespaces" $served)
  "managed-namespace" (dict "rules" (list $pods) "if" (print "!" $marked) "namespaces"
    (append $served (dict "key" "wattplan.dev/managed" "operator" "In" "values" (list "true"))))
  "namespace-deadline" (dict "rules" (list $jobs) "if" (print "!" $marked) "namespaces"
    (append $served (dict "key" "wattplan.dev/deadline" "operator" "Exists")))
-}}
apiVersion: admissionregistration.k8s.io/v1
kind: MutatingWebhookConfiguration
metadata:
  name: wattplan
  labels:
    {{- include "wattplan.labels" . | nindent 4 }}
  {{- if .Values.webhook.certManager }}
  annotations:
    cert-manager.io/inject-ca-from: {{ .Release.Namespace }}/wattplan
  {{- end }}
webhooks:
  {{- range $name, $entry := $entries }}
  - name: {{ $name }}.wattplan.dev
    admissionReviewVersions: [v1]
    sideEffects: None
    # While wattplan is down, work runs as it would without it.
    failurePolicy: Ignore
    timeoutSeconds: 2
    clientConfig:
      service: {name: wattplan, namespace: {{ quote $.Release.Namespace }}, path: /admit}
    rules: {{ toJson $entry.rules }}
    namespaceSelector:
      matchExpressions: {{ toJson $entry.namespaces }}
    matchConditions:
      - name: marks
        expression: {{ quote $entry.if }}
  {{- end }}
{{- if .Values.webhook.certManager }}
---
apiVersion: cert-manager.io/v1
kind: Issuer
metadata:
  {{- include "wattplan.metadata" . | nindent 2 }}
spec:
  selfSigned: {}
---
apiVersion: cert-manager.io/v1
kind: Certificate
metadata:
  {{- include "wattplan.metadata" . | nindent 2 }}
spec:
  secretName: wattplan-webhook
  dnsNames: [wattplan.{{ .Release.Namespace }}.svc]
  issuerRef: {name: wattplan}
{{- end }}
{{- end }}
