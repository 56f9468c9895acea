//! The simulator against the real thing: one scenario, live under wattplan and under a stock kube-scheduler.

use std::process::Command;
use std::thread;
use std::time::Duration;

use k8s_openapi::jiff::{SignedDuration, Timestamp};
use serde_json::{Value, json};
use wattplan_e2e::{Cluster, Node, Run, eventually_within, run, wattplan_binary};

const TOLERANCE: f64 = 0.05;
const CORES: f64 = 8.0;
const GIBIBYTES_PER_CORE: u32 = 4;

/// Idle watts are low, so that the energy says more about the schedule than about the length of the test.
struct Model {
    name: &'static str,
    nodes: u32,
    speed: f64,
    /// When idle, at half load and at full load.
    watts: [f64; 3],
}

const MODELS: [Model; 2] = [
    Model { name: "new", nodes: 2, speed: 1.25, watts: [20.0, 90.0, 200.0] },
    Model { name: "old", nodes: 2, speed: 0.8, watts: [30.0, 230.0, 400.0] },
];

/// Times are in seconds, and a task takes one core.
struct Job {
    name: &'static str,
    arrives: u32,
    deadline: Option<u32>,
    tasks: u32,
    estimate: u32,
    factor: f64,
}

/// The first two together overflow the efficient nodes, so that wattplan has work to hold.
const JOBS: [Job; 4] = [
    Job { name: "urgent", arrives: 0, deadline: None, tasks: 12, estimate: 30, factor: 1.1 },
    Job { name: "patient", arrives: 6, deadline: Some(600), tasks: 12, estimate: 30, factor: 0.9 },
    Job { name: "later", arrives: 54, deadline: Some(600), tasks: 8, estimate: 25, factor: 1.2 },
    Job { name: "last", arrives: 66, deadline: None, tasks: 4, estimate: 25, factor: 1.0 },
];
/// Both sides are metered for this long, by when all work has ended. After that the nodes only idle.
const METERED: u32 = 150;

#[derive(Clone, Copy, Debug, PartialEq)]
enum Side {
    EnergyJobs,
    LabelledJobs,
    /// The same Jobs, under kube-scheduler alone.
    Stock,
}

impl Side {
    fn object(self, job: &Job) -> Value {
        if self == Self::EnergyJobs { energy_job(job) } else { batch_job(job) }
    }
}

#[test]
fn live_energy_is_within_five_percent_of_the_simulators() {
    let sides = [Side::EnergyJobs, Side::LabelledJobs, Side::Stock];
    let runs = thread::scope(|scope| sides.map(|side| scope.spawn(move || live(side))).map(|it| it.join().unwrap()));
    for (side, live) in sides.into_iter().zip(runs) {
        let replayed = simulated(side);
        println!("{side:?}: {live:.0} J live, {replayed:.0} J replayed");
        assert!((live / replayed - 1.0).abs() < TOLERANCE, "{side:?} is too far from its simulation");
        assert!(side == Side::Stock || replayed < 0.8 * runs[2], "the scenario must tell {side:?} from stock");
    }
}

/// The joules of a replay.
fn simulated(side: Side) -> f64 {
    let nodes = fleet().map(|(name, model)| {
        json!({
            "apiVersion": "v1", "kind": "Node",
            "metadata": {"name": name, "labels": {"model": model.name}},
            "status": {
                "allocatable": {"cpu": CORES.to_string(), "memory": memory(CORES), "pods": "110"},
                "conditions": [{"type": "Ready", "status": "True"}],
            },
        })
    });
    let jobs = JOBS.iter().map(|job| {
        let mut object = side.object(job);
        object["metadata"]["creationTimestamp"] = json!(Timestamp::from_second(job.arrives.into()).unwrap());
        object
    });
    let items: Vec<_> = nodes.chain(MODELS.iter().map(profile)).chain(jobs).collect();
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, json!({"apiVersion": "v1", "kind": "List", "items": items}).to_string()).unwrap();

    let mut command = Command::new(wattplan_binary());
    let printed = run(command.args(["simulate", "--against=spread", "-o=json", "-f"]).arg(file.path()));
    let results = &serde_json::from_str::<Value>(&printed).unwrap()["results"];
    let figure = |name: &str| results[usize::from(side == Side::Stock)][name].as_f64().unwrap();
    assert!(figure("makespanSeconds") < f64::from(METERED), "{results}");
    figure("kwh") * 3.6e6 - idle_watts() * (figure("horizonSeconds") - f64::from(METERED))
}

/// The joules of the pods that really ran.
fn live(side: Side) -> f64 {
    let cluster = Cluster::start();
    cluster.add_nodes(fleet().map(|(name, model)| {
        let node = Node::new(name).cpu(&CORES.to_string()).resource("memory", &memory(CORES));
        node.label("model", model.name).speed(model.speed)
    }));
    MODELS.iter().for_each(|model| cluster.apply(profile(model)));
    let _wattplan = (side != Side::Stock).then(|| cluster.wattplan_with_webhook(&[]));
    let _default_scheduler = (side == Side::Stock).then(|| cluster.default_scheduler());
    let submit = |job| cluster.apply(side.object(job));
    let wait_for_ends = |count: u32| {
        let ended = |runs: &Vec<Run>| runs.iter().filter(|run| run.succeeded()).count() == count as usize;
        eventually_within(Duration::from_secs(400), "every task to end", || cluster.kubelets.runs(), ended)
    };

    // The clock starts only once a pod has gone all the way through.
    static WARM_UP: Job = Job { name: "warm-up", arrives: 0, deadline: None, tasks: 1, estimate: 1, factor: 1.0 };
    submit(&WARM_UP);
    wait_for_ends(1);
    let start = Timestamp::now();
    for job in &JOBS {
        let until_due = Timestamp::now().duration_until(start + SignedDuration::from_secs(job.arrives.into()));
        thread::sleep(until_due.try_into().unwrap_or_default());
        submit(job);
    }
    let runs = wait_for_ends(1 + JOBS.iter().map(|job| job.tasks).sum::<u32>());
    let above_idle =
        fleet().map(|(name, model)| joules_above_idle(model, runs[1..].iter().filter(|run| run.node == name)));
    idle_watts() * f64::from(METERED) + above_idle.sum::<f64>()
}

fn joules_above_idle<'a>(model: &Model, runs: impl Iterator<Item = &'a Run>) -> f64 {
    let mut changes: Vec<_> =
        runs.flat_map(|run| [(run.start, run.cores), (run.end.as_ref().unwrap().0, -run.cores)]).collect();
    changes.sort_by_key(|&(at, _)| at);
    let [idle, half, full] = model.watts;
    let (mut halves, mut joules) = (0.0, 0.0);
    for pair in changes.windows(2) {
        halves += 2.0 * pair[0].1 / CORES;
        let watts = (half - idle) * halves.min(1.0) + (full - half) * (halves - 1.0).max(0.0);
        joules += watts * pair[1].0.duration_since(pair[0].0).as_secs_f64();
    }
    joules
}

fn fleet() -> impl Iterator<Item = (String, &'static Model)> {
    MODELS.iter().flat_map(|model| (0..model.nodes).map(move |at| (format!("{}-{at}", model.name), model)))
}

fn idle_watts() -> f64 {
    fleet().map(|(_, model)| model.watts[0]).sum()
}

fn memory(cores: f64) -> String {
    format!("{}Gi", cores as u32 * GIBIBYTES_PER_CORE)
}

fn profile(model: &Model) -> Value {
    let curve = [0, 1, 2].map(|at| json!({"cpuPercent": 50 * at, "watts": model.watts[at]}));
    json!({
        "apiVersion": "wattplan.dev/v1alpha1", "kind": "NodeProfile",
        "metadata": {"name": model.name},
        "spec": {"nodeSelector": {"matchLabels": {"model": model.name}}, "powerCurve": curve, "speed": model.speed},
    })
}

fn template(job: &Job) -> Value {
    json!({
        "metadata": {"annotations": {"e2e.wattplan.dev/run-seconds": (f64::from(job.estimate) * job.factor).to_string()}},
        "spec": {
            "restartPolicy": "Never",
            "containers": [{"name": "main", "image": job.name, "resources": {"requests": {"cpu": "1", "memory": memory(1.0)}}}],
        },
    })
}

fn energy_job(job: &Job) -> Value {
    json!({
        "apiVersion": "wattplan.dev/v1alpha1", "kind": "EnergyJob",
        "metadata": {"name": job.name, "annotations": {"wattplan.dev/simulated-duration-factor": job.factor.to_string()}},
        "spec": {
            "deadline": job.deadline.map(|seconds| format!("{seconds}s")),
            "map": {"tasks": job.tasks, "estimatedDuration": format!("{}s", job.estimate), "template": template(job)},
        },
    })
}

fn batch_job(job: &Job) -> Value {
    // One that must start at once opts in with a deadline that leaves no time to wait.
    let labels = json!({"wattplan.dev/deadline": format!("{}s", job.deadline.unwrap_or(job.estimate))});
    let annotations = json!({"wattplan.dev/estimated-duration": format!("{}s", job.estimate), "wattplan.dev/simulated-duration-factor": job.factor.to_string()});
    json!({
        "apiVersion": "batch/v1", "kind": "Job",
        "metadata": {"name": job.name, "labels": labels, "annotations": annotations},
        "spec": {"completions": job.tasks, "parallelism": job.tasks, "template": template(job)},
    })
}
