//! One cycle: when work starts, where it runs, which nodes are on, and what moves.

use wattplan_model::{NodeId, Seconds};

use crate::check::check;
use crate::disruption::rebalance;
use crate::greedy::{GreedyPlacer, Line};
use crate::papers::{Chs, Eatsd, EnergyGa, PermutationGa, Swarm};
use crate::placement::PlacementState;
use crate::plan::{Plan, SearchReport};
use crate::policy::{Objective, Policy, Queue, Solver, Stop};
use crate::problem::Problem;
use crate::queue::{LowestFirst, QueueOrder, QueuedWork};
use crate::schedule::Schedule;
use crate::search::{Improver, Tuning};
use crate::snapshot::{Memory, Snapshot, Work};
use crate::{decisions, power, search};

/// After this many violations in one plan, all that follows the next is dropped unchecked.
const MOST_VIOLATIONS: usize = 16;
/// Under `makespan`, each host lengthens the line of tasks that a cycle plans by this many.
const LINE_PER_HOST: usize = 8;
/// How soon a plan from which something was dropped is made again.
const REPLAN_DELAY: Seconds = 1.0;

/// Plans one cycle. The plan has passed [`check`].
pub fn cycle(snapshot: &Snapshot, policy: &Policy, seed: u64, stop: Stop) -> Plan {
    let plan_on = |nodes_as: &Snapshot| {
        let (mut plan, mut memory) = Cycle::new(nodes_as, policy, seed).start_work(stop);
        plan.power = power::decide(snapshot, policy, &plan, &mut memory.daily);
        Plan { memory, ..plan }
    };
    let mut plan = plan_on(snapshot);
    // A pod on a node that this very plan begins to drain would only have to be moved again.
    if let Some(draining) = power::with_new_drains(snapshot, &plan) {
        plan = plan_on(&draining);
    }
    (plan.moves, plan.refused) = rebalance(snapshot, policy, &plan, seed);
    drop_violations(snapshot, policy, &mut plan);
    plan
}

/// The node that `cycle`'s search gives each piece of work. Under `makespan` that is all waiting work,
/// most of which must wait its turn there.
pub fn assign(snapshot: &Snapshot, policy: &Policy, seed: u64, stop: Stop, tuning: &Tuning) -> Vec<(Work, NodeId)> {
    let mut cycle = Cycle::new(snapshot, policy, seed);
    let (problem, mut schedule) = cycle.schedule();
    let queued = cycle.queue(&problem, &schedule);
    let (placer, _) = cycle.place(&problem, &mut schedule, &queued, stop, tuning);
    placer.order.iter().map(|&item| (problem.items[item].work, problem.host(placer.state.host_of(item)).id)).collect()
}

struct Cycle<'a> {
    snapshot: &'a Snapshot,
    policy: &'a Policy,
    seed: u64,
    memory: Memory,
}

impl<'a> Cycle<'a> {
    fn new(snapshot: &'a Snapshot, policy: &'a Policy, seed: u64) -> Self {
        let mut memory = snapshot.memory.clone();
        memory.demand.observe(snapshot.now, &snapshot.workloads);
        Self { snapshot, policy, seed, memory }
    }

    /// What starts now, and where.
    fn start_work(mut self, stop: Stop) -> (Plan, Memory) {
        let (problem, mut schedule) = self.schedule();
        let queued = self.queue(&problem, &schedule);
        let (mut placer, search) = self.place(&problem, &mut schedule, &queued, stop, &Tuning::default());
        if self.policy.objective == Objective::Makespan {
            placer = placer.in_turn(&queued);
        }
        let pods = placer.order.iter().map(|&item| problem.group_of(item)).filter(|group| group.estimate.is_none());
        self.memory.recent_pods.add(problem.now, pods.map(|group| group.load).sum());
        (Plan { search, ..decisions::write(self.snapshot, self.policy, &mut placer, &schedule, &queued) }, self.memory)
    }

    /// When: how long each piece of work may wait, and what it would pay to start sooner.
    fn schedule(&self) -> (Problem<'a>, Schedule) {
        let &Policy { objective, hold, all_at_once, .. } = self.policy;
        let mut problem = Problem::new(self.snapshot, objective, all_at_once);
        let holds = hold && !all_at_once && problem.objective == Objective::Energy;
        let schedule = Schedule::new(&mut problem, self.snapshot, holds.then_some(&self.memory.demand));
        (problem, schedule)
    }

    /// In what order work is served.
    fn queue(&mut self, problem: &Problem, schedule: &Schedule) -> QueuedWork {
        let order: &mut dyn QueueOrder = match self.policy.queue {
            Queue::Eatsd => &mut Eatsd { weights: &mut self.memory.weights, seed: self.seed },
            Queue::Chs => &mut Chs,
            Queue::Edf => &mut LowestFirst(|entry| entry.due),
            Queue::Fcfs => &mut LowestFirst(|entry| -entry.waited),
            Queue::Sjf => &mut LowestFirst(|entry| entry.burst),
            Queue::Ljf => &mut LowestFirst(|entry| -entry.burst),
        };
        QueuedWork::new(problem, schedule, order)
    }

    /// Where: the greedy placement of the work that is due, improved by search, and then the held work that may start.
    fn place<'b>(
        &self,
        problem: &'b Problem,
        schedule: &mut Schedule,
        queued: &QueuedWork,
        stop: Stop,
        tuning: &Tuning,
    ) -> (GreedyPlacer<'b>, SearchReport) {
        // Under `makespan`, the tasks that wait their turn are planned again in every cycle. So they add nothing to its
        // budget, and a quicker cycle lines up fewer of them.
        let each_turn = stop.evaluations_per_task.filter(|_| self.policy.objective == Objective::Makespan);
        let least_line = each_turn.map(|each| (each as usize).saturating_add(LINE_PER_HOST * problem.hosts.len()));
        let mut placer = self.place_due(problem, schedule, queued, least_line);
        let (kept, mut stop) = (placer.kept_hosts(), stop);
        if let Some(each) = each_turn {
            // The end of a line that was cut short is not the end of the work, so there is nothing to search for.
            let starts = if placer.is_line_cut() { 0 } else { placer.in_turn(queued).order.len() };
            stop.evaluations = Some(each.saturating_mul(starts as u64).min(stop.evaluations.unwrap_or(u64::MAX)));
        }
        // A lone item has been priced on every host, with an eye to what follows it, which a search has not.
        let solver =
            if placer.order.len() > 1 && stop.evaluations != Some(0) { self.policy.solver } else { Solver::Greedy };
        let search = search::improve(&mut placer.state, kept, improvers(solver), tuning, self.seed, stop);
        placer.start_leftovers(queued, schedule);
        placer.start_cheap(schedule);
        placer.start_on_unknown_curves(schedule);
        if !self.memory.demand.expects_more_than(&self.snapshot.workloads) {
            placer.start_if_nothing_will_change(schedule);
        }
        (placer, search)
    }

    /// Begins again without a set of which too few pods fit together, so that it keeps room from no other.
    fn place_due<'b>(
        &self,
        problem: &'b Problem,
        schedule: &mut Schedule,
        queued: &QueuedWork,
        least_line: Option<usize>,
    ) -> GreedyPlacer<'b> {
        let mut withdrawn = vec![false; problem.groups.len()];
        loop {
            let is_queued = self.policy.objective == Objective::Makespan;
            let mut placer = GreedyPlacer::new(if is_queued {
                PlacementState::in_line(problem)
            } else {
                PlacementState::new(problem)
            });
            placer.withdrawn = withdrawn;
            if !self.snapshot.pods.is_empty() {
                placer.following = self.memory.recent_pods.expected(problem.now);
            }
            placer.line = least_line.map(|least| Line::new(problem, least));
            placer.start_due(queued, schedule);
            let Some(group) = placer.incomplete_group() else { return placer };
            withdrawn = placer.withdrawn;
            withdrawn[group] = true;
        }
    }
}

fn improvers(solver: Solver) -> &'static [(Solver, &'static dyn Improver)] {
    match solver {
        Solver::Greedy => &[],
        Solver::Auto => &[(Solver::Ga, &EnergyGa), (Solver::Flpso, &Swarm::Fuzzy)],
        Solver::Ga => &[(Solver::Ga, &EnergyGa)],
        Solver::Flpso => &[(Solver::Flpso, &Swarm::Fuzzy)],
        Solver::Sapso => &[(Solver::Sapso, &Swarm::Annealing)],
        Solver::PermutationGa => &[(Solver::PermutationGa, &PermutationGa)],
    }
}

/// Drops each placement, move and switch that breaks a rule, and has the next cycle come soon.
fn drop_violations(snapshot: &Snapshot, policy: &Policy, plan: &mut Plan) {
    for dropped in 0.. {
        let Err(violation) = check(snapshot, policy, plan) else { return };
        match violation.place.checked_sub(plan.placements.len()) {
            Some(place) if place < plan.moves.len() => drop(plan.moves.remove(place)),
            Some(place) => plan.power[place - plan.moves.len()].switch = None,
            None if dropped < MOST_VIOLATIONS => drop(plan.placements.remove(violation.place)),
            None => plan.placements.truncate(violation.place),
        }
        plan.violation.get_or_insert(violation);
        plan.wake_at = Some(snapshot.now + REPLAN_DELAY);
    }
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;

    use wattplan_model::{Node, PendingPod, PodSpec, Profile, Resources};

    use super::*;
    use crate::plan::{Placement, Start};

    #[test]
    fn a_violation_costs_only_its_own_placement_and_brings_the_next_cycle_forward() {
        let room = Resources { pods: 9, ..Resources::pod(4000, 0) };
        let node = Arc::new(Node::new("only", room, Arc::new(Profile::generic(4000, None))));
        let pod = |cpu| {
            PendingPod::new("", Arc::new(PodSpec { requests: Resources::pod(cpu, 0), ..PodSpec::default() }), 0.0)
        };
        let snapshot = Snapshot { nodes: vec![node], pods: [1000, 5000, 1000].map(pod).into(), ..Snapshot::default() };
        let placed = |pod| Placement { work: Work::Pod { pod }, node: 0, reason: Start::AtOnce };
        let mut plan = Plan { placements: [0, 1, 2].map(placed).into(), ..Plan::default() };
        drop_violations(&snapshot, &Policy::default(), &mut plan);
        assert_eq!((plan.placements, plan.wake_at), ([0, 2].map(placed).into(), Some(1.0)));
        assert!(plan.violation.unwrap().to_string().contains("insufficient cpu"));
    }
}
