//! Decides which running pods to move, and where to: to relieve overloaded nodes, and to empty idle ones.

mod drain;
mod simulation;

mod lifted;
mod relieve;
mod rules;

use rand::SeedableRng;
use rand::seq::SliceRandom;
use rand_xoshiro::Xoshiro256PlusPlus;
use wattplan_model::{NodeId, Resident};

use self::lifted::Lifted;
use self::rules::EvictionRules;
use self::simulation::MoveSimulation;
use crate::plan::{Plan, Refused};
use crate::policy::{Objective, Policy, Rebalance};
use crate::problem::Problem;
use crate::snapshot::{Move, MoveReason, Snapshot};

/// A cycle looks closely at no more nodes than this, which bounds its time on a large cluster.
const MOST_SOURCES: usize = 16;

/// A node that pods should leave.
struct Source<'a> {
    node: NodeId,
    reason: MoveReason,
    /// Its pods that nothing forbids to move.
    pods: Vec<&'a Resident>,
}

/// The moves to begin once the plan's placements are made. With no node to relieve or empty, it costs one pass over the nodes.
pub(crate) fn rebalance(snapshot: &Snapshot, policy: &Policy, plan: &Plan, seed: u64) -> (Vec<Move>, Vec<Refused>) {
    let (hot, idle) = match policy.rebalance {
        Rebalance::Off => Default::default(),
        _ => (relieve::sources(snapshot), drain::sources(snapshot, plan, policy.rebalance)),
    };
    if hot.is_empty() && idle.is_empty() {
        return Default::default();
    }

    let (rules, mut refused) = (EvictionRules::new(snapshot, policy.moves), Vec::new());
    let hot = hot.into_iter().map(|node| (node, MoveReason::Overload));
    let nodes = hot.chain(idle.into_iter().map(|node| (node, MoveReason::Consolidation)));
    let sources = nodes.filter_map(|(node, reason)| rules.source(node, reason, &mut refused)).collect();
    let sources = shortlist(sources, seed ^ snapshot.now.to_bits());
    if sources.is_empty() {
        return (Vec::new(), refused);
    }

    // Whatever a search minimises, moves are priced in joules, since that is the unit of lost work.
    let lifted = Lifted::new(snapshot, &plan.placements, &sources);
    let problem = Problem::of((&lifted.cluster).into(), &lifted.pods, &[], Objective::Energy, false);
    let mut simulation = MoveSimulation::new(snapshot, &lifted, &problem, rules);
    for source in &sources {
        let steps = match source.reason {
            _ if !simulation.may_begin(source.node) => continue,
            MoveReason::Overload => relieve::steps(&mut simulation, source.node),
            MoveReason::Consolidation => drain::steps(&mut simulation, source.node),
        };
        simulation.begin(&steps, source.reason);
    }
    refused.append(&mut simulation.refused);
    (simulation.moves, refused)
}

/// The most pressing half of the list, and a random half so that nodes which cannot be helped block no others.
fn shortlist(mut sources: Vec<Source>, seed: u64) -> Vec<Source> {
    if sources.len() > MOST_SOURCES {
        sources[MOST_SOURCES / 2..].shuffle(&mut Xoshiro256PlusPlus::seed_from_u64(seed));
        sources.truncate(MOST_SOURCES);
        sources.sort_by_key(|source| source.reason != MoveReason::Overload);
    }
    sources
}
