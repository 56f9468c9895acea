---
# Generated from crates/api by `make generate`.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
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
        description: >-
          A batch of map tasks, then reduce tasks, run on the least energy that meets its
          deadline.
        properties:
          spec:
            description: What to run, and by when.
            properties:
              backoffLimitPerTask:
                default: 3
                description: >-
                  How often one task may fail and be retried. One more failure fails the job.
                  Evictions and lost nodes do not count.
                format: uint32
                maximum: 100.0
                minimum: 0.0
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
                - message: >-
                    must be a duration above zero such as 1h30m or 1d, a time of day such as 06:00
                    Europe/Berlin, or a time such as 2030-01-31T06:00:00Z
                  rule: "self.matches('^2[0-9]{3}-[0-9]{2}-[0-9]{2}T[0-9]{2}:[0-9]{2}:[0-5][0-9]([.][0-9]{1,9})?(Z|[+-]([01][0-9]|2[0-3]):[0-5][0-9])$') ? !format.datetime().validate(self).hasValue() : self.matches('^([01]?[0-9]|2[0-3]):([0-5][0-9])( [A-Za-z][-+_/A-Za-z0-9]*)?$') ? !self.contains(' ') || timestamp(0).getHours(self.split(' ')[1]) >= 0 : self.matches('^([0-9]{1,4}d)?([0-9]{1,6}h)?([0-9]{1,7}m)?([0-9]{1,9}s)?([0-9]{1,9}ms)?$|^[0-9]{1,6}[.][0-9]{1,9}[hms]$') && self.matches('[1-9]')"
              map:
                description: The first stage. Give it either splits or tasks.
                properties:
                  estimatedDuration:
                    description: How long one task takes on a node of speed 1, such as 5m.
                    maxLength: 48
                    nullable: true
                    type: string
                    x-kubernetes-validations:
                    - message: must be a duration such as 90s, 1h30m or 1d
                      rule: >-
                        self != '' &&
                        self.matches('^([0-9]{1,4}d)?([0-9]{1,6}h)?([0-9]{1,7}m)?([0-9]{1,9}s)?([0-9]{1,9}ms)?$|^[0-9]{1,6}[.][0-9]{1,9}[hms]$')
                    - message: must be above zero
                      rule: self.matches('[1-9]')
                  locality:
                    default: Required
                    description: Whether a task must run where its split is, or only should.
                    enum:
                    - Required
                    - Preferred
                    type: string
                  splits:
                    description: >-
                      The pieces of the input, with a task for each. Each may say where it is by one
                      of nodes, nodeSelector and claim.
                    items:
                      properties:
                        claim:
                          description: >-
                            A PersistentVolumeClaim that holds the split. It becomes the pod's volume named
                            split.
                          maxLength: 253
                          minLength: 1
                          nullable: true
                          pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*$
                          type: string
                        count:
                          description: How many tasks this entry makes; 1 if absent.
                          format: uint32
                          maximum: 100000.0
                          minimum: 1.0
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
                              description: >-
                                matchExpressions is a list of label selector requirements. The requirements are
                                ANDed.
                              items:
                                description: >-
                                  A label selector requirement is a selector that contains values, a key, and an
                                  operator that relates the key and values.
                                properties:
                                  key:
                                    description: key is the label key that the selector applies to.
                                    type: string
                                  operator:
                                    description: >-
                                      operator represents a key's relationship to a set of values. Valid operators
                                      are In, NotIn, Exists and DoesNotExist.
                                    enum:
                                    - In
                                    - NotIn
                                    - Exists
                                    - DoesNotExist
                                    type: string
                                  values:
                                    description: >-
                                      values is an array of string values. If the operator is In or NotIn, the values
                                      array must be non-empty. If the operator is Exists or DoesNotExist, the values
                                      array must be empty. This array is replaced during a strategic merge patch.
                                    items:
                                      type: string
                                    type: array
                                required:
                                - key
                                - operator
                                type: object
                                x-kubernetes-validations:
                                - fieldPath: .values
                                  message: must be given for In and NotIn, and not for Exists and DoesNotExist
                                  rule: self.operator.endsWith('In') == (has(self.values) && size(self.values) > 0)
                              maxItems: 16
                              type: array
                            matchLabels:
                              additionalProperties:
                                type: string
                              description: >-
                                matchLabels is a map of {key,value} pairs. A single {key,value} in the
                                matchLabels map is equivalent to an element of matchExpressions, whose key field is
                                "key", the operator is "In", and the values array contains only "value". The
                                requirements are ANDed.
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
                        rule: "has(self.nodes) ? !has(self.nodeSelector) && !has(self.claim) : !has(self.nodeSelector) || !has(self.claim)"
                    maxItems: 25000
                    minItems: 1
                    nullable: true
                    type: array
                  tasks:
                    description: How many tasks to run, where there is no data to be near.
                    format: uint32
                    maximum: 100000.0
                    minimum: 1.0
                    nullable: true
                    type: integer
                  template:
                    description: The pod of each task.
                    properties:
                      metadata:
                        description: Metadata of each pod. Its name, namespace and owner are set for it.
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
                        description: >-
                          A PodSpec, with any of its fields. The API server checks it when it creates a
                          pod.
                        properties:
                          containers:
                            description: The task's containers. Their requests decide where it fits.
                            items:
                              type: object
                              x-kubernetes-preserve-unknown-fields: true
                            minItems: 1
                            type: array
                          nodeName:
                            description: "Not allowed: wattplan chooses the node."
                            type: string
                          restartPolicy:
                            description: "Never, if set: wattplan retries a task in a new pod."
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
                          message: "is not allowed, since wattplan chooses the node: use splits or a nodeSelector"
                          rule: "!has(self.nodeName) || self.nodeName == ''"
                        - fieldPath: .restartPolicy
                          message: must be Never, since wattplan retries a task in a new pod
                          rule: "!has(self.restartPolicy) || self.restartPolicy == 'Never'"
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
                maximum: 100000.0
                minimum: 1.0
                nullable: true
                type: integer
              reduce:
                description: The second stage, which starts when every map task has succeeded.
                nullable: true
                properties:
                  estimatedDuration:
                    description: How long one task takes on a node of speed 1, such as 1m.
                    maxLength: 48
                    nullable: true
                    type: string
                    x-kubernetes-validations:
                    - message: must be a duration such as 90s, 1h30m or 1d
                      rule: >-
                        self != '' &&
                        self.matches('^([0-9]{1,4}d)?([0-9]{1,6}h)?([0-9]{1,7}m)?([0-9]{1,9}s)?([0-9]{1,9}ms)?$|^[0-9]{1,6}[.][0-9]{1,9}[hms]$')
                    - message: must be above zero
                      rule: self.matches('[1-9]')
                  tasks:
                    description: How many tasks to run.
                    format: uint32
                    maximum: 100000.0
                    minimum: 1.0
                    type: integer
                  template:
                    description: The pod of each task.
                    properties:
                      metadata:
                        description: Metadata of each pod. Its name, namespace and owner are set for it.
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
                        description: >-
                          A PodSpec, with any of its fields. The API server checks it when it creates a
                          pod.
                        properties:
                          containers:
                            description: The task's containers. Their requests decide where it fits.
                            items:
                              type: object
                              x-kubernetes-preserve-unknown-fields: true
                            minItems: 1
                            type: array
                          nodeName:
                            description: "Not allowed: wattplan chooses the node."
                            type: string
                          restartPolicy:
                            description: "Never, if set: wattplan retries a task in a new pod."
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
                          message: "is not allowed, since wattplan chooses the node: use splits or a nodeSelector"
                          rule: "!has(self.nodeName) || self.nodeName == ''"
                        - fieldPath: .restartPolicy
                          message: must be Never, since wattplan retries a task in a new pod
                          rule: "!has(self.restartPolicy) || self.restartPolicy == 'Never'"
                    required:
                    - spec
                    type: object
                required:
                - tasks
                - template
                type: object
              suspend:
                default: false
                description: Start no more tasks. Running ones finish, and the deadline stands.
                type: boolean
              ttlSecondsAfterFinished:
                description: Delete the job and its pods this many seconds after it has ended.
                format: uint32
                maximum: 4294967295.0
                minimum: 0.0
                nullable: true
                type: integer
            required:
            - map
            type: object
            x-kubernetes-validations:
            - message: must have at most 100000 tasks in all
              rule: "(has(self.map.splits) ? self.map.splits.map(s, has(s.count) ? s.count : 1).sum() : has(self.map.tasks) ? self.map.tasks : 0) + (has(self.reduce) ? self.reduce.tasks : 0) <= 100000"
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
                  description: >-
                    Condition contains details for one aspect of the current state of this API
                    Resource.
                  properties:
                    lastTransitionTime:
                      description: >-
                        lastTransitionTime is the last time the condition transitioned from one status
                        to another. This should be when the underlying condition changed.  If that is not
                        known, then using the time when the API field changed is acceptable.
                      format: date-time
                      type: string
                    message:
                      description: >-
                        message is a human readable message indicating details about the transition.
                        This may be an empty string.
                      type: string
                    observedGeneration:
                      description: >-
                        observedGeneration represents the .metadata.generation that the condition was
                        set based upon. For instance, if .metadata.generation is currently 12, but the
                        .status.conditions[x].observedGeneration is 9, the condition is out of date with
                        respect to the current state of the instance.
                      format: int64
                      type: integer
                    reason:
                      description: >-
                        reason contains a programmatic identifier indicating the reason for the
                        condition's last transition. Producers of specific condition types may define expected
                        values and meanings for this field, and whether the values are considered a
                        guaranteed API. The value should be a CamelCase string. This field may not be empty.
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
                    description: What the part that ran under a Price signal cost, in that signal's currency.
                    format: double
                    nullable: true
                    type: number
                  gramsCo2:
                    description: The grams of CO2 of the part of that which ran under a Carbon signal.
                    format: double
                    nullable: true
                    type: number
                  modelledJoules:
                    description: The tasks' share of their nodes' energy, modelled from the nodes' power curves.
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
                    minimum: 0.0
                    type: integer
                  failed:
                    default: 0
                    description: Tasks that have used up their retries.
                    format: uint32
                    minimum: 0.0
                    type: integer
                  retries:
                    description: The other tasks of which an attempt has ended, grouped by their counts.
                    items:
                      properties:
                        attempts:
                          description: >-
                            How many attempts of each have ended. Attempts are numbered from 0, so this is
                            the next one's number.
                          format: uint32
                          minimum: 0.0
                          type: integer
                        failures:
                          description: How many of those count against backoffLimitPerTask.
                          format: uint32
                          minimum: 0.0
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
                    minimum: 0.0
                    type: integer
                  succeededIndexes:
                    description: The tasks that have succeeded, such as 0-99,104. They never run again.
                    type: string
                  total:
                    default: 0
                    description: All of the stage's tasks.
                    format: uint32
                    minimum: 0.0
                    type: integer
                  waiting:
                    default: 0
                    description: Tasks that have no pod yet.
                    format: uint32
                    minimum: 0.0
                    type: integer
                type: object
              observedGeneration:
                description: The generation of the spec that this status describes.
                format: int64
                nullable: true
                type: integer
              phase:
                default: Queued
                description: Queued until a task has started. Succeeded and Failed are final.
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
                description: "The level of its waiting tasks in the queue: low, medium, high or very-high."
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
                    minimum: 0.0
                    type: integer
                  failed:
                    default: 0
                    description: Tasks that have used up their retries.
                    format: uint32
                    minimum: 0.0
                    type: integer
                  retries:
                    description: The other tasks of which an attempt has ended, grouped by their counts.
                    items:
                      properties:
                        attempts:
                          description: >-
                            How many attempts of each have ended. Attempts are numbered from 0, so this is
                            the next one's number.
                          format: uint32
                          minimum: 0.0
                          type: integer
                        failures:
                          description: How many of those count against backoffLimitPerTask.
                          format: uint32
                          minimum: 0.0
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
                    minimum: 0.0
                    type: integer
                  succeededIndexes:
                    description: The tasks that have succeeded, such as 0-99,104. They never run again.
                    type: string
                  total:
                    default: 0
                    description: All of the stage's tasks.
                    format: uint32
                    minimum: 0.0
                    type: integer
                  waiting:
                    default: 0
                    description: Tasks that have no pod yet.
                    format: uint32
                    minimum: 0.0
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
        - message: metadata.name must have at most 63 characters, since it labels the job's pods
          rule: self.metadata.name.size() <= 63
        - fieldPath: .spec.map
          message: may change only while the job is suspended and has never started
          rule: >-
            oldSelf.spec.suspend && !(has(oldSelf.status) && has(oldSelf.status.startTime))
            || self.spec.map == oldSelf.spec.map
        - fieldPath: .spec.reduce
          message: may change only while the job is suspended and has never started
          rule: "oldSelf.spec.suspend && !(has(oldSelf.status) && has(oldSelf.status.startTime)) || (has(self.spec.reduce) ? has(oldSelf.spec.reduce) && self.spec.reduce == oldSelf.spec.reduce : !has(oldSelf.spec.reduce))"
    served: true
    storage: true
    subresources:
      status: {}
