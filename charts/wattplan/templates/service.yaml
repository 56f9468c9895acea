# For metrics and the admission webhook. The extender listens on the pod's loopback, out of the network's reach.
apiVersion: v1
kind: Service
metadata:
  {{- include "wattplan.metadata" . | nindent 2 }}
spec:
  selector:
    {{- include "wattplan.selector" . | nindent 4 }}
  ports:
    - name: metrics
      port: 8080
      targetPort: metrics
    - name: webhook
      port: 443
      targetPort: webhook
