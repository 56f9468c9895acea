# Made from charts/wattplan by `make generate`.
---
# Source: wattplan/templates/priority-class.yaml
apiVersion: scheduling.k8s.io/v1
kind: PriorityClass
metadata:
  name: wattplan
  labels:
    app.kubernetes.io/name: wattplan
    app.kubernetes.io/instance: "wattplan"
    app.kubernetes.io/version: "0.1.0"
description: Keeps wattplan from being preempted by the work that it schedules.
value: 1000000000
# Anyone may name a class, so this one evicts nobody.
preemptionPolicy: Never

---
# Source: wattplan/templates/disruption-budget.yaml
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: wattplan
  namespace: "wattplan"
  labels:
    app.kubernetes.io/name: wattplan
    app.kubernetes.io/instance: "wattplan"
    app.kubernetes.io/version: "0.1.0"
spec:
  maxUnavailable: 1
  # A broken wattplan must not block the drain of its node.
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels:
      app.kubernetes.io/name: wattplan

---
# Source: wattplan/templates/rbac.yaml
apiVersion: v1
kind: ServiceAccount
metadata:
  name: wattplan
  namespace: "wattplan"
  labels:
    app.kubernetes.io/name: wattplan
    app.kubernetes.io/instance: "wattplan"
    app.kubernetes.io/version: "0.1.0"
---
# Source: wattplan/templates/scheduler-config.yaml
apiVersion: v1
kind: ConfigMap
metadata:
  name: wattplan
  namespace: "wattplan"
  labels:
    app.kubernetes.io/name: wattplan
    app.kubernetes.io/instance: "wattplan"
    app.kubernetes.io/version: "0.1.0"
data:
  scheduler-config.yaml: |
    apiVersion: kubescheduler.config.k8s.io/v1
    clientConnection:
      burst: 1000
      qps: 500
    extenders:
    - bindVerb: bind
      filterVerb: filter
      httpTimeout: 2s
      ignorable: true
      nodeCacheCapable: true
      preemptVerb: preempt
      prioritizeVerb: prioritize
      urlPrefix: http://127.0.0.1:8888
      weight: 100
    kind: KubeSchedulerConfiguration
    leaderElection:
      leaderElect: true
      resourceName: wattplan
      resourceNamespace: wattplan
    percentageOfNodesToScore: 100
    profiles:
    - schedulerName: wattplan

---
# Source: wattplan/templates/crds.yaml
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  annotations:
    argocd.argoproj.io/sync-options: Delete=false,Prune=false
    helm.sh/resource-policy: keep
  name: energyjobs.wattplan.dev
spec:
  group: wattplan.dev
  names:
    categories:
    - wattplan
    kind: EnergyJob
    plural: energyjobs
    shortNames:
    - ejob
    singular: energyjob
  scope: Namespaced
  versions:
  - additionalPrinterColumns:
    - jsonPath: .status.phase
      name: Phase
      type: string
    - jsonPath: .status.progress
      name: Done
      type: string
    - jsonPath: .status.deadline
      name: Deadline
      type: string
    - jsonPath: .status.predictedFinish
      name: Predicted
      type: string
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    - jsonPath: .status.energy.modelledJoules
      name: Modelled-J
      priority: 1
      type: integer
    - jsonPath: .status.waitingReason
      name: Waiting
      priority: 1
      type: string
    name: v1alpha1
    schema:
      openAPIV3Schema:
        description: A batch of map tasks, then reduce tasks, run on the least energy
          that meets its deadline.
        properties:
          spec:
            description: What to run, and by when.
            properties:
              backoffLimitPerTask:
                default: 3
                description: How often one task may fail and be retried. One more
                  failure fails the job. Evictions and lost nodes do not count.
                format: uint32
                maximum: 100
                minimum: 0
                type: integer
              deadline:
                description: |-
                  When the job must have ended: a duration from its creation, such as 2h or 1d, the next time of day such as
                  06:00 Europe/Berlin (UTC if no zone is named), or an RFC 3339 time.
                  Only tasks with a deadline and an estimatedDuration are held for cheaper room. A late job runs on.
                maxLength: 48
                nullable: true
                type: string
                x-kubernetes-validations:
                - message: must be a duration above zero such as 1h30m or 1d, a time
                    of day such as 06:00 Europe/Berlin, or a time such as 2030-01-31T06:00:00Z
                  rule: 'self.matches(''^2[0-9]{3}-[0-9]{2}-[0-9]{2}T[0-9]{2}:[0-9]{2}:[0-5][0-9]([.][0-9]{1,9})?(Z|[+-]([01][0-9]|2[0-3]):[0-5][0-9])$'')
                    ? !format.datetime().validate(self).hasValue() : self.matches(''^([01]?[0-9]|2[0-3]):([0-5][0-9])(
                    [A-Za-z][-+_/A-Za-z0-9]*)?$'') ? !self.contains('' '') || timestamp(0).getHours(self.split(''
                    '')[1]) >= 0 : self.matches(''^([0-9]{1,4}d)?([0-9]{1,6}h)?([0-9]{1,7}m)?([0-9]{1,9}s)?([0-9]{1,9}ms)?$|^[0-9]{1,6}[.][0-9]{1,9}[hms]$'')
                    && self.matches(''[1-9]'')'
              map:
                description: The first stage. Give it either splits or tasks.
                properties:
                  estimatedDuration:
                    description: How long one task takes on a node of speed 1, such
                      as 5m.
                    maxLength: 48
                    nullable: true
                    type: string
                    x-kubernetes-validations:
                    - message: must be a duration such as 90s, 1h30m or 1d
                      rule: self != '' && self.matches('^([0-9]{1,4}d)?([0-9]{1,6}h)?([0-9]{1,7}m)?([0-9]{1,9}s)?([0-9]{1,9}ms)?$|^[0-9]{1,6}[.][0-9]{1,9}[hms]$')
                    - message: must be above zero
                      rule: self.matches('[1-9]')
                  locality:
                    default: Required
                    description: Whether a task must run where its split is, or only
                      should.
                    enum:
                    - Required
                    - Preferred
                    type: string
                  splits:
                    description: The pieces of the input, with a task for each. Each
                      may say where it is by one of nodes, nodeSelector and claim.
                    items:
                      properties:
                        claim:
                          description: A PersistentVolumeClaim that holds the split.
                            It becomes the pod's volume named split.
                          maxLength: 253
                          minLength: 1
                          nullable: true
                          pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*$
                          type: string
                        count:
                          description: How many tasks this entry makes; 1 if absent.
                          format: uint32
                          maximum: 100000
                          minimum: 1
                          nullable: true
                          type: integer
                        name:
                          description: Given to the task as WATTPLAN_SPLIT.
                          maxLength: 253
                          minLength: 1
                          nullable: true
                          type: string
                        nodeSelector:
                          description: Selects the nodes that hold the split.
                          nullable: true
                          properties:
                            matchExpressions:
                              description: matchExpressions is a list of label selector
                                requirements. The requirements are ANDed.
                              items:
                                description: A label selector requirement is a selector
                                  that contains values, a key, and an operator that
                                  relates the key and values.
                                properties:
                                  key:
                                    description: key is the label key that the selector
                                      applies to.
                                    type: string
                                  operator:
                                    description: operator represents a key's relationship
                                      to a set of values. Valid operators are In,
                                      NotIn, Exists and DoesNotExist.
                                    enum:
                                    - In
                                    - NotIn
                                    - Exists
                                    - DoesNotExist
                                    type: string
                                  values:
                                    description: values is an array of string values.
                                      If the operator is In or NotIn, the values array
                                      must be non-empty. If the operator is Exists
                                      or DoesNotExist, the values array must be empty.
                                      This array is replaced during a strategic merge
                                      patch.
                                    items:
                                      type: string
                                    type: array
                                required:
                                - key
                                - operator
                                type: object
                                x-kubernetes-validations:
                                - fieldPath: .values
                                  message: must be given for In and NotIn, and not
                                    for Exists and DoesNotExist
                                  rule: self.operator.endsWith('In') == (has(self.values)
                                    && size(self.values) > 0)
                              maxItems: 16
                              type: array
                            matchLabels:
                              additionalProperties:
                                type: string
                              description: matchLabels is a map of {key,value} pairs.
                                A single {key,value} in the matchLabels map is equivalent
                                to an element of matchExpressions, whose key field
                                is "key", the operator is "In", and the values array
                                contains only "value". The requirements are ANDed.
                              type: object
                          type: object
                        nodes:
                          description: The names of the nodes that hold the split.
                          items:
                            maxLength: 253
                            minLength: 1
                            pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*$
                            type: string
                          minItems: 1
                          nullable: true
                          type: array
                      type: object
                      x-kubernetes-validations:
                      - message: may have only one of nodes, nodeSelector and claim
                        rule: 'has(self.nodes) ? !has(self.nodeSelector) && !has(self.claim)
                          : !has(self.nodeSelector) || !has(self.claim)'
                    maxItems: 25000
                    minItems: 1
                    nullable: true
                    type: array
                  tasks:
                    description: How many tasks to run, where there is no data to
                      be near.
                    format: uint32
                    maximum: 100000
                    minimum: 1
                    nullable: true
                    type: integer
                  template:
                    description: The pod of each task.
                    properties:
                      metadata:
                        description: Metadata of each pod. Its name, namespace and
                          owner are set for it.
                        properties:
                          annotations:
                            additionalProperties:
                              type: string
                            description: Annotations of each pod.
                            type: object
                          labels:
                            additionalProperties:
                              type: string
                            description: Labels of each pod.
                            type: object
                        type: object
                        x-kubernetes-preserve-unknown-fields: true
                      spec:
                        description: A PodSpec, with any of its fields. The API server
                          checks it when it creates a pod.
                        properties:
                          containers:
                            description: The task's containers. Their requests decide
                              where it fits.
                            items:
                              type: object
                              x-kubernetes-preserve-unknown-fields: true
                            minItems: 1
                            type: array
                          nodeName:
                            description: 'Not allowed: wattplan chooses the node.'
                            type: string
                          restartPolicy:
                            description: 'Never, if set: wattplan retries a task in
                              a new pod.'
                            type: string
                          schedulerName:
                            description: Always replaced by wattplan.
                            type: string
                        required:
                        - containers
                        type: object
                        x-kubernetes-preserve-unknown-fields: true
                        x-kubernetes-validations:
                        - fieldPath: .nodeName
                          message: 'is not allowed, since wattplan chooses the node:
                            use splits or a nodeSelector'
                          rule: '!has(self.nodeName) || self.nodeName == '''''
                        - fieldPath: .restartPolicy
                          message: must be Never, since wattplan retries a task in
                            a new pod
                          rule: '!has(self.restartPolicy) || self.restartPolicy ==
                            ''Never'''
                    required:
                    - spec
                    type: object
                required:
                - template
                type: object
                x-kubernetes-validations:
                - message: must have either splits or tasks
                  rule: has(self.splits) != has(self.tasks)
              parallelism:
                description: The most tasks that may run at once.
                format: uint32
                maximum: 100000
                minimum: 1
                nullable: true
                type: integer
              reduce:
                description: The second stage, which starts when every map task has
                  succeeded.
                nullable: true
                properties:
                  estimatedDuration:
                    description: How long one task takes on a node of speed 1, such
                      as 1m.
                    maxLength: 48
                    nullable: true
                    type: string
                    x-kubernetes-validations:
                    - message: must be a duration such as 90s, 1h30m or 1d
                      rule: self != '' && self.matches('^([0-9]{1,4}d)?([0-9]{1,6}h)?([0-9]{1,7}m)?([0-9]{1,9}s)?([0-9]{1,9}ms)?$|^[0-9]{1,6}[.][0-9]{1,9}[hms]$')
                    - message: must be above zero
                      rule: self.matches('[1-9]')
                  tasks:
                    description: How many tasks to run.
                    format: uint32
                    maximum: 100000
                    minimum: 1
                    type: integer
                  template:
                    description: The pod of each task.
                    properties:
                      metadata:
                        description: Metadata of each pod. Its name, namespace and
                          owner are set for it.
                        properties:
                          annotations:
                            additionalProperties:
                              type: string
                            description: Annotations of each pod.
                            type: object
                          labels:
                            additionalProperties:
                              type: string
                            description: Labels of each pod.
                            type: object
                        type: object
                        x-kubernetes-preserve-unknown-fields: true
                      spec:
                        description: A PodSpec, with any of its fields. The API server
                          checks it when it creates a pod.
                        properties:
                          containers:
                            description: The task's containers. Their requests decide
                              where it fits.
                            items:
                              type: object
                              x-kubernetes-preserve-unknown-fields: true
                            minItems: 1
                            type: array
                          nodeName:
                            description: 'Not allowed: wattplan chooses the node.'
                            type: string
                          restartPolicy:
                            description: 'Never, if set: wattplan retries a task in
                              a new pod.'
                            type: string
                          schedulerName:
                            description: Always replaced by wattplan.
                            type: string
                        required:
                        - containers
                        type: object
                        x-kubernetes-preserve-unknown-fields: true
                        x-kubernetes-validations:
                        - fieldPath: .nodeName
                          message: 'is not allowed, since wattplan chooses the node:
                            use splits or a nodeSelector'
                          rule: '!has(self.nodeName) || self.nodeName == '''''
                        - fieldPath: .restartPolicy
                          message: must be Never, since wattplan retries a task in
                            a new pod
                          rule: '!has(self.restartPolicy) || self.restartPolicy ==
                            ''Never'''
                    required:
                    - spec
                    type: object
                required:
                - tasks
                - template
                type: object
              suspend:
                default: false
                description: Start no more tasks. Running ones finish, and the deadline
                  stands.
                type: boolean
              ttlSecondsAfterFinished:
                description: Delete the job and its pods this many seconds after it
                  has ended.
                format: uint32
                maximum: 4294967295
                minimum: 0
                nullable: true
                type: integer
            required:
            - map
            type: object
            x-kubernetes-validations:
            - message: must have at most 100000 tasks in all
              rule: '(has(self.map.splits) ? self.map.splits.map(s, has(s.count) ?
                s.count : 1).sum() : has(self.map.tasks) ? self.map.tasks : 0) + (has(self.reduce)
                ? self.reduce.tasks : 0) <= 100000'
          status:
            description: How the job fares. Only wattplan writes this.
            nullable: true
            properties:
              completionTime:
                description: When the job succeeded or failed.
                format: date-time
                nullable: true
                type: string
              conditions:
                description: The job's end, and anything that needs attention.
                items:
                  description: Condition contains details for one aspect of the current
                    state of this API Resource.
                  properties:
                    lastTransitionTime:
                      description: lastTransitionTime is the last time the condition
                        transitioned from one status to another. This should be when
                        the underlying condition changed.  If that is not known, then
                        using the time when the API field changed is acceptable.
                      format: date-time
                      type: string
                    message:
                      description: message is a human readable message indicating
                        details about the transition. This may be an empty string.
                      type: string
                    observedGeneration:
                      description: observedGeneration represents the .metadata.generation
                        that the condition was set based upon. For instance, if .metadata.generation
                        is currently 12, but the .status.conditions[x].observedGeneration
                        is 9, the condition is out of date with respect to the current
                        state of the instance.
                      format: int64
                      type: integer
                    reason:
                      description: reason contains a programmatic identifier indicating
                        the reason for the condition's last transition. Producers
                        of specific condition types may define expected values and
                        meanings for this field, and whether the values are considered
                        a guaranteed API. The value should be a CamelCase string.
                        This field may not be empty.
                      type: string
                    status:
                      description: status of the condition, one of True, False, Unknown.
                      type: string
                    type:
                      description: type of condition in CamelCase or in foo.example.com/CamelCase.
                      type: string
                  required:
                  - lastTransitionTime
                  - message
                  - reason
                  - status
                  - type
                  type: object
                type: array
                x-kubernetes-list-map-keys:
                - type
                x-kubernetes-list-type: map
              deadline:
                description: The spec's deadline, as a time.
                format: date-time
                nullable: true
                type: string
              energy:
                description: What its tasks have used so far.
                nullable: true
                properties:
                  cost:
                    description: What the part that ran under a Price signal cost,
                      in that signal's currency.
                    format: double
                    nullable: true
                    type: number
                  gramsCo2:
                    description: The grams of CO2 of the part of that which ran under
                      a Carbon signal.
                    format: double
                    nullable: true
                    type: number
                  modelledJoules:
                    description: The tasks' share of their nodes' energy, modelled
                      from the nodes' power curves.
                    format: int64
                    type: integer
                required:
                - modelledJoules
                type: object
              expectedStart:
                description: When held tasks are expected to start.
                format: date-time
                nullable: true
                type: string
              latestStart:
                description: When held tasks start at the latest.
                format: date-time
                nullable: true
                type: string
              map:
                description: The map tasks.
                nullable: true
                properties:
                  active:
                    default: 0
                    description: Tasks that have a pod.
                    format: uint32
                    minimum: 0
                    type: integer
                  failed:
                    default: 0
                    description: Tasks that have used up their retries.
                    format: uint32
                    minimum: 0
                    type: integer
                  retries:
                    description: The other tasks of which an attempt has ended, grouped
                      by their counts.
                    items:
                      properties:
                        attempts:
                          description: How many attempts of each have ended. Attempts
                            are numbered from 0, so this is the next one's number.
                          format: uint32
                          minimum: 0
                          type: integer
                        failures:
                          description: How many of those count against backoffLimitPerTask.
                          format: uint32
                          minimum: 0
                          type: integer
                        indexes:
                          description: The tasks, such as 3,17-19.
                          type: string
                      required:
                      - attempts
                      - failures
                      - indexes
                      type: object
                    type: array
                  succeeded:
                    default: 0
                    description: Tasks that have succeeded.
                    format: uint32
                    minimum: 0
                    type: integer
                  succeededIndexes:
                    description: The tasks that have succeeded, such as 0-99,104.
                      They never run again.
                    type: string
                  total:
                    default: 0
                    description: All of the stage's tasks.
                    format: uint32
                    minimum: 0
                    type: integer
                  waiting:
                    default: 0
                    description: Tasks that have no pod yet.
                    format: uint32
                    minimum: 0
                    type: integer
                type: object
              observedGeneration:
                description: The generation of the spec that this status describes.
                format: int64
                nullable: true
                type: integer
              phase:
                default: Queued
                description: Queued until a task has started. Succeeded and Failed
                  are final.
                enum:
                - Queued
                - Running
                - Suspended
                - Succeeded
                - Failed
                type: string
              predictedFinish:
                description: When the job is expected to end.
                format: date-time
                nullable: true
                type: string
              progress:
                description: Succeeded tasks over all tasks, such as 12/100.
                nullable: true
                type: string
              queueLevel:
                description: 'The level of its waiting tasks in the queue: low, medium,
                  high or very-high.'
                nullable: true
                type: string
              reduce:
                description: The reduce tasks.
                nullable: true
                properties:
                  active:
                    default: 0
                    description: Tasks that have a pod.
                    format: uint32
                    minimum: 0
                    type: integer
                  failed:
                    default: 0
                    description: Tasks that have used up their retries.
                    format: uint32
                    minimum: 0
                    type: integer
                  retries:
                    description: The other tasks of which an attempt has ended, grouped
                      by their counts.
                    items:
                      properties:
                        attempts:
                          description: How many attempts of each have ended. Attempts
                            are numbered from 0, so this is the next one's number.
                          format: uint32
                          minimum: 0
                          type: integer
                        failures:
                          description: How many of those count against backoffLimitPerTask.
                          format: uint32
                          minimum: 0
                          type: integer
                        indexes:
                          description: The tasks, such as 3,17-19.
                          type: string
                      required:
                      - attempts
                      - failures
                      - indexes
                      type: object
                    type: array
                  succeeded:
                    default: 0
                    description: Tasks that have succeeded.
                    format: uint32
                    minimum: 0
                    type: integer
                  succeededIndexes:
                    description: The tasks that have succeeded, such as 0-99,104.
                      They never run again.
                    type: string
                  total:
                    default: 0
                    description: All of the stage's tasks.
                    format: uint32
                    minimum: 0
                    type: integer
                  waiting:
                    default: 0
                    description: Tasks that have no pod yet.
                    format: uint32
                    minimum: 0
                    type: integer
                type: object
              startTime:
                description: When the first task's pod was created.
                format: date-time
                nullable: true
                type: string
              waitingReason:
                description: Why tasks wait, in plain words.
                nullable: true
                type: string
            type: object
        required:
        - spec
        title: EnergyJob
        type: object
        x-kubernetes-validations:
        - message: metadata.name must have at most 63 characters, since it labels
            the job's pods
          rule: self.metadata.name.size() <= 63
        - fieldPath: .spec.map
          message: may change only while the job is suspended and has never started
          rule: oldSelf.spec.suspend && !(has(oldSelf.status) && has(oldSelf.status.startTime))
            || self.spec.map == oldSelf.spec.map
        - fieldPath: .spec.reduce
          message: may change only while the job is suspended and has never started
          rule: 'oldSelf.spec.suspend && !(has(oldSelf.status) && has(oldSelf.status.startTime))
            || (has(self.spec.reduce) ? has(oldSelf.spec.reduce) && self.spec.reduce
            == oldSelf.spec.reduce : !has(oldSelf.spec.reduce))'
    served: true
    storage: true
    subresources:
      status: {}
---
# Source: wattplan/templates/crds.yaml
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  annotations:
    argocd.argoproj.io/sync-options: Delete=false,Prune=false
    helm.sh/resource-policy: keep
  name: energysignals.wattplan.dev
spec:
  group: wattplan.dev
  names:
    categories:
    - wattplan
    kind: EnergySignal
    plural: energysignals
    singular: energysignal
  scope: Cluster
  versions:
  - additionalPrinterColumns:
    - jsonPath: .spec.type
      name: Type
      type: string
    - jsonPath: .status.value
      name: Value
      type: number
    - jsonPath: .status.matchedNodes
      name: Nodes
      type: integer
    - jsonPath: .status.conditions[?(@.type=="Ready")].status
      name: Ready
      type: string
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    name: v1alpha1
    schema:
      openAPIV3Schema:
        description: The carbon intensity or the price of power, through time.
        properties:
          spec:
            description: What a kWh emits or costs on the selected nodes. It has one
              of points, weekly, prometheus and provider.
            properties:
              currency:
                description: A price's currency, such as EUR.
                maxLength: 16
                minLength: 1
                nullable: true
                type: string
              nodeSelector:
                default: {}
                description: |-
                  Selects the nodes; all if absent. Of several signals of one type, the one with the most labels and expressions
                  applies, and of those the first by name.
                properties:
                  matchExpressions:
                    description: matchExpressions is a list of label selector requirements.
                      The requirements are ANDed.
                    items:
                      description: A label selector requirement is a selector that
                        contains values, a key, and an operator that relates the key
                        and values.
                      properties:
                        key:
                          description: key is the label key that the selector applies
                            to.
                          type: string
                        operator:
                          description: operator represents a key's relationship to
                            a set of values. Valid operators are In, NotIn, Exists
                            and DoesNotExist.
                          enum:
                          - In
                          - NotIn
                          - Exists
                          - DoesNotExist
                          type: string
                        values:
                          description: values is an array of string values. If the
                            operator is In or NotIn, the values array must be non-empty.
                            If the operator is Exists or DoesNotExist, the values
                            array must be empty. This array is replaced during a strategic
                            merge patch.
                          items:
                            type: string
                          type: array
                      required:
                      - key
                      - operator
                      type: object
                      x-kubernetes-validations:
                      - fieldPath: .values
                        message: must be given for In and NotIn, and not for Exists
                          and DoesNotExist
                        rule: self.operator.endsWith('In') == (has(self.values) &&
                          size(self.values) > 0)
                    maxItems: 16
                    type: array
                  matchLabels:
                    additionalProperties:
                      type: string
                    description: matchLabels is a map of {key,value} pairs. A single
                      {key,value} in the matchLabels map is equivalent to an element
                      of matchExpressions, whose key field is "key", the operator
                      is "In", and the values array contains only "value". The requirements
                      are ANDed.
                    type: object
                type: object
              points:
                description: Values by time. Each lasts until the next, and the last
                  as long as the one before it. A lone point lasts for ever.
                items:
                  properties:
                    time:
                      description: When it begins.
                      format: date-time
                      type: string
                    value:
                      description: Only a price may be negative.
                      format: double
                      maximum: 1000000000
                      minimum: -1000000000
                      type: number
                  required:
                  - time
                  - value
                  type: object
                maxItems: 10000
                minItems: 1
                nullable: true
                type: array
              prometheus:
                description: A series in the operator's Prometheus. Its forecast is
                  its daily shape over the last week.
                nullable: true
                properties:
                  query:
                    description: PromQL that gives one series, per kWh.
                    maxLength: 4096
                    minLength: 1
                    type: string
                required:
                - query
                type: object
              provider:
                description: A public feed.
                nullable: true
                properties:
                  credentialsSecret:
                    description: 'A Secret in wattplan''s namespace: with token for
                      ElectricityMaps, and with username and password for WattTime.'
                    maxLength: 253
                    minLength: 1
                    nullable: true
                    pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*$
                    type: string
                  name:
                    description: EnergyCharts gives day-ahead prices in EUR, and the
                      others carbon.
                    enum:
                    - ElectricityMaps
                    - WattTime
                    - GreatBritain
                    - EnergyCharts
                    type: string
                  url:
                    description: Where the feed is, if behind a mirror of your own.
                      It must be HTTPS, except on loopback.
                    maxLength: 4096
                    minLength: 1
                    nullable: true
                    type: string
                  zone:
                    description: Its name for the grid, such as DE, CAISO_NORTH or
                      DE-LU. GreatBritain has none.
                    maxLength: 253
                    minLength: 1
                    nullable: true
                    type: string
                required:
                - name
                type: object
                x-kubernetes-validations:
                - fieldPath: .zone
                  message: must be set, except for GreatBritain
                  rule: has(self.zone) != (self.name == 'GreatBritain')
                - fieldPath: .credentialsSecret
                  message: must be set for ElectricityMaps and WattTime
                  rule: has(self.credentialsSecret) || self.name in ['GreatBritain',
                    'EnergyCharts']
              type:
                description: Carbon is in grams of CO2 a kWh, and Price in money a
                  kWh.
                enum:
                - Carbon
                - Price
                type: string
              weekly:
                description: A tariff by day and hour.
                nullable: true
                properties:
                  periods:
                    default: []
                    description: Of periods that overlap, the first counts.
                    items:
                      properties:
                        days:
                          description: The days on which it begins; every day if absent.
                          items:
                            enum:
                            - Mon
                            - Tue
                            - Wed
                            - Thu
                            - Fri
                            - Sat
                            - Sun
                            type: string
                          maxItems: 7
                          type: array
                        from:
                          description: Such as "07:00".
                          pattern: ^(([01][0-9]|2[0-3]):[0-5][0-9]|24:00)$
                          type: string
                        to:
                          description: Such as "22:00". One that is not after from
                            is on the next day.
                          pattern: ^(([01][0-9]|2[0-3]):[0-5][0-9]|24:00)$
                          type: string
                        value:
                          description: Its value.
                          format: double
                          maximum: 1000000000
                          minimum: -1000000000
                          type: number
                      required:
                      - from
                      - to
                      - value
                      type: object
                    maxItems: 168
                    type: array
                  timeZone:
                    description: Such as Europe/Berlin. UTC if absent.
                    nullable: true
                    type: string
                  value:
                    description: The value outside every period.
                    format: double
                    maximum: 1000000000
                    minimum: -1000000000
                    type: number
                required:
                - value
                type: object
            required:
            - type
            type: object
            x-kubernetes-validations:
            - message: must have one of points, weekly, prometheus and provider
              rule: '[has(self.points), has(self.weekly), has(self.prometheus), has(self.provider)].exists_one(it,
                it)'
            - fieldPath: .currency
              message: must be set for a Price, and only for one
              rule: has(self.currency) == (self.type == 'Price')
            - message: only a Price may be negative
              rule: self.type == 'Price' || (!has(self.points) || self.points.all(p,
                p.value >= 0.0)) && (!has(self.weekly) || self.weekly.value >= 0.0
                && (!has(self.weekly.periods) || self.weekly.periods.all(p, p.value
                >= 0.0)))
            - fieldPath: .type
              message: must be Price, in EUR, for EnergyCharts, and Carbon for the
                other providers
              rule: '!has(self.provider) || (self.provider.name == ''EnergyCharts''
                ? has(self.currency) && self.currency == ''EUR'' : self.type == ''Carbon'')'
          status:
            description: How the signal applies. Only wattplan writes this.
            nullable: true
            properties:
              conditions:
                default: []
                description: Ready says whether plans use it, and Fetched whether
                  its source last answered.
                items:
                  description: Condition contains details for one aspect of the current
                    state of this API Resource.
                  properties:
                    lastTransitionTime:
                      description: lastTransitionTime is the last time the condition
                        transitioned from one status to another. This should be when
                        the underlying condition changed.  If that is not known, then
                        using the time when the API field changed is acceptable.
                      format: date-time
                      type: string
                    message:
                      description: message is a human readable message indicating
                        details about the transition. This may be an empty string.
                      type: string
                    observedGeneration:
                      description: observedGeneration represents the .metadata.generation
                        that the condition was set based upon. For instance, if .metadata.generation
                        is currently 12, but the .status.conditions[x].observedGeneration
                        is 9, the condition is out of date with respect to the current
                        state of the instance.
                      format: int64
                      type: integer
                    reason:
                      description: reason contains a programmatic identifier indicating
                        the reason for the condition's last transition. Producers
                        of specific condition types may define expected values and
                        meanings for this field, and whether the values are considered
                        a guaranteed API. The value should be a CamelCase string.
                        This field may not be empty.
                      type: string
                    status:
                      description: status of the condition, one of True, False, Unknown.
                      type: string
                    type:
                      description: type of condition in CamelCase or in foo.example.com/CamelCase.
                      type: string
                  required:
                  - lastTransitionTime
                  - message
                  - reason
                  - status
                  - type
                  type: object
                type: array
                x-kubernetes-list-map-keys:
                - type
                x-kubernetes-list-type: map
              fetchTime:
                description: When its source last answered.
                format: date-time
                nullable: true
                type: string
              matchedNodes:
                description: How many nodes it applies to.
                format: uint32
                minimum: 0
                nullable: true
                type: integer
              observedGeneration:
                description: The generation of the spec that this status describes.
                format: int64
                nullable: true
                type: integer
              points:
                default: []
                description: That answer, which serves until it runs out.
                items:
                  properties:
                    time:
                      description: When it begins.
                      format: date-time
                      type: string
                    value:
                      description: Only a price may be negative.
                      format: double
                      maximum: 1000000000
                      minimum: -1000000000
                      type: number
                  required:
                  - time
                  - value
                  type: object
                type: array
              value:
                description: Its value now.
                format: double
                nullable: true
                type: number
            type: object
        required:
        - spec
        title: EnergySignal
        type: object
    served: true
    storage: true
    subresources:
      status: {}
---
# Source: wattplan/templates/crds.yaml
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  annotations:
    argocd.argoproj.io/sync-options: Delete=false,Prune=false
    helm.sh/resource-policy: keep
  name: nodeprofiles.wattplan.dev
spec:
  group: wattplan.dev
  names:
    categories:
    - wattplan
    kind: NodeProfile
    plural: nodeprofiles
    singular: nodeprofile
  scope: Cluster
  versions:
  - additionalPrinterColumns:
    - jsonPath: .status.matchedNodes
      name: Nodes
      type: integer
    - jsonPath: .status.optimalCpuPercent
      name: Optimal-CPU
      type: number
    - jsonPath: .spec.speed
      name: Speed
      type: number
    - jsonPath: .status.conditions[?(@.type=="Ready")].status
      name: Ready
      type: string
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    name: v1alpha1
    schema:
      openAPIV3Schema:
        description: The power curve, speed and overload threshold of one kind of
          node.
        properties:
          spec:
            description: What the selected nodes draw, and how fast they work.
            properties:
              nodeSelector:
                description: |-
                  Selects the nodes; {} selects all. Of several profiles that select a node, the one with the most
                  labels and expressions applies, and of those the first by name.
                properties:
                  matchExpressions:
                    description: matchExpressions is a list of label selector requirements.
                      The requirements are ANDed.
                    items:
                      description: A label selector requirement is a selector that
                        contains values, a key, and an operator that relates the key
                        and values.
                      properties:
                        key:
                          description: key is the label key that the selector applies
                            to.
                          type: string
                        operator:
                          description: operator represents a key's relationship to
                            a set of values. Valid operators are In, NotIn, Exists
                            and DoesNotExist.
                          enum:
                          - In
                          - NotIn
                          - Exists
                          - DoesNotExist
                          type: string
                        values:
                          description: values is an array of string values. If the
                            operator is In or NotIn, the values array must be non-empty.
                            If the operator is Exists or DoesNotExist, the values
                            array must be empty. This array is replaced during a strategic
                            merge patch.
                          items:
                            type: string
                          type: array
                      required:
                      - key
                      - operator
                      type: object
                      x-kubernetes-validations:
                      - fieldPath: .values
                        message: must be given for In and NotIn, and not for Exists
                          and DoesNotExist
                        rule: self.operator.endsWith('In') == (has(self.values) &&
                          size(self.values) > 0)
                    maxItems: 16
                    type: array
                  matchLabels:
                    additionalProperties:
                      type: string
                    description: matchLabels is a map of {key,value} pairs. A single
                      {key,value} in the matchLabels map is equivalent to an element
                      of matchExpressions, whose key field is "key", the operator
                      is "In", and the values array contains only "value". The requirements
                      are ANDed.
                    type: object
                type: object
              optimalCpuPercent:
                description: The load to stay at or under where the cluster allows.
                  If absent, the curve alone decides.
                format: double
                maximum: 100
                minimum: 1
                nullable: true
                type: number
              overload:
                default:
                  cpuPercent: 90
                  for: 3m
                  history:
                    days: 14
                    percentile: 95
                description: When a node counts as overloaded.
                properties:
                  cpuPercent:
                    default: 90
                    description: The highest threshold. History can only lower it.
                    format: double
                    maximum: 100
                    minimum: 1
                    type: number
                  for:
                    default: 3m
                    description: How long a node must stay over its threshold before
                      a pod is moved.
                    maxLength: 48
                    type: string
                    x-kubernetes-validations:
                    - message: must be a duration such as 90s, 1h30m or 1d
                      rule: self != '' && self.matches('^([0-9]{1,4}d)?([0-9]{1,6}h)?([0-9]{1,7}m)?([0-9]{1,9}s)?([0-9]{1,9}ms)?$|^[0-9]{1,6}[.][0-9]{1,9}[hms]$')
                  history:
                    default:
                      days: 14
                      percentile: 95
                    description: How thresholds are learned, by hour of the day.
                    properties:
                      days:
                        default: 14
                        description: How many days of load to learn from.
                        format: uint32
                        maximum: 90
                        minimum: 1
                        type: integer
                      percentile:
                        default: 95
                        description: The percentile of that load to allow for.
                        format: double
                        maximum: 100
                        minimum: 1
                        type: number
                    type: object
                  minCpuPercent:
                    description: 'The lowest that history may take the threshold:
                      60 if absent, or cpuPercent if that is less.'
                    format: double
                    maximum: 100
                    minimum: 1
                    nullable: true
                    type: number
                type: object
                x-kubernetes-validations:
                - fieldPath: .minCpuPercent
                  message: must not be above cpuPercent
                  rule: '!has(self.minCpuPercent) || self.minCpuPercent <= self.cpuPercent'
              powerCurve:
                description: |-
                  Whole-node watts by CPU load, from 0 to 100 percent, linear between points. Without it, the curve is
                  fitted to measured power, or else comes from the catalogue. It includes idle GPUs, and not busy ones.
                items:
                  properties:
                    cpuPercent:
                      description: CPU use, as a percentage of the node's allocatable
                        CPU.
                      format: double
                      maximum: 100
                      minimum: 0
                      type: number
                    watts:
                      description: What the whole node draws at that load.
                      format: double
                      maximum: 1000000
                      minimum: 0
                      type: number
                  required:
                  - cpuPercent
                  - watts
                  type: object
                maxItems: 101
                minItems: 2
                nullable: true
                type: array
                x-kubernetes-validations:
                - message: must start at cpuPercent 0 and end at 100
                  rule: size(self) < 2 || self[0].cpuPercent == 0.0 && self[size(self)
                    - 1].cpuPercent == 100.0
                - message: cpuPercent must rise from each point to the next
                  rule: size(self) < 2 || self.map(p, p.cpuPercent).isSorted() &&
                    self.all(p, self.exists_one(q, q.cpuPercent == p.cpuPercent))
                - message: watts must be above zero at cpuPercent 100
                  rule: size(self) < 2 || self[size(self) - 1].watts > 0.0
              powerOff:
                description: 'Set this where empty nodes go off: by wattplan, if it
                  has control, or else by something such as an autoscaler.'
                nullable: true
                properties:
                  afterIdle:
                    default: 10m
                    description: How long a node stays on once it is empty.
                    maxLength: 48
                    type: string
                    x-kubernetes-validations:
                    - message: must be a duration such as 90s, 1h30m or 1d
                      rule: self != '' && self.matches('^([0-9]{1,4}d)?([0-9]{1,6}h)?([0-9]{1,7}m)?([0-9]{1,9}s)?([0-9]{1,9}ms)?$|^[0-9]{1,6}[.][0-9]{1,9}[hms]$')
                  bootTime:
                    default: 2m
                    description: How long it takes to come back. With control, this
                      is a first guess, and each node's real time is learned.
                    maxLength: 48
                    type: string
                    x-kubernetes-validations:
                    - message: must be a duration such as 90s, 1h30m or 1d
                      rule: self != '' && self.matches('^([0-9]{1,4}d)?([0-9]{1,6}h)?([0-9]{1,7}m)?([0-9]{1,9}s)?([0-9]{1,9}ms)?$|^[0-9]{1,6}[.][0-9]{1,9}[hms]$')
                  control:
                    description: Has wattplan switch the nodes itself, through their
                      BMCs.
                    nullable: true
                    properties:
                      address:
                        description: |-
                          Where each node's BMC is, with {node} for the node's name. For Redfish it is the URL of a BMC or of one
                          system, for IPMI a host with an optional port, and for Metal3 a BareMetalHost's namespace/name.
                        maxLength: 512
                        type: string
                      addresses:
                        additionalProperties:
                          type: string
                        description: The addresses that do not follow that pattern,
                          by node.
                        maxProperties: 5000
                        type: object
                      cipherSuite:
                        description: The IPMI cipher suite. If absent, ipmitool asks
                          the BMC for its best.
                        format: uint32
                        maximum: 17
                        minimum: 1
                        nullable: true
                        type: integer
                      credentialsSecret:
                        description: |-
                          A Secret in wattplan's namespace, with username, password and perhaps ca.crt. Metal3 needs one only for
                          hosts in another cluster, and reads its key kubeconfig.
                        maxLength: 253
                        minLength: 1
                        nullable: true
                        pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*$
                        type: string
                      driver:
                        description: How the BMCs are reached.
                        enum:
                        - Redfish
                        - IPMI
                        - Metal3
                        type: string
                      insecureSkipVerify:
                        default: false
                        description: Accept any certificate from a Redfish BMC.
                        type: boolean
                      maxCyclesPerDay:
                        default: 4
                        description: How often one node may go off in 24 hours.
                        format: uint32
                        maximum: 96
                        minimum: 0
                        type: integer
                      minNodesOn:
                        default: 0
                        description: How many of this profile's nodes always stay
                          on.
                        format: uint32
                        maximum: 4294967295
                        minimum: 0
                        type: integer
                      spareNodes:
                        default: 1
                        description: |-
                          Room that is kept on for bursts and a failed node, in nodes of the median size. The largest value among
                          profiles counts for the cluster.
                        format: uint32
                        maximum: 4294967295
                        minimum: 0
                        type: integer
                    required:
                    - driver
                    type: object
                    x-kubernetes-validations:
                    - message: must have address or addresses
                      rule: has(self.address) && self.address != '' || has(self.addresses)
                        && size(self.addresses) > 0
                    - fieldPath: .credentialsSecret
                      message: must be set for Redfish and IPMI
                      rule: self.driver == 'Metal3' || has(self.credentialsSecret)
                  watts:
                    default: 0
                    description: What it draws while off.
                    format: double
                    maximum: 1000000
                    minimum: 0
                    type: number
                type: object
              speed:
                default: 1
                description: Work per core-second. A task takes its estimatedDuration
                  divided by this.
                format: double
                maximum: 1000
                minimum: 0.001
                type: number
                x-kubernetes-validations:
                - message: must be above zero
                  rule: self > 0.0
            required:
            - nodeSelector
            type: object
            x-kubernetes-validations:
            - fieldPath: .powerOff.watts
              message: must not be above the watts of powerCurve at 0 percent
              rule: '!has(self.powerOff) || !has(self.powerCurve) || size(self.powerCurve)
                == 0 || self.powerOff.watts <= self.powerCurve[0].watts'
          status:
            description: How the profile applies. Only wattplan writes this.
            nullable: true
            properties:
              conditions:
                description: |-
                  Whether the profile is in use, whether another takes nodes from it, whether its nodes' usage and power are
                  measured, and whether they have drifted from the stated curve.
                items:
                  description: Condition contains details for one aspect of the current
                    state of this API Resource.
                  properties:
                    lastTransitionTime:
                      description: lastTransitionTime is the last time the condition
                        transitioned from one status to another. This should be when
                        the underlying condition changed.  If that is not known, then
                        using the time when the API field changed is acceptable.
                      format: date-time
                      type: string
                    message:
                      description: message is a human readable message indicating
                        details about the transition. This may be an empty string.
                      type: string
                    observedGeneration:
                      description: observedGeneration represents the .metadata.generation
                        that the condition was set based upon. For instance, if .metadata.generation
                        is currently 12, but the .status.conditions[x].observedGeneration
                        is 9, the condition is out of date with respect to the current
                        state of the instance.
                      format: int64
                      type: integer
                    reason:
                      description: reason contains a programmatic identifier indicating
                        the reason for the condition's last transition. Producers
                        of specific condition types may define expected values and
                        meanings for this field, and whether the values are considered
                        a guaranteed API. The value should be a CamelCase string.
                        This field may not be empty.
                      type: string
                    status:
                      description: status of the condition, one of True, False, Unknown.
                      type: string
                    type:
                      description: type of condition in CamelCase or in foo.example.com/CamelCase.
                      type: string
                  required:
                  - lastTransitionTime
                  - message
                  - reason
                  - status
                  - type
                  type: object
                type: array
                x-kubernetes-list-map-keys:
                - type
                x-kubernetes-list-type: map
              fit:
                description: The curve that fits its nodes' measured power.
                nullable: true
                properties:
                  driftPercent:
                    description: |-
                      The largest gap from the stated curve over the sampled loads, as a percentage of the stated full power.
                      It is positive where more was measured.
                    format: double
                    nullable: true
                    type: number
                  errorWatts:
                    description: The root mean square distance of the samples from
                      the curve.
                    format: double
                    type: number
                  fromCpuPercent:
                    description: The lowest load that was sampled.
                    format: double
                    type: number
                  inUse:
                    description: Whether plans use it.
                    type: boolean
                  optimalCpuPercent:
                    description: The load on it that does the most work per joule.
                    format: double
                    type: number
                  powerCurve:
                    description: Watts by CPU load. It never falls, and outside the
                      sampled loads it is a straight guess.
                    items:
                      properties:
                        cpuPercent:
                          description: CPU use, as a percentage of the node's allocatable
                            CPU.
                          format: double
                          maximum: 100
                          minimum: 0
                          type: number
                        watts:
                          description: What the whole node draws at that load.
                          format: double
                          maximum: 1000000
                          minimum: 0
                          type: number
                      required:
                      - cpuPercent
                      - watts
                      type: object
                    type: array
                  samples:
                    description: How many samples it rests on.
                    format: int64
                    type: integer
                  scope:
                    description: 'What the meters cover: wall, or cpu for processors
                      and memory alone.'
                    type: string
                  toCpuPercent:
                    description: The highest load that was sampled.
                    format: double
                    type: number
                required:
                - errorWatts
                - fromCpuPercent
                - inUse
                - optimalCpuPercent
                - powerCurve
                - samples
                - scope
                - toCpuPercent
                type: object
              matchedNodes:
                description: How many nodes it applies to.
                format: uint32
                minimum: 0
                nullable: true
                type: integer
              observedGeneration:
                description: The generation of the spec that this status describes.
                format: int64
                nullable: true
                type: integer
              optimalCpuPercent:
                description: The stated optimal point, or else the load that does
                  the most work per joule.
                format: double
                nullable: true
                type: number
              thresholdPercents:
                description: The lowest overload threshold among its nodes, for each
                  hour of the day in UTC.
                items:
                  format: int32
                  type: integer
                nullable: true
                type: array
            type: object
        required:
        - spec
        title: NodeProfile
        type: object
    served: true
    storage: true
    subresources:
      status: {}

---
# Source: wattplan/templates/rbac.yaml
# What wattplan needs in the whole cluster. Every pod takes room, so it reads all namespaces.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: wattplan
  labels:
    app.kubernetes.io/name: wattplan
    app.kubernetes.io/instance: "wattplan"
    app.kubernetes.io/version: "0.1.0"
rules:
  - apiGroups: [""]
    resources: [limitranges, namespaces, nodes, persistentvolumeclaims, persistentvolumes, pods, resourcequotas]
    verbs: [list, watch]
  - apiGroups: [batch]
    resources: [cronjobs, jobs]
    verbs: [list, watch]
  - apiGroups: [policy]
    resources: [poddisruptionbudgets]
    verbs: [list, watch]
  - apiGroups: [scheduling.k8s.io]
    resources: [priorityclasses]
    verbs: [list, watch]
  - apiGroups: [node.k8s.io]
    resources: [runtimeclasses]
    verbs: [list, watch]
  - apiGroups: [storage.k8s.io]
    resources: [csinodes]
    verbs: [list, watch]
  - apiGroups: [metrics.k8s.io]
    resources: [nodes, pods]
    verbs: [list]
  - apiGroups: [wattplan.dev]
    resources: [energyjobs, energysignals, nodeprofiles]
    verbs: [get, list, watch]
  - apiGroups: [wattplan.dev]
    resources: [energyjobs/status, energysignals/status, nodeprofiles/status]
    verbs: [patch, update]
  - apiGroups: [events.k8s.io]
    resources: [events]
    verbs: [create, patch]
  # To list its certificate.
  - apiGroups: [admissionregistration.k8s.io]
    resources: [mutatingwebhookconfigurations]
    resourceNames: [wattplan]
    verbs: [get, update]
---
# Source: wattplan/templates/rbac.yaml
# What it needs where it runs work. With `namespaces` set, it is granted only in those.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: wattplan-workloads
  labels:
    app.kubernetes.io/name: wattplan
    app.kubernetes.io/instance: "wattplan"
    app.kubernetes.io/version: "0.1.0"
rules:
  - apiGroups: [""]
    resources: [pods]
    verbs: [get, create, patch, delete]
  - apiGroups: [""]
    resources: [pods/binding, pods/eviction]
    verbs: [create]
  - apiGroups: [batch]
    resources: [jobs]
    verbs: [get, patch]
  # For ttlSecondsAfterFinished.
  - apiGroups: [wattplan.dev]
    resources: [energyjobs]
    verbs: [delete]
---
# Source: wattplan/templates/user-roles.yaml
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: wattplan-view
  labels:
    app.kubernetes.io/name: wattplan
    app.kubernetes.io/instance: "wattplan"
    app.kubernetes.io/version: "0.1.0"
    rbac.authorization.k8s.io/aggregate-to-view: "true"
rules:
  - apiGroups: [wattplan.dev]
    resources: [energyjobs, energysignals, nodeprofiles]
    verbs: [get, list, watch]
---
# Source: wattplan/templates/user-roles.yaml
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: wattplan-edit
  labels:
    app.kubernetes.io/name: wattplan
    app.kubernetes.io/instance: "wattplan"
    app.kubernetes.io/version: "0.1.0"
    rbac.authorization.k8s.io/aggregate-to-admin: "true"
    rbac.authorization.k8s.io/aggregate-to-edit: "true"
rules:
  - apiGroups: [wattplan.dev]
    resources: [energyjobs]
    verbs: [get, list, watch, create, update, patch, delete, deletecollection]

---
# Source: wattplan/templates/rbac.yaml
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: wattplan
  labels:
    app.kubernetes.io/name: wattplan
    app.kubernetes.io/instance: "wattplan"
    app.kubernetes.io/version: "0.1.0"
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: "wattplan"}
subjects:
  - kind: ServiceAccount
    name: wattplan
    namespace: "wattplan"
---
# Source: wattplan/templates/rbac.yaml
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: wattplan-kube-scheduler
  labels:
    app.kubernetes.io/name: wattplan
    app.kubernetes.io/instance: "wattplan"
    app.kubernetes.io/version: "0.1.0"
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: "system:kube-scheduler"}
subjects:
  - kind: ServiceAccount
    name: wattplan
    namespace: "wattplan"
---
# Source: wattplan/templates/rbac.yaml
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: wattplan-volume-scheduler
  labels:
    app.kubernetes.io/name: wattplan
    app.kubernetes.io/instance: "wattplan"
    app.kubernetes.io/version: "0.1.0"
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: "system:volume-scheduler"}
subjects:
  - kind: ServiceAccount
    name: wattplan
    namespace: "wattplan"
---
# Source: wattplan/templates/rbac.yaml
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: wattplan-workloads
  labels:
    app.kubernetes.io/name: wattplan
    app.kubernetes.io/instance: "wattplan"
    app.kubernetes.io/version: "0.1.0"
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: "wattplan-workloads"}
subjects:
  - kind: ServiceAccount
    name: wattplan
    namespace: "wattplan"

---
# Source: wattplan/templates/rbac.yaml
# Its own namespace holds the Leases, the history that it learns from, and the BMCs' credentials.
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: wattplan
  namespace: "wattplan"
  labels:
    app.kubernetes.io/name: wattplan
    app.kubernetes.io/instance: "wattplan"
    app.kubernetes.io/version: "0.1.0"
rules:
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    resourceNames: [wattplan]
    verbs: [get, list, watch, update]
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    resourceNames: [wattplan-heartbeat]
    verbs: [get, create, patch]
  - apiGroups: [""]
    resources: [configmaps]
    verbs: [get, list, create, update, delete]
---
# Source: wattplan/templates/rbac.yaml
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: wattplan
  namespace: "wattplan"
  labels:
    app.kubernetes.io/name: wattplan
    app.kubernetes.io/instance: "wattplan"
    app.kubernetes.io/version: "0.1.0"
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: wattplan}
subjects:
  - kind: ServiceAccount
    name: wattplan
    namespace: "wattplan"
---
# Source: wattplan/templates/service.yaml
# For metrics and the admission webhook. The extender listens on the pod's loopback, out of the network's reach.
apiVersion: v1
kind: Service
metadata:
  name: wattplan
  namespace: "wattplan"
  labels:
    app.kubernetes.io/name: wattplan
    app.kubernetes.io/instance: "wattplan"
    app.kubernetes.io/version: "0.1.0"
spec:
  selector:
    app.kubernetes.io/name: wattplan
  ports:
    - name: metrics
      port: 8080
      targetPort: metrics
    - name: webhook
      port: 443
      targetPort: webhook

---
# Source: wattplan/templates/deployment.yaml
apiVersion: apps/v1
kind: Deployment
metadata:
  name: wattplan
  namespace: "wattplan"
  labels:
    app.kubernetes.io/name: wattplan
    app.kubernetes.io/instance: "wattplan"
    app.kubernetes.io/version: "0.1.0"
spec:
  replicas: 2
  # An old pod goes only once a new one has stayed Ready, so a bad upgrade leaves the old leader at work.
  minReadySeconds: 5
  strategy:
    rollingUpdate:
      maxSurge: 1
      maxUnavailable: 0
  selector:
    matchLabels:
      app.kubernetes.io/name: wattplan
  template:
    metadata:
      labels:
        app.kubernetes.io/instance: wattplan
        app.kubernetes.io/name: wattplan
        app.kubernetes.io/version: 0.1.0
      annotations:
        kubectl.kubernetes.io/default-container: wattplan
        # kube-scheduler reads its configuration only as it starts.
        checksum/scheduler-config: "85907d54671ce9609371b5d388b32c91c6ba1d315658894bf551aab8acc01114"
    spec:
      serviceAccountName: wattplan
      # The Service would set WATTPLAN_* variables, which is where wattplan looks for its flags.
      enableServiceLinks: false
      securityContext:
        runAsGroup: 65532
        runAsNonRoot: true
        runAsUser: 65532
        seccompProfile:
          type: RuntimeDefault
      nodeSelector:
        kubernetes.io/os: linux
      priorityClassName: "wattplan"
      topologySpreadConstraints:
        - topologyKey: kubernetes.io/hostname
          maxSkew: 1
          whenUnsatisfiable: ScheduleAnyway
          # Counts only the pods of one version, which are the ones left after an upgrade.
          matchLabelKeys: [pod-template-hash]
          labelSelector:
            matchLabels:
              app.kubernetes.io/name: wattplan
      containers:
        - name: wattplan
          image: "wattplan:0.1.0"
          imagePullPolicy: IfNotPresent
          args:
            - run
            - --follow-lease=wattplan/wattplan
            - --queue=eatsd
            - --solver=auto
            - --objective=auto
            - --rebalance=overload
            - --webhook-addr=0.0.0.0:9443
            - --no-finalizer
          env:
            - name: WATTPLAN_STATE_NAMESPACE
              valueFrom:
                fieldRef:
                  fieldPath: metadata.namespace
            - name: RUST_LOG
              value: "info"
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
          livenessProbe:
            httpGet:
              path: /healthz
              port: 8080
            periodSeconds: 3
            timeoutSeconds: 3
            failureThreshold: 4
            terminationGracePeriodSeconds: 2
          securityContext:
            allowPrivilegeEscalation: false
            capabilities:
              drop:
              - ALL
            readOnlyRootFilesystem: true
          terminationMessagePolicy: FallbackToLogsOnError
          resources:
            requests:
              cpu: 250m
              memory: 256Mi
          volumeMounts:
        - name: kube-scheduler
          image: "registry.k8s.io/kube-scheduler:v1.35.0"
          imagePullPolicy: IfNotPresent
          command: [kube-scheduler]
          args:
            - --config=/etc/wattplan/scheduler-config.yaml
            # Its port is for probes, so it needs no client authority, and so no right in kube-system.
            - --authentication-skip-lookup
          readinessProbe:
            httpGet:
              scheme: HTTPS
              path: /readyz
              port: 10259
            periodSeconds: 5
            timeoutSeconds: 4
          livenessProbe:
            httpGet:
              path: /healthz
              port: 8080
            periodSeconds: 3
            timeoutSeconds: 3
            failureThreshold: 4
            terminationGracePeriodSeconds: 2
          securityContext:
            allowPrivilegeEscalation: false
            capabilities:
              drop:
              - ALL
            readOnlyRootFilesystem: true
          terminationMessagePolicy: FallbackToLogsOnError
          resources:
            requests:
              cpu: 100m
              memory: 128Mi
          volumeMounts:
            - name: scheduler-config
              mountPath: /etc/wattplan
              readOnly: true
      volumes:
        - name: scheduler-config
          configMap:
            name: wattplan

---
# Source: wattplan/templates/watchdog.yaml
# Starts all held work and wakes all nodes when the operator has been down for a time. It needs nothing else of ours.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: wattplan-watchdog
  namespace: "wattplan"
  labels:
    app.kubernetes.io/name: wattplan
    app.kubernetes.io/instance: "wattplan"
    app.kubernetes.io/version: "0.1.0"
spec:
  selector:
    matchLabels:
      app.kubernetes.io/name: wattplan-watchdog
  template:
    metadata:
      labels:
        app.kubernetes.io/instance: wattplan
        app.kubernetes.io/name: wattplan-watchdog
        app.kubernetes.io/version: 0.1.0
    spec:
      serviceAccountName: wattplan
      # The Service would set WATTPLAN_* variables, which is where wattplan looks for its flags.
      enableServiceLinks: false
      securityContext:
        runAsGroup: 65532
        runAsNonRoot: true
        runAsUser: 65532
        seccompProfile:
          type: RuntimeDefault
      nodeSelector:
        kubernetes.io/os: linux
      priorityClassName: "wattplan"
      containers:
        - name: watchdog
          image: "wattplan:0.1.0"
          imagePullPolicy: IfNotPresent
          args: [watchdog, "--after=10m"]
          securityContext:
            allowPrivilegeEscalation: false
            capabilities:
              drop:
              - ALL
            readOnlyRootFilesystem: true
          terminationMessagePolicy: FallbackToLogsOnError
          resources:
            requests:
              cpu: 10m
              memory: 32Mi

---
# Source: wattplan/templates/webhook.yaml
apiVersion: admissionregistration.k8s.io/v1
kind: MutatingWebhookConfiguration
metadata:
  name: wattplan
  labels:
    app.kubernetes.io/name: wattplan
    app.kubernetes.io/instance: "wattplan"
    app.kubernetes.io/version: "0.1.0"
webhooks:
  - name: labelled.wattplan.dev
    admissionReviewVersions: [v1]
    sideEffects: None
    # While wattplan is down, work runs as it would without it.
    failurePolicy: Ignore
    timeoutSeconds: 2
    clientConfig:
      service: {name: wattplan, namespace: "wattplan", path: /admit}
    rules: [{"apiGroups":["batch"],"apiVersions":["v1"],"operations":["CREATE"],"resources":["jobs"]},{"apiGroups":[""],"apiVersions":["v1"],"operations":["CREATE"],"resources":["pods"]}]
    namespaceSelector:
      matchExpressions: [{"key":"kubernetes.io/metadata.name","operator":"NotIn","values":["kube-system","wattplan"]}]
    matchConditions:
      - name: marks
        expression: "[object.metadata, object.?spec.?template.?metadata.orValue({})].exists(it, it.?labels.orValue({}).exists(key, key in [\"wattplan.dev/deadline\", \"wattplan.dev/managed\"]) || \"wattplan.dev/finish-by\" in it.?annotations.orValue({}))"
  - name: managed-namespace.wattplan.dev
    admissionReviewVersions: [v1]
    sideEffects: None
    # While wattplan is down, work runs as it would without it.
    failurePolicy: Ignore
    timeoutSeconds: 2
    clientConfig:
      service: {name: wattplan, namespace: "wattplan", path: /admit}
    rules: [{"apiGroups":[""],"apiVersions":["v1"],"operations":["CREATE"],"resources":["pods"]}]
    namespaceSelector:
      matchExpressions: [{"key":"kubernetes.io/metadata.name","operator":"NotIn","values":["kube-system","wattplan"]},{"key":"wattplan.dev/managed","operator":"In","values":["true"]}]
    matchConditions:
      - name: marks
        expression: "![object.metadata, object.?spec.?template.?metadata.orValue({})].exists(it, it.?labels.orValue({}).exists(key, key in [\"wattplan.dev/deadline\", \"wattplan.dev/managed\"]) || \"wattplan.dev/finish-by\" in it.?annotations.orValue({}))"
  - name: namespace-deadline.wattplan.dev
    admissionReviewVersions: [v1]
    sideEffects: None
    # While wattplan is down, work runs as it would without it.
    failurePolicy: Ignore
    timeoutSeconds: 2
    clientConfig:
      service: {name: wattplan, namespace: "wattplan", path: /admit}
    rules: [{"apiGroups":["batch"],"apiVersions":["v1"],"operations":["CREATE"],"resources":["jobs"]}]
    namespaceSelector:
      matchExpressions: [{"key":"kubernetes.io/metadata.name","operator":"NotIn","values":["kube-system","wattplan"]},{"key":"wattplan.dev/deadline","operator":"Exists"}]
    matchConditions:
      - name: marks
        expression: "![object.metadata, object.?spec.?template.?metadata.orValue({})].exists(it, it.?labels.orValue({}).exists(key, key in [\"wattplan.dev/deadline\", \"wattplan.dev/managed\"]) || \"wattplan.dev/finish-by\" in it.?annotations.orValue({}))"
