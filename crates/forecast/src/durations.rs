//! How long each kind of task takes, and how much CPU it uses.
//!
//! The tasks of one workload err together, so a whole set counts as one sample of its kind. Workloads of one kind may differ
//! in size, so where they state an estimate it is the ratio to that estimate that is learned.

use std::collections::{BTreeMap, VecDeque};
use std::sync::Arc;

use rustc_hash::FxHashMap;
use serde::{Deserialize, Serialize};
use wattplan_model::{Estimate, Learned, Millicores, Name, Seconds};

/// A habit that shows in one workload of ten is missing from this many in fewer than one case of 30,000.
const RUNS_PER_KIND: usize = 100;
const NODES_PER_KIND: usize = 128;
/// Runs and node records of all kinds together. Past it, the kinds that were seen longest ago are forgotten.
const MOST_RECORDS: usize = 20_000;
/// The likely duration follows this many runs: enough to outvote two odd ones, few enough to follow a change.
const RECENT_RUNS: usize = 5;

/// With no stated estimate, nothing is held until this many runs have ended.
const LEAST_RUNS: usize = 3;
/// The margin while there is too little history to tell.
const FIRST_MARGIN: f64 = 2.0;
/// The margin over the worst that a long history has seen.
const LAST_MARGIN: f64 = 1.1;
/// Between these numbers of samples the first margin gives way to the last. By the lower, a habit of one workload in ten
/// has shown itself 24 times out of 25.
const TRUST: (f64, f64) = (30.0, 60.0);

/// A node counts as different when its tasks are this much slower or faster, as a logarithm...
const LEAST_NODE_EFFECT: f64 = 0.1;
/// ...and by this many standard errors, which is high because every node is tested.
const NODE_CONFIDENCE: f64 = 4.0;

/// Names one set of one workload.
#[derive(Clone, Copy, Debug)]
pub struct SetKey<'a> {
    /// Sets with the same kind share a history. The sets of one workload must differ in it.
    pub kind: &'a str,
    /// Tells the workload from others of its kind.
    pub workload: u64,
    /// The set's `estimatedDuration`.
    pub stated: Option<Seconds>,
}

/// A task that succeeded.
#[derive(Clone, Copy, Debug)]
pub struct Finished<'a> {
    pub node: &'a Name,
    /// That node's stated speed.
    pub speed: f64,
    pub took: Seconds,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Durations {
    kinds: BTreeMap<Name, Kind>,
    /// Counts updates, to tell which kind was seen longest ago.
    clock: u64,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
struct Kind {
    seen: u64,
    /// The oldest first.
    runs: VecDeque<SetRun>,
    /// The logarithm of each task's duration over what was expected of it, and its square.
    surprise: Average,
    surprise_squared: Average,
    nodes: BTreeMap<Name, OnNode>,
    /// The request of the latest tasks, and what they used.
    cpu: Option<(Millicores, Average)>,
}

/// The finished tasks of one set of one workload. Durations are at speed 1.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
struct SetRun {
    #[serde(rename = "job")]
    workload: u64,
    stated: Option<f32>,
    tasks: u32,
    first: f32,
    mean: f32,
    longest: f32,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
struct OnNode {
    speed: f32,
    surprise: Average,
}

/// A mean that lets old values fade.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
struct Average {
    count: u8,
    mean: f32,
}

impl Average {
    const SPAN: u8 = 100;

    fn add(&mut self, value: f64) {
        self.count = self.count.saturating_add(1).min(Self::SPAN);
        self.mean += (value as f32 - self.mean) / f32::from(self.count);
    }
}

impl Durations {
    /// Learns from one task. A duration that is not a positive number teaches nothing.
    pub fn record(&mut self, set: SetKey, task: Finished) {
        let took = (task.took * task.speed) as f32;
        if !(took.is_normal() && took > 0.0) {
            return;
        }
        self.update(set.kind, |kind| {
            if let Some(expected) = kind.expected(set) {
                kind.note_surprise(task, (f64::from(took) / expected).ln());
            }
            kind.add_task(set, took);
        });
    }

    /// Learns that a task which requests `request` was seen to use `used`.
    pub fn record_cpu(&mut self, kind: &str, request: Millicores, used: Millicores) {
        self.update(kind, |kind| {
            let mut average = kind.cpu_at(request).unwrap_or_default();
            average.add(used.max(0) as f64);
            kind.cpu = Some((request, average));
        });
    }

    /// Whether any of the set's tasks has been recorded.
    pub fn has_recorded(&self, set: SetKey) -> bool {
        self.kinds.get(set.kind).is_some_and(|kind| kind.own(set).is_some())
    }

    /// The estimate of a set that need state none. Once enough runs have ended, what they took counts as stated.
    pub fn estimate(&self, set: SetKey) -> Estimate {
        let learned = self.learned(set);
        let is_proven = self.kinds.get(set.kind).is_some_and(|kind| kind.others(set).count() >= LEAST_RUNS);
        Estimate { stated: set.stated.or(learned.as_ref().filter(|_| is_proven).map(|it| it.expected)), learned }
    }

    /// What to expect of the set's remaining tasks, if anything like them has finished.
    pub fn learned(&self, set: SetKey) -> Option<Learned> {
        let kind = self.kinds.get(set.kind)?;
        let expected = kind.expected(set)?;
        Some(Learned { expected, upper: kind.upper(set).max(expected), on_node: kind.on_node(expected) })
    }

    /// The likely CPU use of a task: its request, drawn towards what was seen as samples gather.
    pub fn cpu(&self, kind: &str, request: Millicores) -> Millicores {
        let seen = self.kinds.get(kind).and_then(|kind| kind.cpu_at(request)).unwrap_or_default();
        let samples = f64::from(seen.count);
        ((request as f64 + samples * f64::from(seen.mean)) / (samples + 1.0)).round() as Millicores
    }

    fn update(&mut self, name: &str, change: impl FnOnce(&mut Kind)) {
        self.clock += 1;
        let kind = self.kinds.entry(name.into()).or_default();
        let before = if kind.seen == 0 { 0 } else { kind.records() };
        kind.seen = self.clock;
        change(kind);
        if kind.records() > before {
            self.forget_oldest();
        }
    }

    fn forget_oldest(&mut self) {
        let mut records: usize = self.kinds.values().map(Kind::records).sum();
        while records > MOST_RECORDS
            && let Some((oldest, kind)) = self.kinds.iter().min_by_key(|(_, kind)| kind.seen)
        {
            records -= kind.records();
            self.kinds.remove(&oldest.clone());
        }
    }
}

impl Kind {
    /// Its size, in units of about one run.
    fn records(&self) -> usize {
        4 + self.runs.len() + self.nodes.len()
    }

    fn cpu_at(&self, request: Millicores) -> Option<Average> {
        self.cpu.filter(|&(seen_at, _)| seen_at == request).map(|(_, average)| average)
    }

    fn add_task(&mut self, set: SetKey, took: f32) {
        if let Some(run) = self.runs.iter_mut().rfind(|run| run.workload == set.workload) {
            run.tasks = run.tasks.saturating_add(1);
            run.mean += (took - run.mean) / run.tasks as f32;
            run.longest = run.longest.max(took);
            return;
        }
        let stated = set.stated.map(|stated| stated as f32).filter(|stated| stated.is_normal());
        if self.runs.len() >= RUNS_PER_KIND {
            self.runs.pop_front();
        }
        self.runs.push_back(SetRun {
            workload: set.workload,
            stated,
            tasks: 1,
            first: took,
            mean: took,
            longest: took,
        });
    }

    fn note_surprise(&mut self, task: Finished, surprise: f64) {
        self.surprise.add(surprise);
        self.surprise_squared.add(surprise * surprise);
        if self.nodes.len() >= NODES_PER_KIND && !self.nodes.contains_key(task.node) {
            let least_telling = self.nodes.iter().min_by(|a, b| self.evidence(a.1).total_cmp(&self.evidence(b.1)));
            if let Some(name) = least_telling.map(|(name, _)| name.clone()) {
                self.nodes.remove(&name);
            }
        }
        let node = self.nodes.entry(task.node.clone()).or_default();
        if node.speed != task.speed as f32 {
            *node = OnNode { speed: task.speed as f32, surprise: Average::default() };
        }
        node.surprise.add(surprise);
    }

    fn own(&self, set: SetKey) -> Option<&SetRun> {
        self.runs.iter().rfind(|run| run.workload == set.workload)
    }

    /// The other workloads' runs that compare with this set, the latest first, each with the factor that scales it.
    fn others(&self, set: SetKey) -> impl Iterator<Item = (&SetRun, f64)> {
        let (workload, stated) = (set.workload, set.stated);
        self.runs.iter().rev().filter(move |run| run.workload != workload).filter_map(move |run| match stated {
            Some(stated) => Some((run, stated / f64::from(run.stated?))),
            None => Some((run, 1.0)),
        })
    }

    fn expected(&self, set: SetKey) -> Option<Seconds> {
        self.own(set).map(|run| f64::from(run.mean)).or_else(|| self.usual(set))
    }

    /// The median of the recent runs.
    fn usual(&self, set: SetKey) -> Option<Seconds> {
        let recent = self.others(set).take(RECENT_RUNS).map(|(run, scale)| f64::from(run.mean) * scale);
        let mut recent: Vec<_> = recent.collect();
        recent.sort_by(f64::total_cmp);
        let (lower, upper) = (recent.get(recent.len().checked_sub(1)? / 2)?, recent[recent.len() / 2]);
        Some((lower * upper).sqrt())
    }

    fn upper(&self, set: SetKey) -> Seconds {
        let likely = self.usual(set).unwrap_or(0.0).max(set.stated.unwrap_or(0.0));
        let by_kind = bound(likely, 0, self.others(set).map(|(run, scale)| f64::from(run.longest) * scale));
        let Some(own) = self.own(set) else { return by_kind };

        // The first tasks to end are the short ones. Other runs show how much longer the rest can be.
        let (first, longest) = (f64::from(own.first), f64::from(own.longest));
        let spreads = self.runs.iter().filter(|run| run.tasks > 1).map(|run| f64::from(run.longest / run.first));
        let by_own = bound(f64::from(own.mean), own.tasks, spreads.map(|spread| first * spread));
        let is_typical = longest * LAST_MARGIN <= by_kind;
        if is_typical { by_own.min(by_kind) } else { by_own }.max(longest * LAST_MARGIN)
    }

    /// How much slower the node is than the rest, as a logarithm. Tasks end shortest first, so every task looks a
    /// little slow beside those before it: taking off the common surprise removes that, and errs towards no effect.
    fn effect(&self, node: &OnNode) -> f64 {
        f64::from(node.surprise.mean - self.surprise.mean)
    }

    /// To be compared with the standard deviation of one task's surprise.
    fn evidence(&self, node: &OnNode) -> f64 {
        self.effect(node).abs() * f64::from(node.surprise.count).sqrt()
    }

    fn on_node(&self, expected: Seconds) -> Option<Arc<FxHashMap<Name, Seconds>>> {
        const LEAST_TASKS: u8 = 5;
        let deviation = f64::from(self.surprise_squared.mean - self.surprise.mean.powi(2)).max(0.0).sqrt();
        let differs = |node: &OnNode| {
            node.surprise.count >= LEAST_TASKS
                && self.effect(node).abs() > LEAST_NODE_EFFECT
                && self.evidence(node) > NODE_CONFIDENCE * deviation
        };
        let different = self.nodes.iter().filter(|(_, node)| differs(node));
        let durations: FxHashMap<_, _> = different
            .map(|(name, node)| (name.clone(), expected * self.effect(node).exp() / f64::from(node.speed)))
            .collect();
        (!durations.is_empty()).then(|| Arc::new(durations))
    }
}

/// A duration that the next sample is unlikely to exceed: twice the `likely` one at first, and just over the worst
/// of the `samples` once they and the `other_evidence` are many. It is never under the worst.
fn bound(likely: Seconds, other_evidence: u32, samples: impl Iterator<Item = Seconds>) -> Seconds {
    let (count, worst) = samples.fold((other_evidence as usize, 0.0_f64), |(n, worst), one| (n + 1, worst.max(one)));
    let trust = ((count as f64 - TRUST.0) / (TRUST.1 - TRUST.0)).clamp(0.0, 1.0);
    let proven = worst * LAST_MARGIN;
    proven + (1.0 - trust) * (likely * FIRST_MARGIN - proven).max(0.0)
}

#[cfg(test)]
mod tests {
    use rand::{RngExt, SeedableRng};
    use rand_xoshiro::Xoshiro256PlusPlus;

    use super::*;

    fn set(workload: u64, stated: impl Into<Option<Seconds>>) -> SetKey<'static> {
        SetKey { kind: "sort/map", workload, stated: stated.into() }
    }

    fn finish(durations: &mut Durations, set: SetKey, node: &str, took: Seconds) {
        durations.record(set, Finished { node: &node.into(), speed: 1.0, took });
    }

    /// Jobs of three tasks each, with various estimates, that take these multiples of them.
    fn history(ratios: impl IntoIterator<Item = f64>) -> Durations {
        let mut durations = Durations::default();
        for (workload, ratio) in (0..).zip(ratios) {
            let stated = 60.0 * (1 + workload % 7) as f64;
            (0..3).for_each(|_| finish(&mut durations, set(workload, stated), "n", stated * ratio));
        }
        durations
    }

    fn next(durations: &Durations) -> (f64, f64) {
        let learned = durations.learned(set(u64::MAX, 100.0)).unwrap();
        (learned.expected.round(), learned.upper.round())
    }

    #[test]
    fn the_margin_starts_at_twice_the_estimate_and_falls_with_evidence() {
        assert_eq!(Durations::default().learned(set(0, 100.0)), None);
        assert_eq!(next(&history([0.5])), (50.0, 200.0));
        assert_eq!(next(&history([1.0; 30])), (100.0, 200.0));
        assert_eq!(next(&history([1.0; 60])), (100.0, 110.0));
    }

    #[test]
    fn a_rare_slow_job_stays_covered_until_it_is_long_past() {
        assert_eq!(next(&history((0..300).map(|workload| if workload % 10 == 9 { 2.0 } else { 1.0 }))), (100.0, 220.0));
        assert_eq!(next(&history((0..101).map(|workload| if workload == 0 { 5.0 } else { 1.0 }))), (100.0, 110.0));
    }

    #[test]
    fn one_large_job_is_one_sample() {
        let mut durations = Durations::default();
        (0..1000).for_each(|_| finish(&mut durations, set(0, 100.0), "n", 100.0));
        assert_eq!(next(&durations), (100.0, 200.0));
        assert_eq!(durations.learned(set(0, 100.0)).unwrap().upper.round(), 110.0, "but it vouches for itself");
    }

    #[test]
    fn a_job_that_turns_out_slow_is_judged_by_its_own_tasks() {
        let mut durations = history([1.0; 60]);
        finish(&mut durations, set(u64::MAX, 100.0), "n", 300.0);
        assert_eq!(next(&durations), (300.0, 330.0));
    }

    #[test]
    fn a_quick_first_task_does_not_hide_the_usual_stragglers() {
        let mut durations = Durations::default();
        for workload in 0..60 {
            [20.0, 100.0].into_iter().for_each(|took| finish(&mut durations, set(workload, 100.0), "n", took));
        }
        finish(&mut durations, set(u64::MAX, 100.0), "n", 20.0);
        assert_eq!(next(&durations).1, 110.0);
    }

    #[test]
    fn without_an_estimate_the_duration_at_speed_one_is_learned() {
        let mut durations = Durations::default();
        durations.record(set(0, None), Finished { node: &"fast".into(), speed: 2.0, took: 40.0 });
        assert_eq!(durations.learned(set(1, None)), Some(Learned { expected: 80.0, upper: 160.0, on_node: None }));
        assert_eq!(durations.learned(set(1, 500.0)), None, "that says nothing of how good an estimate is");
    }

    #[test]
    fn only_a_node_that_really_differs_gets_a_duration_of_its_own() {
        for slowdown in [1.0, 1.6] {
            let (mut durations, mut rng) = (Durations::default(), Xoshiro256PlusPlus::seed_from_u64(1));
            for workload in 0..40 {
                let ratio = rng.random_range(0.7..1.4);
                let took = |node| 100.0 * ratio * rng.random_range(0.8..1.2) * if node == 0 { slowdown } else { 1.0 };
                let mut tasks: Vec<(f64, u32)> = (0..20).map(took).zip(0..).collect();
                tasks.sort_by(|a, b| a.0.total_cmp(&b.0));
                for (took, node) in tasks {
                    finish(&mut durations, set(workload, 100.0), &format!("n{node}"), took);
                }
            }
            let learned = durations.learned(set(99, 100.0)).unwrap();
            let factors: Vec<_> = learned.on_node.iter().flat_map(|nodes| nodes.iter()).collect();
            match factors[..] {
                [] => assert_eq!(slowdown, 1.0),
                [(name, took)] => assert!(&**name == "n0" && (1.3..slowdown).contains(&(took / learned.expected))),
                _ => panic!("{factors:?}"),
            }
        }
    }

    #[test]
    fn cpu_use_moves_from_the_request_to_what_is_seen() {
        let mut durations = Durations::default();
        assert_eq!(durations.cpu("sort/map", 1000), 1000);
        (0..9).for_each(|_| durations.record_cpu("sort/map", 1000, 500));
        assert_eq!(durations.cpu("sort/map", 1000), 550);
        assert_eq!(durations.cpu("sort/map", 4000), 4000, "a new request means a different task");
    }

    #[test]
    fn nonsense_is_ignored_and_the_size_is_bounded() {
        let mut durations = Durations::default();
        [0.0, -1.0, f64::NAN, 1e300].into_iter().for_each(|took| finish(&mut durations, set(0, None), "n", took));
        assert_eq!(durations, Durations::default());

        for workload in 0..40_000 {
            let kind = format!("kind-{}", workload / 200);
            finish(&mut durations, SetKey { kind: &kind, workload, stated: None }, &format!("n{workload}"), 10.0);
        }
        assert!(durations.kinds.values().map(Kind::records).sum::<usize>() <= MOST_RECORDS);
        assert!(durations.kinds.contains_key("kind-199") && !durations.kinds.contains_key("kind-0"));
    }
}
