//! The event loop: let time pass until something happens, ask the scheduler, and do as it says.

use wattplan_model::{Seconds, Time};
use wattplan_planner::{MoveLimits, Plan, Policy, Snapshot, Stop, Wait, cycle};

use crate::world::World;
use crate::{Autoscaler, Rule, Scenario, Schedule};

/// The planner is never woken sooner than this after its last cycle, so time always moves on.
const SHORTEST_SLEEP: Seconds = 0.1;
/// How often a scheduler that moves pods or switches nodes looks at a cluster in which nothing happens.
const ROUND: Seconds = 60.0;

/// At first, while most nodes change state, a slow pace is no more than this share of the time that has passed.
const EARLY_PACE: f64 = 0.05;

#[derive(Clone, Copy)]
pub enum Scheduler<'a> {
    /// `stop` gives the limits of a cycle that starts now.
    Planner {
        policy: &'a Policy,
        seed: u64,
        stop: &'a (dyn Fn() -> Stop + Sync),
    },
    Rule(Rule),
    Autoscaler(Autoscaler),
}

impl Scheduler<'_> {
    pub fn name(&self) -> &'static str {
        match self {
            Self::Planner { .. } => "wattplan",
            Self::Rule(rule) => rule.name(),
            Self::Autoscaler(autoscaler) => autoscaler.name(),
        }
    }

    fn plan(&self, snapshot: &Snapshot, round: u64) -> Plan {
        match self {
            Self::Planner { policy, seed, stop } => cycle(snapshot, policy, seed.wrapping_add(round), stop()),
            Self::Rule(rule) => rule.plan(snapshot, false),
            Self::Autoscaler(autoscaler) => autoscaler.plan(snapshot),
        }
    }
}

/// Work is left, and nothing more will happen.
#[derive(Clone, Debug, PartialEq, thiserror::Error)]
#[error("{work} can never run under {scheduler}: {reason}")]
pub struct Stuck {
    pub scheduler: &'static str,
    pub work: String,
    pub reason: String,
}

/// Replays the scenario until its end, or that of its last task. `progress` is told how many more tasks have ended.
pub fn replay(scenario: &Scenario, scheduler: Scheduler, mut progress: impl FnMut(usize)) -> Result<Schedule, Stuck> {
    match replay_until_stuck(scenario, scheduler, |_, ended| progress(ended)) {
        (schedule, None) => Ok(schedule),
        (_, Some(stuck)) => Err(stuck),
    }
}

/// The same, with the schedule of all that could run. `progress` is told the time too.
pub(crate) fn replay_until_stuck(
    scenario: &Scenario,
    scheduler: Scheduler,
    mut progress: impl FnMut(Time, usize),
) -> (Schedule, Option<Stuck>) {
    let mut world = World::new(scenario, matches!(scheduler, Scheduler::Planner { .. }));
    let (mut now, mut round, end) = (0.0, 0, scenario.end());
    let limits = if let Scheduler::Planner { policy, .. } = scheduler { policy.moves } else { MoveLimits::default() };
    let makes_rounds =
        !matches!(scheduler, Scheduler::Rule(_)) && (scenario.has_control() || !scenario.services().is_empty());
    loop {
        progress(now, world.advance(now));
        let (mut wake_at, mut holds) = (None, false);
        let is_running = now < end;
        if world.has_ready_work() || makes_rounds && is_running {
            let plan = scheduler.plan(world.snapshot(), round);
            round += 1;
            wake_at = plan.wake_at.map(|at| at.max(now + SHORTEST_SLEEP));
            holds = plan.waiting.iter().any(|waiting| matches!(waiting.reason, Wait::Held { .. }));
            world.carry_out(plan, &limits);
        }
        if makes_rounds && is_running {
            (wake_at, holds) =
                (Some(wake_at.unwrap_or(Time::INFINITY).min((now / ROUND).floor() * ROUND + ROUND)), true);
        }
        let next = match (world.next_event(), wake_at) {
            (Some(event), _) => wake_at.map_or(event, |at| at.min(event)),
            (None, Some(at)) if holds => at,
            (None, _) => {
                let stuck = world.has_stuck_work().then(|| stuck(world.snapshot(), scheduler));
                return (world.into_schedule(), stuck);
            }
        };
        now = next.max(now + scenario.pace.min(ROUND.max(now * EARLY_PACE)));
    }
}

/// A rule gives no reasons, but it obeys the same hard rules as the planner, which does.
fn stuck(snapshot: &Snapshot, scheduler: Scheduler) -> Stuck {
    let plan = cycle(snapshot, &Policy { hold: false, ..Policy::default() }, 0, Stop::QUICK);
    let blocked = plan.waiting.iter().find(|waiting| !matches!(waiting.reason, Wait::EarlierSet(_)));
    let (work, reason) = match blocked {
        Some(waiting) => (waiting.work[0].name(snapshot), waiting.reason.to_string()),
        None => ("some work".to_owned(), "it fits, but is never started".to_owned()),
    };
    Stuck { scheduler: scheduler.name(), work, reason }
}
