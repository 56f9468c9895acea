# For `promtool test rules`. Each case asks for all that fires, just before its alert should and once it should.
# A sample is taken each minute: `1x5` is six ones, and `0+2x5` counts from 0 to 10.
rule_files: [../charts/wattplan/files/alerts.yaml]
evaluation_interval: 1m
tests:
  - name: a healthy pair, through a rolling upgrade
    interval: 1m
    input_series:
      - {series: 'wattplan_leader{pod="a"}', values: 1x10 0 stale}
      - {series: 'wattplan_leader{pod="b"}', values: 0x10 1x2 0 stale}
      - {series: 'wattplan_leader{pod="c"}', values: _x10 0x2 1x60}
      - {series: 'wattplan_plan_violations_total{pod="c"}', values: 0x70}
      - {series: 'wattplan_api_errors_total{pod="c", action="bind"}', values: 0x20 3x50}
      - {series: 'wattplan_deadlines_total{pod="c", outcome="met"}', values: 0+1x70}
      - {series: 'wattplan_deadlines_at_risk{pod="c"}', values: 0x20 1x5 0x44}
      - {series: 'wattplan_extender_decisions_total{pod="c", basis="planned"}', values: 0+100x70}
      - {series: 'wattplan_plan_deviations_total{pod="c", reason="stale-pin"}', values: 0+10x70}
      - {series: 'wattplan_plan_deviations_total{pod="c", reason="not-offered"}', values: 0+90x70}
    promql_expr_test:
      - {expr: 'max_over_time(ALERTS{alertstate="firing"}[70m])', eval_time: 70m}

  - name: every replica goes
    interval: 1m
    input_series:
      - {series: 'wattplan_leader{pod="a"}', values: 1x4 stale}
    promql_expr_test:
      - {expr: &firing 'sum without (alertstate, severity) (ALERTS{alertstate="firing"})', eval_time: 9m}
      - {expr: *firing, eval_time: 10m, exp_samples: [{labels: '{alertname="WattplanAbsent"}', value: 1}]}

  - name: one of two clusters has only standbys
    interval: 1m
    input_series:
      - {series: 'wattplan_leader{cluster="east", pod="a"}', values: 1x10}
      - {series: 'wattplan_leader{cluster="west", pod="a"}', values: 1x4 0x5}
      - {series: 'wattplan_leader{cluster="west", pod="b"}', values: 0x10}
    promql_expr_test:
      - {expr: *firing, eval_time: 9m}
      - {expr: *firing, eval_time: 10m, exp_samples: [{labels: '{alertname="WattplanNoLeader", cluster="west"}', value: 1}]}

  - name: a second operator starts
    interval: 1m
    input_series:
      - &leader {series: 'wattplan_leader{pod="a"}', values: 1x120}
      - {series: 'wattplan_leader{pod="b"}', values: _x5 1x5}
    promql_expr_test:
      - {expr: *firing, eval_time: 9m}
      - {expr: *firing, eval_time: 10m, exp_samples: [{labels: '{alertname="WattplanSeveralLeaders"}', value: 1}]}

  - name: the lead changes hands four times
    interval: 1m
    input_series:
      - {series: 'wattplan_leader{pod="a"}', values: 1x2 0x2 1x2 0x2 1x2}
      - {series: 'wattplan_leader{pod="b"}', values: 0x2 1x2 0x2 1x2 0x2}
    promql_expr_test:
      - {expr: *firing, eval_time: 11m}
      - {expr: *firing, eval_time: 12m, exp_samples: [{labels: '{alertname="WattplanLeaderFlapping"}', value: 1}]}

  - name: one violation
    interval: 1m
    input_series:
      - *leader
      - {series: 'wattplan_plan_violations_total{pod="a"}', values: 0x4 1x30}
    promql_expr_test:
      - {expr: *firing, eval_time: 4m}
      - {expr: *firing, eval_time: 5m, exp_samples: [{labels: '{alertname="WattplanPlanViolation"}', value: 1}]}
      - {expr: *firing, eval_time: 25m}

  - name: statuses cannot be written
    interval: 1m
    input_series:
      - *leader
      - {series: 'wattplan_api_errors_total{pod="a", action="write-status"}', values: 0+1x20}
    promql_expr_test:
      - {expr: *firing, eval_time: 15m}
      - expr: *firing
        eval_time: 16m
        exp_samples: [{labels: '{alertname="WattplanRequestsFailing", action="write-status"}', value: 1}]

  - name: a tenant stays at its quota
    interval: 1m
    input_series:
      - *leader
      - {series: 'wattplan_api_errors_total{pod="a", action="create-pod"}', values: 0+1x40}
      - {series: 'wattplan_jobs_blocked{pod="a", reason="pods-refused"}', values: 0 1x40}
      - {series: 'wattplan_jobs_blocked{pod="a", reason="not-accepted"}', values: 0x40}
    promql_expr_test:
      - {expr: *firing, eval_time: 30m}
      - expr: *firing
        eval_time: 31m
        exp_samples: [{labels: '{alertname="WattplanJobsBlocked", reason="pods-refused"}', value: 1}]

  - name: a node is avoided, but for a moment in which it is tried again
    interval: 1m
    input_series:
      - *leader
      - {series: 'wattplan_node_avoided{node="bad"}', values: 1x10 0x2 1x30}
      - {series: 'wattplan_node_avoided{node="unlucky"}', values: 1 0x42}
    promql_expr_test:
      - {expr: *firing, eval_time: 29m}
      - expr: *firing
        eval_time: 31m
        exp_samples: [{labels: '{alertname="WattplanNodeAvoided", node="bad"}', value: 1}]

  - name: one bind in 20 is slow, and one filter in 200
    interval: 1m
    input_series:
      - *leader
      - {series: 'wattplan_extender_duration_seconds_bucket{verb="bind", le="1"}', values: 0+190x20}
      - {series: 'wattplan_extender_duration_seconds_bucket{verb="bind", le="2.5"}', values: 0+200x20}
      - {series: 'wattplan_extender_duration_seconds_bucket{verb="bind", le="+Inf"}', values: 0+200x20}
      - {series: 'wattplan_extender_duration_seconds_bucket{verb="filter", le="1"}', values: 0+199x20}
      - {series: 'wattplan_extender_duration_seconds_bucket{verb="filter", le="2.5"}', values: 0+200x20}
      - {series: 'wattplan_extender_duration_seconds_bucket{verb="filter", le="+Inf"}', values: 0+200x20}
    promql_expr_test:
      - {expr: *firing, eval_time: 15m}
      - {expr: *firing, eval_time: 16m, exp_samples: [{labels: '{alertname="WattplanExtenderSlow", verb="bind"}', value: 1}]}

  - name: three pins in ten go stale
    interval: 1m
    input_series:
      - *leader
      - {series: 'wattplan_extender_decisions_total{pod="a", basis="planned"}', values: 0+100x40}
      - {series: 'wattplan_plan_deviations_total{pod="a", reason="stale-pin"}', values: 0+30x40}
    promql_expr_test:
      - {expr: *firing, eval_time: 30m}
      - {expr: *firing, eval_time: 31m, exp_samples: [{labels: '{alertname="WattplanPlansNotFollowed"}', value: 1}]}

  - name: a job stays at risk through a handover
    interval: 1m
    input_series:
      - *leader
      - {series: 'wattplan_deadlines_at_risk{pod="a"}', values: 1x4 stale}
      - {series: 'wattplan_deadlines_at_risk{pod="b"}', values: _x5 1x5}
    promql_expr_test:
      - {expr: *firing, eval_time: 9m}
      - {expr: *firing, eval_time: 10m, exp_samples: [{labels: '{alertname="WattplanDeadlineAtRisk"}', value: 1}]}

  - name: a restart resets the count of missed deadlines, and then one is missed
    interval: 1m
    input_series:
      - *leader
      - {series: 'wattplan_deadlines_total{pod="a", outcome="missed"}', values: 3x4 0x4 1x20}
    promql_expr_test:
      - {expr: *firing, eval_time: 9m}
      - {expr: *firing, eval_time: 10m, exp_samples: [{labels: '{alertname="WattplanDeadlineMissed"}', value: 1}]}
      - {expr: *firing, eval_time: 30m}

  - name: two nodes take turns over their thresholds, and then one stays there
    interval: 1m
    input_series:
      - *leader
      - {series: 'wattplan_node_load_ratio{node="n1"}', values: 0.8x19 0.5x19 0.8x19 0.5x59}
      - {series: 'wattplan_node_load_ratio{node="n2"}', values: 0.8x19 0.95x19 0.8x19 0.95x59}
      - {series: 'wattplan_node_threshold_ratio{node="n1"}', values: 0.7x120}
      - {series: 'wattplan_node_threshold_ratio{node="n2"}', values: 0.9x120}
    promql_expr_test:
      - {expr: 'max_over_time(ALERTS{alertstate="firing"}[88m])', eval_time: 88m}
      - {expr: *firing, eval_time: 91m, exp_samples: [{labels: '{alertname="WattplanNodesOverloaded"}', value: 1}]}

  - name: moves arrive, and then one fails
    interval: 1m
    input_series:
      - *leader
      - {series: 'wattplan_moves_total{pod="a", outcome="arrived"}', values: 0+1x10}
      - {series: 'wattplan_moves_total{pod="a", outcome="failed"}', values: 0x9 1}
    promql_expr_test:
      - {expr: *firing, eval_time: 9m}
      - {expr: *firing, eval_time: 10m, exp_samples: [{labels: '{alertname="WattplanMoveFailed"}', value: 1}]}

  - name: one cluster loses its usage, and another never had any
    interval: 1m
    input_series:
      - *leader
      - {series: 'wattplan_usage_nodes{cluster="east", source="metrics.k8s.io"}', values: 9x4 0x20}
      - {series: 'wattplan_usage_nodes{cluster="east", source="requests"}', values: 0x4 9x20}
      - {series: 'wattplan_usage_nodes{cluster="west", source="metrics.k8s.io"}', values: 0x25}
      - {series: 'wattplan_usage_nodes{cluster="west", source="requests"}', values: 9x25}
    promql_expr_test:
      - {expr: *firing, eval_time: 19m}
      - {expr: *firing, eval_time: 20m, exp_samples: [{labels: '{alertname="WattplanUsageLost", cluster="east"}', value: 1}]}

  - name: a node does not boot, one ignores a shutdown, and a BMC stays silent
    interval: 1m
    input_series:
      - *leader
      - {series: 'wattplan_power_nodes{state="off"}', values: 5x20}
      - {series: 'wattplan_power_nodes{state="set-aside"}', values: 0x4 1 0x15}
      - {series: 'wattplan_bmc_faults', values: 1x16 0x4}
      - {series: 'wattplan_power_events_total{reason="ShutdownIgnored"}', values: 0x18 1x2}
    promql_expr_test:
      - {expr: *firing, eval_time: 4m}
      - {expr: *firing, eval_time: 5m, exp_samples: [{labels: '{alertname="WattplanNodeDidNotBoot"}', value: 1}]}
      - {expr: *firing, eval_time: 15m, exp_samples: [{labels: '{alertname="WattplanBmcFailing"}', value: 1}]}
      - {expr: *firing, eval_time: 20m, exp_samples: [{labels: '{alertname="WattplanShutdownIgnored"}', value: 1}]}

  - name: one signal goes stale
    interval: 1m
    input_series:
      - {series: 'wattplan_leader', values: 1x40}
      - {series: 'wattplan_signal_ready{signal="grid"}', values: 1x4 0x35}
      - {series: 'wattplan_signal_ready{signal="tariff"}', values: 1x40}
    promql_expr_test:
      - {expr: *firing, eval_time: 34m}
      - {expr: *firing, eval_time: 35m, exp_samples: [{labels: '{alertname="WattplanSignalNotReady", signal="grid"}', value: 1}]}
