# A Prometheus rule file. Results are by `cluster`, a label that only a Prometheus of several clusters needs to have.
groups:
  - name: wattplan
    rules:
      - alert: WattplanAbsent
        expr: absent(wattplan_leader)
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: No replica of wattplan is being scraped.
          description: If wattplan is down, no task starts, opted-in pods stay Pending, and deleted task pods stay Terminating.
          runbook: >-
            Run `kubectl get pods -A -l app.kubernetes.io/name=wattplan`. If the pods are Ready, only scraping is broken:
            check that Prometheus selects the ServiceMonitor, and that networkPolicy.metricsFrom admits it.

      - alert: WattplanNoLeader
        expr: sum by (cluster) (wattplan_leader) == 0
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: wattplan is running, but no replica acts.
          description: No task starts, and no outcome is recorded. Running pods are not affected.
          runbook: >-
            Run `kubectl get lease wattplan` in wattplan's namespace. If nobody renews it, read the logs of the
            kube-scheduler containers. If somebody does, read that pod's wattplan log: `cannot watch` names a missing
            CRD or right.

      - alert: WattplanSeveralLeaders
        expr: sum by (cluster) (wattplan_leader) > 1
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: More than one replica of wattplan seems to act.
          description: "{{ $value }} report that they act. Two operators promise the same room twice, and have two budgets of moves."
          runbook: >-
            Query wattplan_leader. Stop any `wattplan run` that lacks --follow-lease. If one pod is listed twice, remove
            the second scrape job. If the pods are of different clusters, give each cluster's series a `cluster` label.

      - alert: WattplanLeaderFlapping
        # A handover is two changes at most, and an upgrade two handovers.
        expr: sum by (cluster) (changes(wattplan_leader[30m])) > 6
        labels: {severity: warning}
        annotations:
          summary: wattplan's lead keeps changing hands.
          description: Each new leader reads the whole cluster before it starts a task.
          runbook: >-
            Look for restarts and OOMKilled in `kubectl describe` of wattplan's pods, and for `standing by` in their
            logs, which gives the cause. A slow API server, or too little CPU, makes the Lease lapse.

      - alert: WattplanPlanViolation
        expr: sum by (cluster) (increase(wattplan_plan_violations_total[15m])) > 0
        labels: {severity: warning}
        annotations:
          summary: wattplan caught a fault in a plan of its own.
          description: The faulty part was not acted on, so some work may wait longer than it should.
          runbook: >-
            This is a bug. Report the log line with `a fault in wattplan`, and save the cluster as docs/plan.md shows.
            If the fault is in a search, solver=greedy avoids it.

      - alert: WattplanRequestsFailing
        # A tenant at its quota makes create-pod fail, which is for the next alert to tell.
        expr: sum by (cluster, action) (rate(wattplan_api_errors_total{action!="create-pod"}[5m])) > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: wattplan's requests to the API server keep failing.
          description: Requests of the kind {{ $labels.action }} have been failing for 15 minutes.
          runbook: >-
            Look for `cannot` in the leader's log, which has the API server's answer; for bind, in the pod's Events. The
            usual causes are a webhook that is down, and a namespace that was taken out of the value `namespaces`.

      - alert: WattplanNodeAvoided
        # A node that stays bad is tried again now and then.
        expr: max by (cluster, node) (max_over_time(wattplan_node_avoided[10m])) > 0
        for: 30m
        labels: {severity: warning}
        annotations:
          summary: A node keeps rejecting or failing pods.
          description: wattplan has been keeping work off {{ $labels.node }} for half an hour.
          runbook: >-
            Read the node's Events and its kubelet's log, and the logs of the tasks that failed there. Cordon the node
            until it is mended.

      - alert: WattplanJobsBlocked
        expr: max by (cluster, reason) (wattplan_jobs_blocked) > 0
        for: 30m
        labels: {severity: warning}
        annotations:
          summary: Some EnergyJob cannot start its tasks.
          description: "Jobs that are {{ $labels.reason }}: {{ $value }}."
          runbook: >-
            Find them with `kubectl get ejob -A -o wide`. A job's Accepted, PodsRefused or PodsStuck condition gives the
            cause, such as a quota, an admission rule, an image or a mistake in its template.

      - alert: WattplanExtenderSlow
        expr: histogram_quantile(0.99, sum by (cluster, verb, le) (rate(wattplan_extender_duration_seconds_bucket[5m]))) > 1
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: wattplan's extender is close to kube-scheduler's timeout.
          description: >-
            Over 1% of its answers to {{ $labels.verb }} take more than a second. At the timeout, kube-scheduler goes on
            without regard to energy.
          runbook: >-
            A slow bind is a slow API server. For any other verb, raise wattplan's CPU request and remove any CPU limit.

      - alert: WattplanPlansNotFollowed
        expr: >-
          sum by (cluster) (rate(wattplan_plan_deviations_total{reason=~"stale-pin|expired"}[10m]))
          / sum by (cluster) (rate(wattplan_extender_decisions_total[10m])) > 0.2
        for: 30m
        labels: {severity: warning}
        annotations:
          summary: kube-scheduler or the kubelets keep turning away the pods that wattplan plans.
          description: Those pods start late, and not where they are cheapest.
          runbook: >-
            Read the pods' FailedScheduling Events. Either another scheduler takes the room first, or the pods need
            something that wattplan does not model; docs/limits.md lists those.

      - alert: WattplanDeadlineAtRisk
        expr: max by (cluster) (wattplan_deadlines_at_risk) > 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: An EnergyJob is unlikely to end by its deadline.
          description: "Jobs at risk: {{ $value }}."
          runbook: >-
            Find them with `kubectl get ejob -A -o wide`, and ask `wattplan explain ejob/NAME -n NAMESPACE`. Add nodes,
            raise the job's parallelism, suspend other jobs, or move the deadline.

      - alert: WattplanDeadlineMissed
        expr: sum by (cluster) (increase(wattplan_deadlines_total{outcome="missed"}[15m])) > 0
        labels: {severity: warning}
        annotations:
          summary: An EnergyJob had not ended by its deadline.
          description: It runs on.
          runbook: >-
            Find it with `kubectl get events -A --field-selector reason=DeadlineMissed`. If it was held, compare its
            tasks' run times with its estimatedDuration.

      - alert: WattplanNodesOverloaded
        # A node counts only if it was over its threshold in each of the last 30 minutes. One alert covers them all.
        expr: >-
          count by (cluster) (count_over_time((max by (cluster, node) (wattplan_node_load_ratio)
          > max by (cluster, node) (wattplan_node_threshold_ratio))[30m:1m]) >= 30)
        labels: {severity: warning}
        annotations:
          summary: Nodes stay over their overload threshold.
          description: "Nodes over it for half an hour: {{ $value }}. That is expected while the cluster is full."
          runbook: >-
            `wattplan plan` says why their pods stay. Add nodes, opt more pods in, or correct the requests of pods that
            use more than they ask for.

      - alert: WattplanMoveFailed
        expr: sum by (cluster) (increase(wattplan_moves_total{outcome="failed"}[30m])) > 0
        labels: {severity: warning}
        annotations:
          summary: wattplan evicted a pod, and no replacement became Ready.
          description: The workload is a replica short. wattplan leaves its other pods alone for a while.
          runbook: >-
            `kubectl get events -A --field-selector reason=MoveFailed` names the pod. Repair its workload, or annotate
            its pods with wattplan.dev/evictable: "false". rebalance=off stops all moves.

      - alert: WattplanUsageLost
        # A cluster that never had a source of usage has lost nothing.
        expr: >-
          max by (cluster) (wattplan_usage_nodes{source!="requests"}) == 0
          and max by (cluster) (max_over_time(wattplan_usage_nodes{source!="requests"}[1d])) > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: wattplan no longer has any node's CPU use.
          description: It takes requests for load, and moves no pod off an overloaded node.
          runbook: >-
            The leader's log and each NodeProfile's UsageMeasured condition give the cause. Check metrics-server, or the
            Prometheus at prometheus.url.

      - alert: WattplanNodeDidNotBoot
        expr: max by (cluster) (wattplan_power_nodes{state="set-aside"}) > 0
        labels: {severity: warning}
        annotations:
          summary: A node that wattplan woke has not become Ready.
          description: "Nodes set aside: {{ $value }}. Others are woken in their place, while there are any."
          runbook: >-
            `wattplan power status` names the node. Look at its console. It is taken back as soon as it is Ready.

      - alert: WattplanBmcFailing
        expr: max by (cluster) (wattplan_bmc_faults) > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: wattplan cannot use some nodes' BMCs.
          description: "Nodes affected: {{ $value }}. Those that are on stay on, and those that are off cannot be woken."
          runbook: >-
            Each NodeProfile's PowerControlled condition gives the cause. A refused password is tried again only once
            its Secret has changed.

      - alert: WattplanShutdownIgnored
        expr: sum by (cluster) (increase(wattplan_power_events_total{reason="ShutdownIgnored"}[1h])) > 0
        labels: {severity: warning}
        annotations:
          summary: A node ran on after wattplan asked it to shut down.
          description: It is back in use, and stays on for a day. wattplan never forces a node off.
          runbook: >-
            `wattplan power status` names the node. Have its system shut down on the power button, as logind does with
            HandlePowerKey=poweroff.

      - alert: WattplanSignalNotReady
        expr: max by (cluster, signal) (wattplan_signal_ready) == 0
        for: 30m
        labels: {severity: warning}
        annotations:
          summary: An EnergySignal is not being followed.
          description: The nodes of {{ $labels.signal }} are planned by energy alone. No deadline is at risk from that.
          runbook: Run `kubectl describe energysignal {{ $labels.signal }}`. Its conditions Ready and Fetched name the cause.
