//! Writes a finished greedy placement down as a plan: what starts, why the rest waits, and how each workload will fare.

use rustc_hash::FxHashMap;
use wattplan_model::Seconds;

use crate::greedy::GreedyPlacer;
use crate::outlook::outlooks;
use crate::placement::UNPLACED;
use crate::plan::{Placement, Plan, Start, Wait, Waiting};
use crate::policy::{Objective, Policy};
use crate::problem::{HostSet, ItemId, barred};
use crate::queue::QueuedWork;
use crate::schedule::Schedule;
use crate::snapshot::Snapshot;

/// Held work is looked at again at least this often, since prices move as time passes.
const LONGEST_SLEEP: Seconds = 60.0;

pub(crate) fn write(
    snapshot: &Snapshot,
    policy: &Policy,
    placer: &mut GreedyPlacer,
    schedule: &Schedule,
    queued: &QueuedWork,
) -> Plan {
    let problem = placer.state.problem;
    let mut waiting = waiting(placer, schedule);
    waiting.extend(barred(snapshot, policy.all_at_once));
    let held = waiting
        .iter()
        .filter_map(|waiting| if let Wait::Held { until, .. } = waiting.reason { Some(until) } else { None });
    let wake_at = held.reduce(f64::min).map(|until| until.clamp(problem.now + 1.0, problem.now + LONGEST_SLEEP));
    let placements = placer.order.iter().map(|&item| {
        let window = schedule.windows[problem.ranges.partition_point(|range| range.end <= item)];
        let reason = match (window.is_held(), window.may_hold) {
            (true, _) => Start::CheapRoom,
            (false, true) if window.gains_nothing => Start::NoGain,
            (false, true) => Start::LatestStart,
            (false, false) => Start::AtOnce,
        };
        Placement { work: problem.items[item].work, node: problem.host(placer.state.host_of(item)).id, reason }
    });
    let outlooks = outlooks(snapshot, placer, schedule, queued);
    Plan { placements: placements.collect(), waiting, outlooks, wake_at, ..Plan::default() }
}

fn waiting(placer: &mut GreedyPlacer, schedule: &Schedule) -> Vec<Waiting> {
    let problem = placer.state.problem;
    let mut all: Vec<Waiting> = Vec::new();
    // A long queue is mostly a few sizes that fit nowhere, each for the same reasons.
    let mut known: FxHashMap<(HostSet, [i64; 3]), Wait> = FxHashMap::default();
    for (index, group) in problem.groups.iter().enumerate() {
        let first = all.len();
        let mut allowed = group.limit - placer.started[index];
        for range in group.ranges.clone() {
            let Some(item) = problem.ranges[range].clone().find(|&item| placer.state.host_of(item) == UNPLACED) else {
                continue;
            };
            let window = schedule.windows[range];
            let reason = if allowed == 0 {
                Wait::Parallelism
            } else if placer.withdrawn[index] {
                Wait::TooFewFit
            } else if window.is_held() {
                Wait::Held {
                    until: problem.now + window.latest,
                    signal: problem.weights.kind.filter(|_| window.signal_wait > 0.0),
                }
            } else if !problem.items[item].host_set.is_small() && placer.is_full_for(item) {
                known
                    .entry((problem.items[item].host_set, group.request()))
                    .or_insert_with(|| no_room(placer, item))
                    .clone()
            } else {
                no_room(placer, item)
            };
            let unplaced = (item..problem.ranges[range].end).filter(|&item| placer.state.host_of(item) == UNPLACED);
            let mut work = unplaced.map(|item| problem.items[item].work);
            if matches!(reason, Wait::NoRoom { .. }) {
                // Only as many lack room as the workload's parallelism would let start.
                allowed -= note(&mut all, first, reason, work.by_ref().take(allowed));
                note(&mut all, first, Wait::Parallelism, work);
            } else {
                note(&mut all, first, reason, work);
            }
            if window.is_held() && problem.items[item].home() == problem.classes[group.class].host_set {
                let held = all[first..].iter_mut().filter(|it| matches!(it.reason, Wait::Held { .. }));
                held.for_each(|it| it.bid = Some(window.price));
            }
        }
    }
    all
}

fn no_room(placer: &GreedyPlacer, item: ItemId) -> Wait {
    let problem = placer.state.problem;
    match problem.objective == Objective::Makespan
        && problem.candidates(item).iter().any(|&host| placer.offer(item, host).is_some())
    {
        true => Wait::BetterNodeBusy,
        false => Wait::NoRoom { obstacles: placer.obstacles(item) },
    }
}

/// Adds work to the entry from `first` on that has its reason, or to a new one. Returns how much there was.
fn note(
    all: &mut Vec<Waiting>,
    first: usize,
    reason: Wait,
    work: impl Iterator<Item = crate::snapshot::Work>,
) -> usize {
    let mut work = work.peekable();
    if work.peek().is_none() {
        return 0;
    }
    let same = all[first..].iter_mut().position(|entry| match (&mut entry.reason, &reason) {
        (Wait::Held { until, .. }, Wait::Held { until: other, .. }) => {
            *until = until.min(*other);
            true
        }
        (known, reason) => known == reason,
    });
    let at = same.map_or(all.len(), |at| first + at);
    if same.is_none() {
        all.push(Waiting { work: Vec::new(), reason, bid: None });
    }
    let before = all[at].work.len();
    all[at].work.extend(work);
    all[at].work.len() - before
}
