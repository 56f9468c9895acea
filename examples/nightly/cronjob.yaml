# Submits an EnergyJob each evening, to be done by morning. Apply it in any namespace.
apiVersion: v1
kind: ConfigMap
metadata:
  name: nightly
data:
  job.yaml: |
    apiVersion: wattplan.dev/v1alpha1
    kind: EnergyJob
    metadata:
      name: RUN
      # Each night then learns from the nights before, even when the image changes.
      labels: {wattplan.dev/class: nightly}
    spec:
      deadline: 10h
      ttlSecondsAfterFinished: 172800
      map:
        tasks: 4
        estimatedDuration: 5s
        template:
          spec:
            securityContext: {runAsNonRoot: true, runAsUser: 65532, seccompProfile: {type: RuntimeDefault}}
            containers:
              - name: report
                image: busybox:1.37
                command: [sleep, "5"]
                resources:
                  requests: {cpu: 500m, memory: 64Mi}
                securityContext: {allowPrivilegeEscalation: false, capabilities: {drop: [ALL]}}
---
apiVersion: batch/v1
kind: CronJob
metadata:
  name: nightly
spec:
  schedule: "0 20 * * *"
  timeZone: Etc/UTC
  # The deadline counts from submission, so a run that is much later than this would end after morning.
  startingDeadlineSeconds: 3600
  jobTemplate:
    spec:
      template:
        spec:
          serviceAccountName: nightly
          restartPolicy: Never
          securityContext: {runAsNonRoot: true, runAsUser: 65532, seccompProfile: {type: RuntimeDefault}}
          # The EnergyJob takes the name of this run, so a retry of this pod submits no second one.
          initContainers:
            - name: name
              image: busybox:1.37
              command: [sh, -c, 'sed "s/name: RUN$/name: $RUN/" /template/job.yaml >/scratch/job.yaml']
              env:
                - name: RUN
                  valueFrom: {fieldRef: {fieldPath: "metadata.labels['batch.kubernetes.io/job-name']"}}
              volumeMounts: &mounts
                - {name: template, mountPath: /template}
                - {name: scratch, mountPath: /scratch}
              securityContext: &restricted {allowPrivilegeEscalation: false, capabilities: {drop: [ALL]}}
          containers:
            - name: submit
              image: registry.k8s.io/kubectl:v1.34.3
              args: [apply, --server-side, --filename=/scratch/job.yaml]
              volumeMounts: *mounts
              securityContext: *restricted
          volumes:
            - {name: template, configMap: {name: nightly}}
            - {name: scratch, emptyDir: {}}
---
apiVersion: v1
kind: ServiceAccount
metadata:
  name: nightly
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: nightly
rules:
  - apiGroups: [wattplan.dev]
    resources: [energyjobs]
    verbs: [get, create, patch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: nightly
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: nightly}
subjects:
  - {kind: ServiceAccount, name: nightly}
