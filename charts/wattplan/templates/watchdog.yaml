# Starts all held work and wakes all nodes when the operator has been down for a time. It needs nothing else of ours.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: wattplan-watchdog
  namespace: {{ .Release.Namespace | quote }}
  labels:
    {{- include "wattplan.labels" . | nindent 4 }}
spec:
  selector:
    matchLabels:
      app.kubernetes.io/name: wattplan-watchdog
  template:
    metadata:
      labels:
        {{- merge (dict "app.kubernetes.io/name" "wattplan-watchdog") (include "wattplan.labels" . | fromYaml) | toYaml | nindent 8 }}
    spec:
      serviceAccountName: wattplan
      {{- include "wattplan.pod" . | nindent 6 }}
      priorityClassName: {{ .Values.priorityClassName | default "wattplan" | quote }}
      containers:
        - name: watchdog
          {{- include "wattplan.image" . | nindent 10 }}
          args: [watchdog, {{ print "--after=" .Values.watchdog.after | quote }}]
          {{- include "wattplan.container" . | nindent 10 }}
          resources:
            {{- toYaml .Values.watchdog.resources | nindent 12 }}
