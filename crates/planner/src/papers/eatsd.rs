//! EATSD's queues: sets ranked by ELECTRE III, cut into levels, and each level cut into queues of bounded length.

use rand::SeedableRng;
use wattplan_model::Seconds;

use super::electre::{Duel, Thresholds};
use super::evolution;
use crate::plan::Level;
use crate::problem::{Host, Problem};
use crate::queue::{Entry, QueueOrder};
use crate::search::Random;
use crate::snapshot::Weights;

/// Length, waiting time, burst time and deadline.
const CRITERIA: usize = 4;
/// Criteria are logarithms, so that thresholds are ratios: a lead of a tenth is nothing, and twentyfold is clear.
/// Only a far nearer deadline or a far longer wait can veto.
fn thresholds() -> Thresholds<CRITERIA> {
    Thresholds::new([0.1; CRITERIA], [3.0; CRITERIA], [f64::INFINITY, 6.0, f64::INFINITY, 6.0])
}
/// Each set is compared with at most this many others, spread over the queue, so that ranking takes linear time.
const RIVALS: usize = 8;
/// Weights are tuned on at most this many sets, and at most this often.
const TUNING_SAMPLE: usize = 20;
const TUNING_INTERVAL: Seconds = 120.0;
/// They are tuned for a cluster with this share of its capacity, so that they are ready before it is overloaded.
const TUNING_CAPACITY: f64 = 0.3;
/// Against the share of sets that start late: the lateness of the work, and the mean wait.
const LATE_WORK_WEIGHT: f64 = 4.0;
const WAIT_WEIGHT: f64 = 0.02;
/// A queue holds as much work as its class of hosts does in this time.
const QUEUE_SPAN: Seconds = 600.0;
/// Work without a deadline ranks as if it had this long.
const NO_DEADLINE: Seconds = 86_400.0;

pub(crate) struct Eatsd<'a> {
    pub weights: &'a mut Weights,
    pub seed: u64,
}

impl QueueOrder for Eatsd<'_> {
    fn classes(&self, problem: &Problem) -> Vec<Level> {
        classes(problem)
    }

    fn order(&mut self, problem: &Problem, entries: Vec<Entry>, classes: &[Level]) -> Vec<(Option<Level>, Vec<usize>)> {
        let queues = queues(problem, &entries, classes, self.weights, self.seed);
        queues.into_iter().map(|(level, groups)| (Some(level), groups)).collect()
    }
}

/// Classes hosts by capacity into quarters. Equal hosts share a class.
fn classes(problem: &Problem) -> Vec<Level> {
    let mut capacities: Vec<f64> = problem.hosts.iter().map(Host::capacity).collect();
    capacities.sort_unstable_by(f64::total_cmp);
    let class = |host: &Host| {
        let up_to = capacities.partition_point(|&other| other <= host.capacity());
        Level::ALL[(up_to - 1) * Level::ALL.len() / capacities.len()]
    };
    problem.hosts.iter().map(class).collect()
}

/// The dynamic queues, the highest level first.
fn queues(
    problem: &Problem,
    entries: &[Entry],
    classes: &[Level],
    weights: &mut Weights,
    seed: u64,
) -> Vec<(Level, Vec<usize>)> {
    let mut capacities = [0.0; Level::ALL.len()];
    problem.hosts.iter().zip(classes).for_each(|(host, &class)| capacities[class as usize] += host.capacity());
    let capacity = capacities.iter().sum::<f64>().max(1.0);
    let mut by_latest = entries.to_vec();
    by_latest.sort_by(|a, b| a.latest.total_cmp(&b.latest));
    if entries.len() > 2 && problem.now >= weights.tuned + TUNING_INTERVAL {
        *weights = Weights { values: tune(&by_latest, capacity, weights.values, seed), tuned: problem.now };
    }
    let rivals: Vec<_> = spread(&by_latest, RIVALS).map(criteria).collect();
    let thresholds = thresholds();
    let mut ahead = 0.0;
    let mut ranked: Vec<(bool, f64, Entry)> = Vec::with_capacity(entries.len());
    for entry in by_latest {
        let own = criteria(&entry);
        let flow = rivals.iter().map(|rival| Duel::new(&own, rival, &thresholds).flow(&weights.values)).sum();
        // The deadline controller: even with the whole cluster, the more pressing work would use up its slack.
        ranked.push((entry.latest <= ahead / capacity, flow, entry));
        ahead += entry.length;
    }
    ranked.sort_by(|a, b| b.0.cmp(&a.0).then(b.1.total_cmp(&a.1)));

    let pressing = ranked.partition_point(|&(is_pressing, ..)| is_pressing);
    let mut queues: Vec<(Level, Vec<usize>)> = Vec::new();
    let mut length = 0.0;
    for (place, (.., entry)) in ranked.iter().enumerate() {
        let level = match place.checked_sub(pressing) {
            None => Level::VeryHigh,
            Some(place) => [Level::High, Level::Medium, Level::Low][3 * place / (ranked.len() - pressing)],
        };
        let bound = QUEUE_SPAN * capacities[level as usize].max(capacity / Level::ALL.len() as f64);
        length += entry.length;
        match queues.last_mut() {
            Some((last, groups)) if *last == level && length <= bound => groups.push(entry.group),
            _ => {
                queues.push((level, vec![entry.group]));
                length = entry.length;
            }
        }
    }
    queues
}

/// All maximised: short, long waiting, quick and pressing work ranks high.
fn criteria(entry: &Entry) -> [f64; CRITERIA] {
    // Differences of well under a minute should not count as ratios.
    let log = |seconds: Seconds| (60.0 + seconds).ln();
    let slack = entry.latest.min(NO_DEADLINE);
    [-entry.length.max(1.0).ln(), log(entry.waited), -log(entry.burst), -(log(slack.abs()) - log(0.0)).copysign(slack)]
}

/// At most `count` entries, evenly spaced.
fn spread(entries: &[Entry], count: usize) -> impl Iterator<Item = &Entry> {
    let count = count.min(entries.len());
    (0..count).map(move |at| &entries[(2 * at + 1) * entries.len() / (2 * count)])
}

/// The paper does not say what its weights are tuned for. Ours serve a sample of the queue, in ranked order,
/// with the fewest late starts, the least late work, and then the least waiting.
fn tune(entries: &[Entry], capacity: f64, start: [f64; CRITERIA], seed: u64) -> [f64; CRITERIA] {
    let sample: Vec<&Entry> = spread(entries, TUNING_SAMPLE).collect();
    let values: Vec<_> = sample.iter().copied().map(criteria).collect();
    let pairs = (0..sample.len()).flat_map(|a| (0..a).map(move |b| (a, b)));
    let duels: Vec<_> = pairs.map(|(a, b)| (a, b, Duel::new(&values[a], &values[b], &thresholds()))).collect();
    // The sample stands for the whole queue.
    let sampled = sample.iter().map(|entry| entry.length).sum::<f64>().max(1.0);
    let span = entries.iter().map(|entry| entry.length).sum::<f64>().max(1.0) / (TUNING_CAPACITY * capacity);
    evolution::tune(start, &mut Random::seed_from_u64(seed), |weights| {
        let mut ranked: Vec<(f64, &Entry)> = sample.iter().map(|&entry| (0.0, entry)).collect();
        for (a, b, duel) in &duels {
            let flow = duel.flow(weights);
            ranked[*a].0 += flow;
            ranked[*b].0 -= flow;
        }
        ranked.sort_by(|a, b| b.0.total_cmp(&a.0));
        let (mut clock, mut cost) = (0.0, 0.0);
        for (_, entry) in ranked {
            let share = entry.length / sampled;
            let start = (clock + share / 2.0) * span;
            let late = (start - entry.latest).max(0.0);
            cost += (f64::from(late > 0.0) + WAIT_WEIGHT * start / span) / sample.len() as f64
                + LATE_WORK_WEIGHT * share * late / span;
            clock += share;
        }
        cost
    })
}
