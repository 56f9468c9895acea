//! "An Efficient Energy-Aware Tasks Scheduling with Deadline-Constrained in Cloud Computing": Tables 1 and 2.

use anyhow::Result;
use rand::{RngExt, SeedableRng};
use wattplan_model::{Joules, Seconds};
use wattplan_planner::{Policy, Queue, Solver, Stop, Tuning};

use crate::Rng;
use crate::batch::{Batch, Machine, Outcome, Task, for_makespan};
use crate::table::{heading, mean, percent, row, section};

const EXPERIMENTS: u64 = 100;
const MACHINES: usize = 10;
pub const EFFORT: Stop = Stop { deadline: None, evaluations: Some(1_000_000), evaluations_per_task: Some(2000) };
/// The paper's improvement over FCFS in makespan.
const PUBLISHED_MAKESPAN_RATE: f64 = 0.3288;

type Algorithm = fn(&Batch, u64) -> Outcome;

/// The paper's algorithms, each of which minimises makespan or nothing.
pub const ALGORITHMS: [(&str, Algorithm); 6] = [
    ("FCFS, in turn", |batch, _| batch.in_turn()),
    ("FCFS, next free", |batch, _| batch.first_come()),
    ("EDF, next free", |batch, _| batch.earliest_deadline()),
    ("SA-PSO", |batch, seed| search(batch, Queue::Fcfs, Solver::Sapso, seed)),
    ("DEELDPQ-SAPSO", |batch, seed| search(batch, Queue::Eatsd, Solver::Sapso, seed)),
    ("EATSD", |batch, seed| search(batch, Queue::Eatsd, Solver::Flpso, seed)),
];

fn search(batch: &Batch, queue: Queue, solver: Solver, seed: u64) -> Outcome {
    batch.assigned(&for_makespan(queue, solver), seed, EFFORT, &Tuning::default())
}

/// Table 1's ten virtual machines. A speed is in MIPS, so a task's length is in millions of instructions.
pub fn machines(rng: &mut Rng) -> Vec<Machine> {
    let machine = |_| Machine { speed: rng.random_range(1000.0..=20_000.0), watts: rng.random_range(100.0..=400.0) };
    (0..MACHINES).map(machine).collect()
}

/// Gives each task a deadline of one to five times the makespan of a perfect split. FCFS in turn takes about that.
pub fn with_deadlines(machines: Vec<Machine>, lengths: Vec<f64>, rng: &mut Rng) -> Batch {
    let mut batch =
        Batch { machines, tasks: lengths.into_iter().map(|length| Task { length, ..Task::default() }).collect() };
    let even = batch.even_makespan();
    batch.tasks.iter_mut().for_each(|task| task.deadline = Some(even * rng.random_range(1.0..=5.0)));
    batch
}

fn experiment(seed: u64) -> Batch {
    let rng = &mut Rng::seed_from_u64(seed);
    let lengths = (0..100 * (1 + seed % 5)).map(|_| rng.random_range(100.0..=300_000.0)).collect();
    with_deadlines(machines(rng), lengths, rng)
}

pub fn run() -> Result<()> {
    section(
        "EATSD, Tables 1 and 2",
        &[
            "Published improvement over FCFS, in makespan and energy: EDF 15.47% and 34.93%, DEELDPQ-SAPSO 26.43% \
             and 48.37%, EATSD 32.88% and 65.88%.",
            "Means of 100 experiments on 10 machines of 1,000 to 20,000 MIPS, with tasks of 100 to 300,000 MI.",
            "Ours: 100 to 500 tasks; 100 to 400 W while busy, whatever the speed, and nothing while idle; deadlines \
             of 1 to 5 times the makespan of a perfect split. Every draw is uniform.",
            "The paper's FCFS is CloudSim's, which deals tasks to the machines in turn. Giving each task to the \
             next free machine is a much stronger FCFS, so rates are given over both.",
        ],
    );
    let batches: Vec<_> = (0..EXPERIMENTS).map(experiment).collect();
    let each = |algorithm: Algorithm| batches.iter().zip(0..).map(|(batch, seed)| algorithm(batch, seed)).collect();
    let baselines: [Vec<_>; 2] = [each(ALGORITHMS[0].1), each(ALGORITHMS[1].1)];
    let report = |name: &str, outcomes: &[Outcome]| {
        let of = |outcomes: &[Outcome], figure: fn(&Outcome) -> f64| mean(outcomes.iter().map(figure));
        let rates = |figure| baselines.each_ref().map(|fcfs| 1.0 - of(outcomes, figure) / of(fcfs, figure));
        let amounts = [of(outcomes, |one| one.makespan), of(outcomes, |one| one.joules / 1000.0)];
        let shares = [of(outcomes, |one| one.utilisation), of(outcomes, |one| one.missed)];
        let shares = [shares, rates(|one| one.makespan), rates(|one| one.joules)].concat();
        row(name, amounts.map(|amount| format!("{amount:.1}")).into_iter().chain(shares.into_iter().map(percent)));
    };

    let rates = ["makespan rate: in turn", "next free", "energy rate: in turn", "next free"];
    heading([["algorithm", "makespan, s", "kJ", "utilisation", "missed"].as_slice(), &rates].concat());
    for (name, algorithm) in ALGORITHMS {
        report(name, &each(algorithm));
    }
    let frugal = Policy { solver: Solver::Flpso, ..Policy::default() };
    let replayed = |batches: &[Batch]| -> Result<Vec<_>> {
        batches.iter().zip(0..).map(|(batch, seed)| batch.replayed(&frugal, seed)).collect()
    };
    report("EATSD, for energy", &replayed(&batches)?);
    report("the same, all due by the published makespan", &replayed(&batches.iter().map(hurried).collect::<Vec<_>>())?);

    let (makespan, joules) =
        (mean(baselines[0].iter().map(|one| one.makespan)), mean(baselines[0].iter().map(|one| one.joules)));
    heading(["lower bound", "value", "rate over FCFS in turn"]);
    let least = mean(batches.iter().map(Batch::makespan_bound));
    row("makespan", [format!("{least:.1} s"), percent(1.0 - least / makespan)]);
    let energy_bound = |name: &str, allowed: &dyn Fn(&Batch) -> Seconds| {
        let least = mean(batches.iter().map(|batch| least_joules(batch, allowed(batch).max(batch.even_makespan()))));
        row(name, [format!("{:.1} kJ", least / 1000.0), percent(1.0 - least / joules)]);
    };
    energy_bound("energy, at the published makespan rate", &published_makespan);
    energy_bound("energy, by the last deadline", &|batch| {
        batch.tasks.iter().filter_map(|task| task.deadline).fold(0.0, f64::max)
    });
    energy_bound("energy, however long it takes", &|_| f64::INFINITY);
    Ok(())
}

fn published_makespan(batch: &Batch) -> Seconds {
    batch.in_turn().makespan * (1.0 - PUBLISHED_MAKESPAN_RATE)
}

/// A deadline is how a user asks wattplan for a short makespan and little energy at once.
fn hurried(batch: &Batch) -> Batch {
    let (mut batch, limit) = (batch.clone(), published_makespan(batch));
    batch.tasks.iter_mut().for_each(|task| task.deadline = task.deadline.map(|due| due.min(limit)));
    batch
}

/// Fills the machines with the least joules per instruction first, cutting work up at will.
fn least_joules(batch: &Batch, makespan: Seconds) -> Joules {
    let mut machines = batch.machines.clone();
    machines.sort_by(|a, b| (a.watts / a.speed).total_cmp(&(b.watts / b.speed)));
    let mut left = batch.work();
    let joules = machines.iter().map(|machine| {
        let work = left.min(machine.speed * makespan);
        left -= work;
        work / machine.speed * machine.watts
    });
    joules.sum()
}
