//! Predicts each job of a trace as it starts, from the jobs that had ended by then.

use std::collections::HashMap;

use anyhow::{Result, ensure};
use wattplan_forecast::{Durations, Finished, SetKey};
use wattplan_model::{Estimate, Seconds, Time};
use wattplan_sim::swf::{Record, Trace};

use crate::quantile;

const PREDICTORS: [&str; 5] = [
    "the user's requested time",
    "past time × present load ÷ past load",
    "the last run time",
    "wattplan, given the requested time",
    "wattplan, given no estimate",
];

/// One job's true run time, each predictor's guess, and the time that wattplan would have left for it.
struct Trial {
    took: Seconds,
    guesses: [Seconds; PREDICTORS.len()],
    safe: Seconds,
}

pub fn run(text: &str) -> Result<()> {
    let mut records = Trace::parse(text)?.records;
    records.retain(|record| record.requested_time.is_some());
    ensure!(!records.is_empty(), "no job in the trace has both a run time and a requested time");
    let trials = replay(&records, &waits(text));

    println!("| predictor | median error | 90th percentile | within a factor of 2 |\n|---|--:|--:|--:|");
    let percent = |count: usize| 100.0 * count as f64 / trials.len() as f64;
    for (at, name) in PREDICTORS.iter().enumerate() {
        let factor = |trial: &Trial| (trial.guesses[at] / trial.took).ln().abs().exp();
        let mut factors: Vec<_> = trials.iter().map(factor).collect();
        let near = percent(factors.iter().filter(|&&factor| factor <= 2.0 + 1e-6).count());
        let [median, high] = [0.5, 0.9].map(|share| quantile(&mut factors, share));
        println!("| {name} | {median:.2}× | {high:.1}× | {near:.1}% |");
    }
    let overran = |limit: fn(&Trial) -> Seconds| trials.iter().filter(|trial| trial.took > limit(trial)).count();
    let (requested, safe) = (overran(|trial| trial.guesses[0]), overran(|trial| trial.safe));
    println!("\nOf {} jobs, {requested} overran their requested time, and {safe} wattplan's margin.", trials.len());
    Ok(())
}

/// How long each job queued, by its number. A replay has no use for it, so a `Record` does not hold it.
fn waits(text: &str) -> HashMap<u64, Seconds> {
    let wait = |line: &str| {
        let mut fields = line.split_whitespace();
        Some((fields.next()?.parse().ok()?, fields.nth(1)?.parse::<f64>().ok()?.max(0.0)))
    };
    text.lines().filter_map(wait).collect()
}

fn replay(records: &[Record], waits: &HashMap<u64, Seconds>) -> Vec<Trial> {
    let mut events: Vec<(Time, bool, &Record)> = Vec::new();
    for record in records {
        let start = record.submitted + waits.get(&record.number).unwrap_or(&0.0);
        events.extend([(start, true, record), (start + record.run_time, false, record)]);
    }
    events.sort_by(|a, b| a.0.total_cmp(&b.0).then(a.1.cmp(&b.1)));

    let (mut durations, mut trials, node) = (Durations::default(), Vec::new(), "cluster".into());
    // A job's load counts its own processors, which keeps the ratio formula from dividing by zero.
    let (mut busy, mut load_at_start, mut last) = (0.0, HashMap::new(), HashMap::new());
    for (_, starts, job) in events {
        let (kind, took) = (format!("{:?}", job.class), job.run_time);
        let key = SetKey { kind: &kind, workload: job.number, stated: job.requested_time };
        if starts {
            busy += f64::from(job.processors);
            load_at_start.insert(job.number, busy);
            let estimate = Estimate { stated: key.stated, learned: durations.learned(key) };
            let requested = key.stated.unwrap_or_default();
            let unaided = durations.learned(SetKey { stated: None, ..key }).map_or(requested, |it| it.expected);
            let (past, past_load) = last.get(&job.class).copied().unwrap_or((requested, busy));
            let guesses = [requested, past * busy / past_load, past, estimate.expected(), unaided];
            trials.push(Trial { took, guesses, safe: estimate.safe() });
        } else {
            busy -= f64::from(job.processors);
            last.insert(job.class, (took, load_at_start[&job.number]));
            durations.record(key, Finished { node: &node, speed: 1.0, took });
        }
    }
    trials
}
