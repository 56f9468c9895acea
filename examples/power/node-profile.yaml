# Servers that wattplan switches off while they are not needed. The figures and the address are illustrative.
apiVersion: wattplan.dev/v1alpha1
kind: NodeProfile
metadata:
  name: older
spec:
  nodeSelector:
    matchLabels: {node.kubernetes.io/instance-type: older}
  powerCurve:
    - {cpuPercent: 0, watts: 90}
    - {cpuPercent: 50, watts: 230}
    - {cpuPercent: 100, watts: 360}
  powerOff:
    bootTime: 5m
    watts: 10
    control:
      driver: Redfish
      address: https://{node}.bmc.example
      credentialsSecret: bmc
