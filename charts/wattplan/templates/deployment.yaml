{{- $prometheus := .Values.prometheus }}
{{- $issued := and .Values.webhook.enabled .Values.webhook.certManager }}
{{- $credentials := or $prometheus.tokenSecret.name $prometheus.caConfigMap.name }}
{{- if and (or $credentials $prometheus.powerSource $prometheus.powerQuery $prometheus.headers $prometheus.labels) (not $prometheus.url) }}
{{- fail "prometheus.tokenSecret, caConfigMap, headers, labels, powerSource and powerQuery need prometheus.url" }}
{{- end }}
{{- if and $prometheus.powerSource $prometheus.powerQuery }}
{{- fail "give either prometheus.powerSource or prometheus.powerQuery" }}
{{- end }}
{{- if and $prometheus.tokenSecret.name (regexMatch "^https?://[^/]*@" $prometheus.url) }}
{{- fail "give Prometheus either a user in prometheus.url or prometheus.tokenSecret" }}
{{- end }}
{{- /* They may hold filters that wattplan does not know. */}}
{{- if and .Values.directStart (or .Values.scheduler.config.profiles .Values.scheduler.config.extenders) }}
{{- fail "directStart would pass by scheduler.config's profiles and extenders" }}
{{- end -}}
apiVersion: apps/v1
kind: Deployment
metadata:
  {{- include "wattplan.metadata" . | nindent 2 }}
spec:
  replicas: {{ .Values.replicas }}
  # An old pod goes only once a new one has stayed Ready, so a bad upgrade leaves the old leader at work.
  minReadySeconds: 5
  strategy:
    rollingUpdate:
      maxSurge: 1
      maxUnavailable: 0
  selector:
    matchLabels:
      {{- include "wattplan.selector" . | nindent 6 }}
  template:
    metadata:
      labels:
        {{- merge (include "wattplan.labels" . | fromYaml) .Values.podLabels | toYaml | nindent 8 }}
      annotations:
        kubectl.kubernetes.io/default-container: wattplan
        # kube-scheduler reads its configuration only as it starts.
        checksum/scheduler-config: {{ include "wattplan.schedulerConfig" . | sha256sum | quote }}
        {{- with .Values.podAnnotations }}
        {{- toYaml . | nindent 8 }}
        {{- end }}
    spec:
      serviceAccountName: wattplan
      {{- include "wattplan.pod" . | nindent 6 }}
      priorityClassName: {{ .Values.priorityClassName | default "wattplan" | quote }}
      topologySpreadConstraints:
        {{- with .Values.topologySpreadConstraints }}
        {{- toYaml . | nindent 8 }}
        {{- else }}
        - topologyKey: kubernetes.io/hostname
          maxSkew: 1
          whenUnsatisfiable: ScheduleAnyway
          # Counts only the pods of one version, which are the ones left after an upgrade.
          matchLabelKeys: [pod-template-hash]
          labelSelector:
            matchLabels:
              {{- include "wattplan.selector" . | nindent 14 }}
        {{- end }}
      containers:
        - name: wattplan
          {{- include "wattplan.image" . | nindent 10 }}
          args:
            - run
            - --follow-lease={{ .Release.Namespace }}/wattplan
            - --queue={{ .Values.queue }}
            - --solver={{ .Values.solver }}
            - --objective={{ .Values.objective }}
            {{- /* YAML reads a bare `off` as false. */}}
            - --rebalance={{ .Values.rebalance | default "off" }}
            {{- if .Values.webhook.enabled }}
            - --webhook-addr=0.0.0.0:9443
            {{- end }}
            {{- if $issued }}
            - --webhook-cert-dir=/etc/webhook
            {{- end }}
            {{- if not .Values.finalizer }}
            - --no-finalizer
            {{- end }}
            {{- if .Values.directStart }}
            - --direct-start
            {{- end }}
            {{- if .Values.shadow }}
            - --shadow
            {{- end }}
            {{- with .Values.namespaces }}
            - {{ print "--namespaces=" (join "," .) | quote }}
            {{- end }}
            {{- with $prometheus.url }}
            - {{ print "--prometheus-url=" . | quote }}
            {{- end }}
            {{- if $prometheus.tokenSecret.name }}
            - --prometheus-token-file=/etc/prometheus/token
            {{- end }}
            {{- if $prometheus.caConfigMap.name }}
            - --prometheus-ca-file=/etc/prometheus/ca.crt
            {{- end }}
            {{- with $prometheus.powerSource }}
            - {{ print "--power-source=" . | quote }}
            {{- end }}
            {{- /* The kubelet would expand a $(NAME) in an argument. */}}
            {{- with $prometheus.powerQuery }}
            - {{ print "--power-query=" . | replace "$(" "$$(" | quote }}
            - --power-scope={{ $prometheus.powerScope }}
            {{- end }}
            {{- range $flag, $pairs := dict "header" $prometheus.headers "label" $prometheus.labels }}
            {{- range $name, $value := $pairs }}
            - {{ printf "--prometheus-%s=%s=%s" $flag $name $value | replace "$(" "$$(" | quote }}
            {{- end }}
            {{- end }}
            {{- $usual := dict "teamLabel" "team" "pue" "1" "price" "" "carbon" "" }}
            {{- range $name, $value := .Values.energy }}
            {{- if ne (toString $value) (get $usual $name) }}
            - {{ printf "--%s=%v" (kebabcase $name) $value | quote }}
            {{- end }}
            {{- end }}
            {{- range .Values.extraArgs }}
            - {{ quote . }}
            {{- end }}
          env:
            - name: WATTPLAN_STATE_NAMESPACE
              valueFrom:
                fieldRef:
                  fieldPath: metadata.namespace
            - name: RUST_LOG
              value: {{ quote .Values.logLevel }}
            {{- with .Values.extraEnv }}
            {{- toYaml . | nindent 12 }}
            {{- end }}
          ports:
            - name: metrics
              containerPort: 8080
            - name: webhook
              containerPort: 9443
          readinessProbe:
            httpGet:
              path: /readyz
              port: metrics
            periodSeconds: 5
            timeoutSeconds: 4
          {{- include "wattplan.liveness" . | nindent 10 }}
          {{- include "wattplan.container" . | nindent 10 }}
          resources:
            {{- toYaml .Values.resources | nindent 12 }}
          volumeMounts:
            {{- if $issued }}
            - name: webhook
              mountPath: /etc/webhook
              readOnly: true
            {{- end }}
            {{- if $credentials }}
            - name: prometheus
              mountPath: /etc/prometheus
              readOnly: true
            {{- end }}
            {{- with .Values.extraVolumeMounts }}
            {{- toYaml . | nindent 12 }}
            {{- end }}
        - name: kube-scheduler
          image: {{ printf "%s:%s" (include "wattplan.repository" (dict "root" . "name" .Values.scheduler.image.repository)) (include "wattplan.schedulerTag" .) | quote }}
          imagePullPolicy: {{ .Values.scheduler.image.pullPolicy }}
          command: [kube-scheduler]
          args:
            - --config=/etc/wattplan/scheduler-config.yaml
            # Its port is for probes, so it needs no client authority, and so no right in kube-system.
            - --authentication-skip-lookup
            {{- range .Values.scheduler.extraArgs }}
            - {{ quote . }}
            {{- end }}
          readinessProbe:
            httpGet:
              scheme: HTTPS
              path: /readyz
              port: 10259
            periodSeconds: 5
            timeoutSeconds: 4
          {{- include "wattplan.liveness" . | nindent 10 }}
          {{- include "wattplan.container" . | nindent 10 }}
          resources:
            {{- toYaml .Values.scheduler.resources | nindent 12 }}
          volumeMounts:
            - name: scheduler-config
              mountPath: /etc/wattplan
              readOnly: true
      volumes:
        - name: scheduler-config
          configMap:
            name: wattplan
        {{- if $issued }}
        - name: webhook
          secret:
            secretName: wattplan-webhook
        {{- end }}
        {{- if $credentials }}
        - name: prometheus
          projected:
            sources:
              {{- with $prometheus.tokenSecret.name }}
              - secret:
                  name: {{ quote . }}
                  items: [{key: {{ quote $prometheus.tokenSecret.key }}, path: token}]
              {{- end }}
              {{- with $prometheus.caConfigMap.name }}
              - configMap:
                  name: {{ quote . }}
                  items: [{key: {{ quote $prometheus.caConfigMap.key }}, path: ca.crt}]
              {{- end }}
        {{- end }}
        {{- with .Values.extraVolumes }}
        {{- toYaml . | nindent 8 }}
        {{- end }}
