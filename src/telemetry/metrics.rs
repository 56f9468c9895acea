//! Every metric that `wattplan run` serves. docs/reference/metrics.md is made from this list.

use prometheus::core::Collector;
use prometheus::{
    CounterVec, GaugeVec, HistogramOpts, HistogramVec, IntCounterVec, IntGaugeVec, Opts, Registry, TextEncoder,
};

/// In seconds: from an extender's quick answer to a long search.
const BUCKETS: [f64; 14] = [0.0005, 0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1.0, 2.5, 5.0, 10.0];

/// A kind of metric.
trait Family: Collector + Clone + Sized + 'static {
    const TYPE: &str;

    fn build(options: Opts, labels: &[&str]) -> prometheus::Result<Self>;
}

macro_rules! families {
    ($($family:ident: $type:literal, $options:expr;)+) => {$(
        impl Family for $family {
            const TYPE: &str = $type;

            fn build(options: Opts, labels: &[&str]) -> prometheus::Result<Self> {
                Self::new($options(options), labels)
            }
        }
    )+};
}

families! {
    CounterVec: "counter", Opts::from;
    IntCounterVec: "counter", Opts::from;
    GaugeVec: "gauge", Opts::from;
    IntGaugeVec: "gauge", Opts::from;
    HistogramVec: "histogram", |options| HistogramOpts::from(options).buckets(BUCKETS.into());
}

/// Each entry is `field: Type = "name" [labels]`, under its help. A label with values has a series for each from the
/// start, so that `increase()` sees its first event.
macro_rules! metrics {
    ($($(#[doc = $help:literal])+ $field:ident: $family:ident = $name:literal
        [$($label:literal $(: $($value:literal)|+)?),*];)+) => {
        pub struct Metrics {
            registry: Registry,
            /// Written while the lead changes hands.
            term: parking_lot::RwLock<()>,
            $($(#[doc = $help])+ pub $field: $family,)+
        }

        impl Default for Metrics {
            fn default() -> Self {
                let registry = Registry::new();
                Self {
                    $($field: {
                        let options = Opts::new(concat!("wattplan_", $name), concat!($($help),+).trim());
                        let family = $family::build(options, &[$($label),*]).expect("a valid name and labels");
                        $($($(family.with_label_values(&[$value]);)+)?)*
                        registry.register(Box::new(family.clone())).expect("a name of its own");
                        family
                    },)+
                    registry,
                    term: Default::default(),
                }
            }
        }

        impl Metrics {
            /// The rows of a Markdown table: name, type, labels and meaning.
            pub fn reference() -> String {
                let mut rows = String::new();
                $(
                    let labels: &[&str] = &[$(concat!("`", $label, "`" $(, ":" $(, " `", $value, "`")+)?)),*];
                    let (labels, help) = (labels.join(", "), concat!($($help),+).trim());
                    rows += &format!("| `wattplan_{}` | {} | {labels} | {help} |\n", $name, $family::TYPE);
                )+
                rows
            }
        }
    };
}

metrics! {
    /// 1 while this replica acts, and 0 while it stands by.
    leader: IntGaugeVec = "leader" [];
    /// 1 with `--shadow`, where wattplan places nothing, and so saves nothing.
    shadow: IntGaugeVec = "shadow" [];

    /// A node's power, modelled from its curve and its predicted load. It is at its off watts only while it is empty and not Ready.
    node_watts: GaugeVec = "node_modelled_watts" ["node"];
    /// A node's predicted CPU use: over its capacity if that use is measured, and else over its allocatable CPU.
    node_load: GaugeVec = "node_load_ratio" ["node"];
    /// The load at which a node does the most work per joule, or the one that its profile states.
    node_optimal_load: GaugeVec = "node_optimal_load_ratio" ["node"];
    /// The load above which a node counts as overloaded.
    node_threshold: GaugeVec = "node_threshold_ratio" ["node"];
    /// 1 for a node that work avoids for now, because it keeps rejecting or failing pods.
    node_avoided: GaugeVec = "node_avoided" ["node"];
    /// A node's power as its meter reads it, at the `wall` or for the `cpu` alone.
    measured_watts: GaugeVec = "node_measured_watts" ["node", "scope"];
    /// Nodes, by where their load comes from: `metrics.k8s.io`, `prometheus` or `requests`.
    usage_nodes: IntGaugeVec = "usage_nodes" ["source"];
    /// Nodes, by whether their power curve is `profiled` or the `generic` estimate.
    nodes: IntGaugeVec = "nodes" ["curve"];
    /// Nodes, by where their power curve comes from: `stated`, `fitted`, `catalogue` or `unknown`.
    curves: IntGaugeVec = "curve_nodes" ["source"];
    /// The modelled energy that each team's pods add, times the PUE. `(idle)` is what the nodes draw with no work, and
    /// `(system)` what no pod's use explains. Past 500 teams, the rest are `(other)`.
    team_joules: CounterVec = "team_modelled_joules_total" ["team"];
    /// The CO2 that the same would come to in an hour, by each node's signal or else by `--carbon`.
    team_grams: GaugeVec = "team_hourly_carbon_grams" ["team"];
    /// What the same would cost in an hour, by each node's signal or else by `--price`.
    team_cost: GaugeVec = "team_hourly_cost" ["team"];
    /// An EnergySignal's value per kWh now. Its type is `carbon` or `price`.
    signal_value: GaugeVec = "signal_value" ["signal", "type"];
    /// 1 while plans can follow an EnergySignal.
    signal_ready: IntGaugeVec = "signal_ready" ["signal", "type"];
    /// The modelled energy of all nodes.
    joules: CounterVec = "modelled_joules_total" [];
    /// Each namespace's share of its nodes' modelled energy, by CPU. DaemonSets get no idle power.
    /// Past 500 namespaces, the rest are `(other)`.
    namespace_joules: CounterVec = "namespace_modelled_joules_total" ["workload_namespace"];
    /// The modelled power of all nodes, had the opted-in pods that run now been placed by the baseline: `spread`,
    /// kube-scheduler's default rule.
    baseline_watts: GaugeVec = "baseline_modelled_watts" ["baseline"];
    /// The baseline's modelled power less the cluster's. It counts placement alone, and only on nodes with a known curve.
    saving_watts: GaugeVec = "estimated_saving_watts" ["baseline"];

    /// Tasks that could start and wait, by their level in the queue: `low`, `medium`, `high` or `very-high`.
    queue: IntGaugeVec = "queue_tasks" ["level"];
    /// Tasks and pods that the last plan left waiting: `held`, `no-room`, `better-node-busy`, `earlier-stage`,
    /// `suspended` or `parallelism`.
    waiting: IntGaugeVec = "waiting_work" ["reason"];
    /// EnergyJobs, by phase.
    jobs: IntGaugeVec = "jobs" ["phase"];
    /// Jobs that need attention, by the condition that says why: `not-accepted`, `pods-refused` or `pods-stuck`.
    jobs_blocked: IntGaugeVec = "jobs_blocked" ["reason"];
    /// EnergyJobs, Jobs and pods that succeeded by their deadline, and those that were unfinished at it.
    deadlines: IntCounterVec = "deadlines_total" ["outcome": "met" | "missed"];
    /// Unfinished jobs that are unlikely to end by a deadline that is still ahead.
    deadlines_at_risk: IntGaugeVec = "deadlines_at_risk" [];
    /// Attempts at tasks that have ended. Only `failed` ones use up retries.
    attempts: IntCounterVec = "task_attempts_total" ["outcome": "succeeded" | "failed" | "disrupted" | "rejected"];

    /// Pods that wattplan has evicted.
    evictions: IntCounterVec = "evictions_total" ["reason": "overload" | "consolidation"];
    /// Moves that have ended.
    moves: IntCounterVec = "moves_total" ["outcome": "arrived" | "refused" | "strayed" | "failed"];
    /// Moves whose replacement is not yet Ready.
    moves_in_flight: IntGaugeVec = "moves_in_flight" [];
    /// Pods that stayed on a node which is overloaded or might be emptied, each once for each reason.
    move_refusals: IntCounterVec = "move_refusals_total" ["reason"];

    /// 1 for the state of a node that wattplan switches: `on`, `draining`, `stopping`, `off`, `booting` or `set-aside`.
    node_power_state: IntGaugeVec = "node_power_state" ["node", "state"];
    /// The nodes that wattplan switches, by the same states.
    power_nodes: IntGaugeVec = "power_nodes" ["state"];
    /// The steps of switching nodes, by the reason of their Events.
    power_events: IntCounterVec = "power_events_total"
        ["reason": "ShuttingDown" | "PoweredOff" | "Waking" | "PoweredOn" | "BootFailed" | "ShutdownIgnored"];
    /// Idle less off energy, of the nodes that are known to be off and have a known curve.
    power_off_joules: CounterVec = "power_off_saved_joules_total" [];
    /// Nodes whose BMC does not answer, refuses the credentials or belongs to another machine.
    bmc_faults: IntGaugeVec = "bmc_faults" [];
    /// The time that one cycle of planning takes.
    plan_seconds: HistogramVec = "plan_duration_seconds" [];
    /// Plans that placed something, by the solver whose result won. `greedy` means that no search beat it.
    plans: IntCounterVec = "plans_total" ["solver"];
    /// Plans in which wattplan caught a fault of its own. The faulty part is not acted on.
    plan_violations: IntCounterVec = "plan_violations_total" [];
    /// Placements that did not go as planned: kube-scheduler did not offer the node, the node changed during
    /// planning, it would not take a pinned pod, or a pod did not take up its room.
    deviations: IntCounterVec = "plan_deviations_total" ["reason": "not-offered" | "outdated" | "stale-pin" | "expired"];
    /// The time that the extender takes to answer.
    extender_seconds: HistogramVec = "extender_duration_seconds" ["verb": "filter" | "prioritize" | "preempt" | "bind"];
    /// The time that the admission webhook takes to answer.
    admission_seconds: HistogramVec = "admission_duration_seconds" [];
    /// Answers to `filter`: the planned node, the cheapest on offer, none until a plan has room, or every node.
    decisions: IntCounterVec = "extender_decisions_total" ["basis": "planned" | "cheapest" | "deferred" | "passed"];
    /// Requests to the API server that failed.
    api_errors: IntCounterVec = "api_errors_total" ["action": "watch" | "create-pod" | "bind" | "patch-pod" | "patch-job" | "delete-pod" | "evict"
        | "get-pod" | "list-pods" | "write-status" | "get-job" | "delete-job" | "event"];
}

impl Metrics {
    /// The label values of a metric that has no labels.
    pub const PLAIN: &[&str] = &[];

    pub(super) fn page(&self) -> String {
        TextEncoder::new().encode_to_string(&self.registry.gather()).expect("gathered families have names and series")
    }

    /// Only a leader reports on the cluster, so that a sum over replicas counts nothing twice.
    pub fn set_leader(&self, leads: bool) {
        let _turn = self.term.write();
        self.leader.with_label_values(Self::PLAIN).set(leads.into());
        self.joules.with_label_values(Self::PLAIN);
        self.plan_violations.with_label_values(Self::PLAIN);
        self.plan_seconds.with_label_values(Self::PLAIN);
        self.node_gauges()
            .into_iter()
            .chain([
                &self.team_grams,
                &self.team_cost,
                &self.signal_value,
                &self.measured_watts,
                &self.baseline_watts,
                &self.saving_watts,
            ])
            .for_each(GaugeVec::reset);
        [
            &self.nodes,
            &self.curves,
            &self.signal_ready,
            &self.usage_nodes,
            &self.moves_in_flight,
            &self.node_power_state,
            &self.power_nodes,
            &self.bmc_faults,
            &self.queue,
            &self.waiting,
            &self.jobs,
            &self.jobs_blocked,
            &self.deadlines_at_risk,
        ]
        .into_iter()
        .for_each(IntGaugeVec::reset);
    }

    /// Sets gauges, unless the lead has been lost: work on other threads can outlive it.
    pub fn while_leading(&self, set: impl FnOnce()) {
        let _turn = self.term.read();
        if self.leader.with_label_values(Self::PLAIN).get() == 1 {
            set();
        }
    }

    /// Watts, load, optimal load, threshold and whether it is avoided.
    pub fn node_gauges(&self) -> [&GaugeVec; 5] {
        [&self.node_watts, &self.node_load, &self.node_optimal_load, &self.node_threshold, &self.node_avoided]
    }
}
