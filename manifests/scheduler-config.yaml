# The kube-scheduler that goes with `wattplan run`. It serves only pods with `schedulerName: wattplan`.
apiVersion: kubescheduler.config.k8s.io/v1
kind: KubeSchedulerConfiguration
profiles:
  - schedulerName: wattplan
# Every pod is tried on every node, since a sample often holds no efficient one. On a large cluster a lower share
# binds pods sooner, and saves less.
percentageOfNodesToScore: 100
leaderElection:
  leaderElect: true
  # Under its default name it would compete for the Lease of the cluster's own scheduler.
  resourceName: wattplan
  resourceNamespace: wattplan
clientConnection:
  # The default of 50 requests a second would be the limit on how fast a batch starts.
  qps: 500
  burst: 1000
extenders:
  - urlPrefix: http://127.0.0.1:8888
    filterVerb: filter
    prioritizeVerb: prioritize
    preemptVerb: preempt
    bindVerb: bind
    # Enough to outweigh kube-scheduler's own scores, which favour the emptiest node.
    weight: 100
    # Send node names, not whole Node objects.
    nodeCacheCapable: true
    # If wattplan is down or hangs, pods are still placed, by kube-scheduler's own rule, after this long.
    ignorable: true
    httpTimeout: 2s
