//! Seeded fleets, workloads and signals.

use std::f64::consts::TAU;
use std::sync::Arc;

use rand::RngExt;
use rand::seq::IndexedRandom;
use wattplan_forecast::catalogue::{FAMILY, Hardware, MODEL, VENDOR};
use wattplan_model::{
    Control, DAY, Estimate, HOUR, Labels, Millicores, Mobility, Node, PodSet, PodSpec, PowerOff, Profile, Resources,
    Seconds, Signal, Task, Time, Workload,
};
use wattplan_sim::{Loads, Service, Submission};

pub type Random = rand_xoshiro::Xoshiro256PlusPlus;

const NODES: usize = 60;
const GIB: i64 = 1 << 30;
/// Vendor, family, model and threads: Haswell, Broadwell, Skylake, Ice Lake, Zen 2 and Zen 3.
const SERVERS: [(&str, &str, &str, i64); 6] = [
    ("Intel", "6", "63", 48),
    ("Intel", "6", "79", 56),
    ("Intel", "6", "85", 64),
    ("Intel", "6", "106", 96),
    ("AMD", "23", "49", 64),
    ("AMD", "25", "1", 128),
];
const POWER_OFF: PowerOff = PowerOff { after_idle: 600.0, boot_time: 300.0, watts: 10.0 };
const CONTROL: Control = Control { max_cycles_per_day: 4, min_nodes_on: 0, spare_nodes: 1 };

/// Servers of the catalogue, all of one speed.
pub fn fleet(random: &mut Random, is_switched: bool) -> Vec<Node> {
    let models = SERVERS.map(|(vendor, family, model, threads)| {
        let room = Resources { pods: 110, ..Resources::pod(1000 * threads, 4 * threads * GIB) };
        let labels = Labels::from_iter([(VENDOR, vendor), (FAMILY, family), (MODEL, model)]);
        let profile = Profile::new(Hardware::of(&labels, room.cpu, &room).curve().expect("the catalogue has it"), None);
        (room, Arc::new(profile.switched(is_switched.then_some(POWER_OFF), is_switched.then_some(CONTROL))))
    });
    let node = |at: usize| {
        let (room, profile) = models.choose(random).expect("there are models").clone();
        Node::new(format!("node-{at}"), room, profile)
    };
    (0..NODES).map(node).collect()
}

/// From -1 to 1, highest at this hour of each day.
fn wave(time: Time, peak_hour: f64) -> f64 {
    ((time - peak_hour * HOUR) / DAY * TAU).cos()
}

fn log_uniform(random: &mut Random, least: f64, most: f64) -> f64 {
    random.random_range(least.ln()..most.ln()).exp()
}

fn spec(cpu: Millicores) -> PodSpec {
    PodSpec { namespace: "default".into(), requests: Resources::pod(cpu, cpu * 2 * GIB / 1000), ..PodSpec::default() }
}

/// Deployments that request `cpu` on average. Each follows a daily wave, and on some days surges by half for an hour.
pub fn services(random: &mut Random, mut cpu: f64, until: Time) -> Vec<Service> {
    let mut services = Vec::new();
    while cpu > 0.0 {
        let (name, request) = (format!("service-{}", services.len()), 250 << random.random_range(1..5));
        let (mean, swing, peak) =
            (log_uniform(random, 2.0, 30.0), random.random_range(0.1..0.6), random.random_range(11.0..19.0));
        let surge = random.random_range(0.0..3.0 * until);
        let step = |step: u32| {
            let time = f64::from(step) * 900.0;
            let factor = if (surge..surge + HOUR).contains(&time) { 1.5 } else { 1.0 };
            (time, (factor * mean * (1.0 + swing * wave(time, peak))).ceil() as u32)
        };
        services.push(Service {
            spec: Arc::new(PodSpec { replica_of: Some(format!("ReplicaSet/{name}").into()), ..spec(request) }),
            name: name.into(),
            mobility: Mobility::Replica,
            replicas: (0..(until / 900.0) as u32).map(step).collect(),
            loads: Loads::steady((request as f64 * random.random_range(0.2..0.6)) as Millicores),
            is_measured: false,
        });
        cpu -= mean * request as f64;
    }
    services
}

/// A day of jobs that use `cpu` on average, and arrive mostly by day. Each may take twice its length, and one of `slacks`.
pub fn jobs(random: &mut Random, cpu: f64, slacks: &[Seconds]) -> Vec<Submission> {
    let (mut jobs, mut work) = (Vec::new(), cpu * DAY);
    while work > 0.0 {
        let created = random.random_range(0.0..DAY).round();
        if random.random_range(0.0..1.6) > 1.0 + 0.6 * wave(created, 14.0) {
            continue;
        }
        let (tasks, request) = (log_uniform(random, 1.0, 64.0) as u32, 1000 << random.random_range(0..3));
        let (name, length) = (format!("job-{}", jobs.len()), log_uniform(random, 120.0, 2.0 * HOUR).round());
        let set = PodSet::new(
            "",
            Arc::new(spec(request)),
            Estimate::stated(length),
            (0..tasks).map(|at| Task::new(at, None)).collect(),
        );
        let deadline = slacks.choose(random).map(|slack| created + 2.0 * length + slack);
        let workload = Workload {
            namespace: "default".into(),
            name: name[..].into(),
            created,
            deadline,
            suspended: false,
            parallelism: None,
            pod_sets: vec![set],
        };
        jobs.push(Submission { workload, duration_factor: random.random_range(0.8..1.2), kinds: vec![name.into()] });
        work -= f64::from(tasks) * request as f64 * length;
    }
    jobs
}

/// By the hour, the grams a kWh of a grid with much solar power, and a forecast that knows nothing of the wind.
pub fn carbon(random: &mut Random) -> [Signal; 2] {
    let (sun, mut wind) = (random.random_range(100.0..220.0), 0.0);
    let forecast = Vec::from_iter(
        (0..96).map(|hour| f64::from(hour) * HOUR).map(|time| (time, 380.0 - sun * wave(time, 13.0).max(0.0))),
    );
    let blown = |&(time, grams): &(Time, f64)| {
        wind = 0.9 * wind + random.random_range(-25.0..25.0);
        (time, grams + wind)
    };
    [forecast.iter().map(blown).collect(), forecast].map(|points| Signal::new(points).expect("there are points"))
}
