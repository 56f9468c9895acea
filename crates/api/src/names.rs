//! The names that users depend on.

pub const GROUP: &str = "wattplan.dev";
/// The `schedulerName` by which a pod opts in.
pub const SCHEDULER: &str = "wattplan";
/// The volume of a task's pod that holds its split's claim.
pub const SPLIT_VOLUME: &str = "split";
/// Keeps a task's pod until its outcome is in its job's status.
pub const FINALIZER: &str = "wattplan.dev/outcome";

/// The scheduling gate of a held pod, and our entry in a held Job's list of Kueue's gates.
pub const GATE: &str = "wattplan.dev/hold";

pub mod label {
    /// On a Job or a pod: it must end within this time of its creation. On a Namespace: the default for its Jobs.
    pub const DEADLINE: &str = "wattplan.dev/deadline";
    /// On a Namespace or a pod: `"true"` has wattplan place the new pods that ask for the default scheduler.
    pub const MANAGED: &str = "wattplan.dev/managed";
    /// On a task's pod: the name of its job.
    pub const JOB: &str = "wattplan.dev/job";
    /// On a task's pod: `map` or `reduce`.
    pub const STAGE: &str = "wattplan.dev/stage";
    /// On a task's pod: its index in its stage.
    pub const INDEX: &str = "wattplan.dev/index";
    /// On a job: those of one namespace with the same value share a history.
    pub const CLASS: &str = "wattplan.dev/class";
}

pub mod annotation {
    /// On a Job or a pod: the time of day, or the moment, by which it must end.
    pub const FINISH_BY: &str = "wattplan.dev/finish-by";
    /// On a Job or a pod: one pod's time at speed 1.
    pub const ESTIMATED_DURATION: &str = "wattplan.dev/estimated-duration";
    /// On a Job: wattplan suspended it, and so may resume it.
    pub const HELD: &str = "wattplan.dev/held";
    /// On a held Job or pod: when it starts at the latest.
    pub const LATEST_START: &str = "wattplan.dev/latest-start";
    /// On a held Job or pod: when it is expected to start.
    pub const EXPECTED_START: &str = "wattplan.dev/expected-start";
    /// On a pod: its scheduler was the default one, until admission made it wattplan.
    pub const REDIRECTED: &str = "wattplan.dev/redirected";
    /// On a pod: `"false"` forbids a move, and `"true"` declares its emptyDirs disposable.
    pub const EVICTABLE: &str = "wattplan.dev/evictable";
    /// On a pod: why it runs where it does, in plain words.
    pub const REASON: &str = "wattplan.dev/reason";
    /// On a task's pod: the one node on which it may run.
    pub const PINNED_TO: &str = "wattplan.dev/pinned-to";
    /// On a task's unpinned pod: when a plan found it a node. The change has kube-scheduler try the pod again.
    pub const PLANNED_AT: &str = "wattplan.dev/planned-at";
    /// On a NodeProfile that `wattplan profiles` wrote: its curve is `fitted`, or from the `catalogue`.
    pub const CURVE_SOURCE: &str = "wattplan.dev/curve-source";
    /// On a node: `"true"` keeps it on.
    pub const KEEP_ON: &str = "wattplan.dev/keep-on";
    /// On a replica: a scale-down takes the lowest first.
    pub const DELETION_COST: &str = "controller.kubernetes.io/pod-deletion-cost";
    /// On a replica: the deletion cost that wattplan gave it. Any other is its owner's.
    pub const OUR_DELETION_COST: &str = "wattplan.dev/deletion-cost";
    /// On a Deployment in a replay: `0=4,1800=5` has that many replicas from that many seconds on.
    pub const SIMULATED_REPLICAS: &str = "wattplan.dev/simulated-replicas";
    /// On a Deployment in a replay: the share of its CPU request that a replica uses.
    pub const SIMULATED_CPU_USE: &str = "wattplan.dev/simulated-cpu-use";
    /// On an EnergySignal in a replay: what each point turned out to be, with commas between them.
    pub const SIMULATED_ACTUAL: &str = "wattplan.dev/simulated-actual";
    /// On a job in a replay: its tasks really take this many times their estimate.
    pub const SIMULATED_DURATION_FACTOR: &str = "wattplan.dev/simulated-duration-factor";
}

/// The names by which wattplan works beside Kueue.
pub mod kueue {
    /// The label of a Job whose `suspend` is Kueue's to set.
    pub const QUEUE: &str = "kueue.x-k8s.io/queue-name";
    /// The annotation that lists who keeps Kueue from admitting a Job, with commas between them.
    pub const GATED_BY: &str = "kueue.x-k8s.io/admission-gated-by";
}

/// The types of conditions.
pub mod condition {
    /// On a job, and only ever false: wattplan does not run it.
    pub const ACCEPTED: &str = "Accepted";
    pub const COMPLETE: &str = "Complete";
    pub const FAILED: &str = "Failed";
    /// The API server would not create a task's pod.
    pub const PODS_REFUSED: &str = "PodsRefused";
    /// Something keeps a task from running: its image, a volume, its binding, or that it fits no node.
    pub const PODS_STUCK: &str = "PodsStuck";
    /// A template has a field that the API server drops.
    pub const UNKNOWN_FIELDS: &str = "UnknownFields";
    pub const DEADLINE_AT_RISK: &str = "DeadlineAtRisk";
    pub const DEADLINE_MISSED: &str = "DeadlineMissed";
    /// On a profile or a signal: it is in use on some node.
    pub const READY: &str = "Ready";
    /// On a signal: its source last answered.
    pub const FETCHED: &str = "Fetched";
    /// On a profile: another takes some of the nodes that it selects.
    pub const OVERRIDDEN: &str = "Overridden";
    /// On a profile: some of its nodes have a fresh sample of their CPU use.
    pub const USAGE_MEASURED: &str = "UsageMeasured";
    /// On a profile: some of its nodes have a meter.
    pub const POWER_MEASURED: &str = "PowerMeasured";
    /// On a profile with power control: every one of its nodes' BMCs answers, and has proved to be that node's.
    pub const POWER_CONTROLLED: &str = "PowerControlled";
    /// On a profile: measured power is far from the stated curve.
    pub const CURVE_DRIFTED: &str = "CurveDrifted";
}

/// The environment of a task's containers.
pub mod env {
    pub const STAGE: &str = "WATTPLAN_STAGE";
    pub const INDEX: &str = "WATTPLAN_INDEX";
    pub const SPLIT: &str = "WATTPLAN_SPLIT";
    pub const ATTEMPT: &str = "WATTPLAN_ATTEMPT";
    pub const MAP_TASKS: &str = "WATTPLAN_MAP_TASKS";
    pub const REDUCE_TASKS: &str = "WATTPLAN_REDUCE_TASKS";
}
