//! Replays a plan against the snapshot, one placement at a time, as kube-scheduler's filters would.
//! It shares no state with the search, so a fault in incremental bookkeeping cannot hide from it.

mod moves;
mod neighbours;
mod power;

use rustc_hash::{FxHashMap, FxHashSet};
use wattplan_model::{NodeId, Obstacle, Resources, obstacle};

use crate::plan::{Fault, Placement, Plan, Violation, Wait};
use crate::policy::Policy;
use crate::snapshot::{Snapshot, Work};
use moves::check_moves;
use neighbours::Neighbours;

/// Checks a plan's placements, moves and switches against every hard rule.
pub fn check(snapshot: &Snapshot, policy: &Policy, plan: &Plan) -> Result<(), Violation> {
    check_placements(snapshot, policy, &plan.placements)?;
    check_min_counts(snapshot, &plan.placements)?;
    check_moves(snapshot, policy, plan)?;
    power::check_power(snapshot, plan)
}

fn check_placements(snapshot: &Snapshot, policy: &Policy, placements: &[Placement]) -> Result<(), Violation> {
    let neighbours = Neighbours::new(snapshot, placements);
    let (seen, requested, started) = Default::default();
    let mut checker = Checker { snapshot, policy, seen, requested, started, neighbours };
    placements.iter().enumerate().try_for_each(|(at, placement)| {
        checker.admit(placement).map_err(|fault| Violation { place: at, work: placement.work.name(snapshot), fault })
    })
}

fn check_min_counts(snapshot: &Snapshot, placements: &[Placement]) -> Result<(), Violation> {
    // By set: how many more must start, and the place of the first that does.
    let mut missing = FxHashMap::default();
    for (place, placement) in placements.iter().enumerate() {
        if let Work::Task { workload, set, .. } = placement.work
            && let least @ 2.. = snapshot.workloads[workload].pod_sets[set].least_to_start()
        {
            let (count, _) = missing.entry((workload, set)).or_insert((least, place));
            *count = count.saturating_sub(1);
        }
    }
    let first = missing.into_values().filter(|&(count, _)| count > 0).map(|(_, place)| place).min();
    first.map_or(Ok(()), |place| {
        Err(Violation { place, work: placements[place].work.name(snapshot), fault: Fault::MustWait(Wait::TooFewFit) })
    })
}

struct Checker<'a> {
    snapshot: &'a Snapshot,
    policy: &'a Policy,
    seen: FxHashSet<Work>,
    requested: FxHashMap<NodeId, Resources>,
    /// By workload.
    started: FxHashMap<usize, u32>,
    neighbours: Option<Neighbours<'a>>,
}

impl Checker<'_> {
    fn admit(&mut self, placement: &Placement) -> Result<(), Fault> {
        if !self.seen.insert(placement.work) {
            return Err(Fault::PlacedTwice);
        }
        self.may_start(placement.work).map_err(Fault::MustWait)?;
        self.fits(placement)
            .map_err(|obstacle| Fault::Unfit(self.snapshot.nodes[placement.node].name.clone(), obstacle))
    }

    fn may_start(&mut self, work: Work) -> Result<(), Wait> {
        let Work::Task { workload: index, set, .. } = work else { return Ok(()) };
        let workload = &self.snapshot.workloads[index];
        let active = self.started.entry(index).or_insert_with(|| workload.pod_sets.iter().map(|set| set.active).sum());
        *active += 1;
        if workload.suspended {
            Err(Wait::Suspended)
        } else if !self.policy.all_at_once
            && let Some(earlier) = workload.awaited_by(set)
        {
            Err(Wait::EarlierSet(earlier.name.clone()))
        } else if workload.parallelism.is_some_and(|cap| *active > cap) {
            Err(Wait::Parallelism)
        } else {
            Ok(())
        }
    }

    fn fits(&mut self, &Placement { work, node: id, .. }: &Placement) -> Result<(), Obstacle> {
        let (node, spec) = (&self.snapshot.nodes[id], work.spec(self.snapshot));
        obstacle(node, &spec.nodes).map_or(Ok(()), Err)?;
        if let Work::Task { workload, set, task } = work {
            let set = &self.snapshot.workloads[workload].pod_sets[set];
            if set.waiting[task].data.as_ref().is_some_and(|data| data.binds(set.locality) && !data.is_on(node)) {
                return Err(Obstacle::Locality);
            }
        }
        let requested = self.requested.entry(id).or_insert_with(|| node.residents.requested().clone());
        if let Some(resource) = node.allocatable.shortage(requested, &spec.requests) {
            return Err(Obstacle::Insufficient(resource.into()));
        }
        requested.add(&spec.requests);
        self.neighbours.as_mut().map_or(Ok(()), |neighbours| neighbours.admit(spec, id))
    }
}
