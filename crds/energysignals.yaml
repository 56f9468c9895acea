---
# Generated from crates/api by `make generate`.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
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
            description: >-
              What a kWh emits or costs on the selected nodes. It has one of points, weekly,
              prometheus and provider.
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
              points:
                description: >-
                  Values by time. Each lasts until the next, and the last as long as the one
                  before it. A lone point lasts for ever.
                items:
                  properties:
                    time:
                      description: When it begins.
                      format: date-time
                      type: string
                    value:
                      description: Only a price may be negative.
                      format: double
                      maximum: 1000000000.0
                      minimum: -1000000000.0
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
                description: >-
                  A series in the operator's Prometheus. Its forecast is its daily shape over the
                  last week.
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
                    description: "A Secret in wattplan's namespace: with token for ElectricityMaps, and with username and password for WattTime."
                    maxLength: 253
                    minLength: 1
                    nullable: true
                    pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*$
                    type: string
                  name:
                    description: EnergyCharts gives day-ahead prices in EUR, and the others carbon.
                    enum:
                    - ElectricityMaps
                    - WattTime
                    - GreatBritain
                    - EnergyCharts
                    type: string
                  url:
                    description: >-
                      Where the feed is, if behind a mirror of your own. It must be HTTPS, except on
                      loopback.
                    maxLength: 4096
                    minLength: 1
                    nullable: true
                    type: string
                  zone:
                    description: Its name for the grid, such as DE, CAISO_NORTH or DE-LU. GreatBritain has none.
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
                  rule: has(self.credentialsSecret) || self.name in ['GreatBritain', 'EnergyCharts']
              type:
                description: Carbon is in grams of CO2 a kWh, and Price in money a kWh.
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
                          description: Such as "22:00". One that is not after from is on the next day.
                          pattern: ^(([01][0-9]|2[0-3]):[0-5][0-9]|24:00)$
                          type: string
                        value:
                          description: Its value.
                          format: double
                          maximum: 1000000000.0
                          minimum: -1000000000.0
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
                    maximum: 1000000000.0
                    minimum: -1000000000.0
                    type: number
                required:
                - value
                type: object
            required:
            - type
            type: object
            x-kubernetes-validations:
            - message: must have one of points, weekly, prometheus and provider
              rule: "[has(self.points), has(self.weekly), has(self.prometheus), has(self.provider)].exists_one(it, it)"
            - fieldPath: .currency
              message: must be set for a Price, and only for one
              rule: has(self.currency) == (self.type == 'Price')
            - message: only a Price may be negative
              rule: >-
                self.type == 'Price' || (!has(self.points) || self.points.all(p, p.value >=
                0.0)) && (!has(self.weekly) || self.weekly.value >= 0.0 &&
                (!has(self.weekly.periods) || self.weekly.periods.all(p, p.value >= 0.0)))
            - fieldPath: .type
              message: must be Price, in EUR, for EnergyCharts, and Carbon for the other providers
              rule: "!has(self.provider) || (self.provider.name == 'EnergyCharts' ? has(self.currency) && self.currency == 'EUR' : self.type == 'Carbon')"
          status:
            description: How the signal applies. Only wattplan writes this.
            nullable: true
            properties:
              conditions:
                default: []
                description: Ready says whether plans use it, and Fetched whether its source last answered.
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
              fetchTime:
                description: When its source last answered.
                format: date-time
                nullable: true
                type: string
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
                      maximum: 1000000000.0
                      minimum: -1000000000.0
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
