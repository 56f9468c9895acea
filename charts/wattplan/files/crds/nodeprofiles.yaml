---
# Generated from crates/api by `make generate`.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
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
        description: The power curve, speed and overload threshold of one kind of node.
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
              optimalCpuPercent:
                description: >-
                  The load to stay at or under where the cluster allows. If absent, the curve
                  alone decides.
                format: double
                maximum: 100.0
                minimum: 1.0
                nullable: true
                type: number
              overload:
                default:
                  cpuPercent: 90.0
                  for: 3m
                  history:
                    days: 14
                    percentile: 95.0
                description: When a node counts as overloaded.
                properties:
                  cpuPercent:
                    default: 90.0
                    description: The highest threshold. History can only lower it.
                    format: double
                    maximum: 100.0
                    minimum: 1.0
                    type: number
                  for:
                    default: 3m
                    description: How long a node must stay over its threshold before a pod is moved.
                    maxLength: 48
                    type: string
                    x-kubernetes-validations:
                    - message: must be a duration such as 90s, 1h30m or 1d
                      rule: >-
                        self != '' &&
                        self.matches('^([0-9]{1,4}d)?([0-9]{1,6}h)?([0-9]{1,7}m)?([0-9]{1,9}s)?([0-9]{1,9}ms)?$|^[0-9]{1,6}[.][0-9]{1,9}[hms]$')
                  history:
                    default:
                      days: 14
                      percentile: 95.0
                    description: How thresholds are learned, by hour of the day.
                    properties:
                      days:
                        default: 14
                        description: How many days of load to learn from.
                        format: uint32
                        maximum: 90.0
                        minimum: 1.0
                        type: integer
                      percentile:
                        default: 95.0
                        description: The percentile of that load to allow for.
                        format: double
                        maximum: 100.0
                        minimum: 1.0
                        type: number
                    type: object
                  minCpuPercent:
                    description: "The lowest that history may take the threshold: 60 if absent, or cpuPercent if that is less."
                    format: double
                    maximum: 100.0
                    minimum: 1.0
                    nullable: true
                    type: number
                type: object
                x-kubernetes-validations:
                - fieldPath: .minCpuPercent
                  message: must not be above cpuPercent
                  rule: "!has(self.minCpuPercent) || self.minCpuPercent <= self.cpuPercent"
              powerCurve:
                description: |-
                  Whole-node watts by CPU load, from 0 to 100 percent, linear between points. Without it, the curve is
                  fitted to measured power, or else comes from the catalogue. It includes idle GPUs, and not busy ones.
                items:
                  properties:
                    cpuPercent:
                      description: CPU use, as a percentage of the node's allocatable CPU.
                      format: double
                      maximum: 100.0
                      minimum: 0.0
                      type: number
                    watts:
                      description: What the whole node draws at that load.
                      format: double
                      maximum: 1000000.0
                      minimum: 0.0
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
                  rule: >-
                    size(self) < 2 || self[0].cpuPercent == 0.0 && self[size(self) - 1].cpuPercent
                    == 100.0
                - message: cpuPercent must rise from each point to the next
                  rule: >-
                    size(self) < 2 || self.map(p, p.cpuPercent).isSorted() && self.all(p,
                    self.exists_one(q, q.cpuPercent == p.cpuPercent))
                - message: watts must be above zero at cpuPercent 100
                  rule: size(self) < 2 || self[size(self) - 1].watts > 0.0
              powerOff:
                description: "Set this where empty nodes go off: by wattplan, if it has control, or else by something such as an autoscaler."
                nullable: true
                properties:
                  afterIdle:
                    default: 10m
                    description: How long a node stays on once it is empty.
                    maxLength: 48
                    type: string
                    x-kubernetes-validations:
                    - message: must be a duration such as 90s, 1h30m or 1d
                      rule: >-
                        self != '' &&
                        self.matches('^([0-9]{1,4}d)?([0-9]{1,6}h)?([0-9]{1,7}m)?([0-9]{1,9}s)?([0-9]{1,9}ms)?$|^[0-9]{1,6}[.][0-9]{1,9}[hms]$')
                  bootTime:
                    default: 2m
                    description: >-
                      How long it takes to come back. With control, this is a first guess, and each
                      node's real time is learned.
                    maxLength: 48
                    type: string
                    x-kubernetes-validations:
                    - message: must be a duration such as 90s, 1h30m or 1d
                      rule: >-
                        self != '' &&
                        self.matches('^([0-9]{1,4}d)?([0-9]{1,6}h)?([0-9]{1,7}m)?([0-9]{1,9}s)?([0-9]{1,9}ms)?$|^[0-9]{1,6}[.][0-9]{1,9}[hms]$')
                  control:
                    description: Has wattplan switch the nodes itself, through their BMCs.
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
                        description: The addresses that do not follow that pattern, by node.
                        maxProperties: 5000
                        type: object
                      cipherSuite:
                        description: The IPMI cipher suite. If absent, ipmitool asks the BMC for its best.
                        format: uint32
                        maximum: 17.0
                        minimum: 1.0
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
                        maximum: 96.0
                        minimum: 0.0
                        type: integer
                      minNodesOn:
                        default: 0
                        description: How many of this profile's nodes always stay on.
                        format: uint32
                        maximum: 4294967295.0
                        minimum: 0.0
                        type: integer
                      spareNodes:
                        default: 1
                        description: |-
                          Room that is kept on for bursts and a failed node, in nodes of the median size. The largest value among
                          profiles counts for the cluster.
                        format: uint32
                        maximum: 4294967295.0
                        minimum: 0.0
                        type: integer
                    required:
                    - driver
                    type: object
                    x-kubernetes-validations:
                    - message: must have address or addresses
                      rule: >-
                        has(self.address) && self.address != '' || has(self.addresses) &&
                        size(self.addresses) > 0
                    - fieldPath: .credentialsSecret
                      message: must be set for Redfish and IPMI
                      rule: self.driver == 'Metal3' || has(self.credentialsSecret)
                  watts:
                    default: 0.0
                    description: What it draws while off.
                    format: double
                    maximum: 1000000.0
                    minimum: 0.0
                    type: number
                type: object
              speed:
                default: 1.0
                description: Work per core-second. A task takes its estimatedDuration divided by this.
                format: double
                maximum: 1000.0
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
              rule: "!has(self.powerOff) || !has(self.powerCurve) || size(self.powerCurve) == 0 || self.powerOff.watts <= self.powerCurve[0].watts"
          status:
            description: How the profile applies. Only wattplan writes this.
            nullable: true
            properties:
              conditions:
                description: |-
                  Whether the profile is in use, whether another takes nodes from it, whether its nodes' usage and power are
                  measured, and whether they have drifted from the stated curve.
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
                    description: The root mean square distance of the samples from the curve.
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
                    description: >-
                      Watts by CPU load. It never falls, and outside the sampled loads it is a
                      straight guess.
                    items:
                      properties:
                        cpuPercent:
                          description: CPU use, as a percentage of the node's allocatable CPU.
                          format: double
                          maximum: 100.0
                          minimum: 0.0
                          type: number
                        watts:
                          description: What the whole node draws at that load.
                          format: double
                          maximum: 1000000.0
                          minimum: 0.0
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
                    description: "What the meters cover: wall, or cpu for processors and memory alone."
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
                minimum: 0.0
                nullable: true
                type: integer
              observedGeneration:
                description: The generation of the spec that this status describes.
                format: int64
                nullable: true
                type: integer
              optimalCpuPercent:
                description: The stated optimal point, or else the load that does the most work per joule.
                format: double
                nullable: true
                type: number
              thresholdPercents:
                description: The lowest overload threshold among its nodes, for each hour of the day in UTC.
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
