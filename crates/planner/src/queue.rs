//! Puts waiting work in order. Kubernetes' priority outranks every queue.

use wattplan_model::Seconds;

use crate::plan::Level;
use crate::problem::Problem;
use crate::schedule::Schedule;

/// Groups that are placed together.
pub(crate) struct SubQueue {
    pub priority: i32,
    /// EATSD's level, whose class of hosts is tried first. Pods and the other queues have none.
    pub level: Option<Level>,
    pub groups: Vec<usize>,
}

pub(crate) struct QueuedWork {
    /// In the order in which they are served.
    pub sub_queues: Vec<SubQueue>,
    /// By host, EATSD's class.
    pub classes: Vec<Level>,
}

/// What a queue knows of a set. Its tasks share these, so sets are ranked, not tasks.
#[derive(Clone, Copy)]
pub(crate) struct Entry {
    pub group: usize,
    /// All of its waiting work, in millicore-seconds at speed 1.
    pub length: f64,
    /// One task's duration at speed 1.
    pub burst: Seconds,
    pub waited: Seconds,
    /// The time until it must have ended, and until its latest safe start. Infinite without a deadline.
    pub due: Seconds,
    pub latest: Seconds,
}

/// An order for the sets of one priority.
pub(crate) trait QueueOrder {
    /// By host, the level whose work it suits, if the order has levels.
    fn classes(&self, _batch: &Problem) -> Vec<Level> {
        Vec::new()
    }

    /// Lists of groups, each with its level, in the order in which they are served. The oldest entry comes first.
    fn order(&mut self, problem: &Problem, entries: Vec<Entry>, classes: &[Level]) -> Vec<(Option<Level>, Vec<usize>)>;
}

/// Serves the entry with the lowest figure first.
pub(crate) struct LowestFirst(pub fn(&Entry) -> Seconds);

impl QueueOrder for LowestFirst {
    fn order(&mut self, _: &Problem, mut entries: Vec<Entry>, _: &[Level]) -> Vec<(Option<Level>, Vec<usize>)> {
        entries.sort_by(|a, b| self.0(a).total_cmp(&self.0(b)));
        vec![(None, entries.iter().map(|entry| entry.group).collect())]
    }
}

impl QueuedWork {
    pub fn new(problem: &Problem, schedule: &Schedule, queue: &mut dyn QueueOrder) -> Self {
        let priority = |&group: &usize| problem.groups[group].spec.priority;
        let mut groups: Vec<usize> = (0..problem.groups.len()).collect();
        groups.sort_by_key(|group| std::cmp::Reverse(priority(group)));
        let has_tasks = problem.groups.iter().any(|group| group.set.is_some());
        let classes = if has_tasks { queue.classes(problem) } else { Vec::new() };
        let mut sub_queues = Vec::new();
        for peers in groups.chunk_by(|a, b| priority(a) == priority(b)) {
            let priority = priority(&peers[0]);
            let (pod_sets, mut pods): (Vec<usize>, _) =
                peers.iter().partition(|&&group| problem.groups[group].set.is_some());
            // Pods go first, since kube-scheduler binds them whatever we plan, and the hardest to fit lead.
            pods.sort_by_key(|&group| {
                let group = &problem.groups[group];
                (
                    problem.classes[group.class].host_set.len(),
                    group.extras.is_empty(),
                    std::cmp::Reverse(group.request()),
                )
            });
            sub_queues.push(SubQueue { priority, level: None, groups: pods });
            let entries = pod_sets.into_iter().map(|index| {
                let group = &problem.groups[index];
                // Work that fits nowhere delays no other.
                let fitting = group.ranges.clone().filter(|&range| !schedule.windows[range].is_stuck);
                let items: usize = fitting.map(|range| problem.ranges[range].len()).sum();
                Entry {
                    group: index,
                    length: group.work() * items as f64,
                    burst: group.expected,
                    waited: (problem.now - group.created).max(0.0),
                    due: group.due,
                    latest: schedule.durations[index].latest,
                }
            });
            let mut entries: Vec<Entry> = entries.collect();
            entries.sort_by(|a, b| b.waited.total_cmp(&a.waited));
            let ordered = queue.order(problem, entries, &classes).into_iter();
            sub_queues.extend(ordered.map(|(level, groups)| SubQueue { priority, level, groups }));
        }
        sub_queues.retain(|sub_queue| !sub_queue.groups.is_empty());
        Self { sub_queues, classes }
    }

    pub fn groups(&self) -> impl Iterator<Item = usize> {
        self.sub_queues.iter().flat_map(|sub_queue| &sub_queue.groups).copied()
    }
}

impl Level {
    /// The classes of hosts that a queue of this level is tried on: its own, and then one more each time, nearest first.
    pub(crate) fn widening(self) -> impl Iterator<Item = Vec<Self>> {
        let mut nearest = Self::ALL;
        nearest.sort_by_key(|&other| ((other as i32 - self as i32).abs(), std::cmp::Reverse(other)));
        (1..=nearest.len()).map(move |count| nearest[..count].to_vec())
    }
}
