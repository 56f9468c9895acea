//! The controllers. They are synchronous and only decide: each input gives a list of actions for the executor.

mod action;
mod conditions;
mod context;
mod cycle;
mod disruption;
mod history;
mod holds;
mod node_health;
mod power;
mod profiles;
mod signals;
#[cfg(test)]
mod tests;
mod workloads;

use std::mem;
use std::sync::Arc;

use rustc_hash::FxHashSet;
use wattplan_api::EnergySignal;
use wattplan_cache::{Cache, Key};
use wattplan_forecast::DailyDemand;
use wattplan_model::Time;
use wattplan_planner::Memory;

use self::context::{Context, backoff};
use self::disruption::Disruption;
use self::holds::Holds;
use self::node_health::NodeHealth;
use self::power::Switching;
use self::profiles::Profiles;
use self::signals::Signals;
use self::workloads::Workloads;
use crate::sources::Round;
use crate::telemetry::Metrics;

pub use self::action::{Action, ApiError, Reply, Write};
pub use self::context::{RETRIES, Settings};
pub use self::cycle::Cycle;
pub use self::disruption::MoveRecord;
pub use self::history::History;
pub use self::power::{Phase, PowerRecord, Step};
pub use self::signals::Fetched;
pub use self::workloads::{Created, Launch, StatusWrite, WriteResult, Written};

pub enum Input {
    /// Take in what has changed in the cache, and reconcile the jobs that need it.
    Changes,
    /// What no watch announces. It comes every second, and on a quiet cluster finds nothing to do.
    Tick,
    Requeued(Key),
    Reply(Reply),
    Planned(Box<Cycle>),
    Measured(Round),
    Fetched(Box<Fetched>),
    /// What an earlier operator had learned, the moves that it had under way, and the nodes that it switched.
    Loaded(History, Vec<MoveRecord>, Vec<PowerRecord>),
}

pub struct Controllers {
    cx: Context,
    workloads: Workloads,
    holds: Holds,
    switching: Switching,
    disruption: Disruption,
    profiles: Profiles,
    signals: Signals,
    node_health: NodeHealth,
    memory: Memory,
    /// In shadow mode, the work that the last plan would have placed.
    shadowed: FxHashSet<String>,
    /// Nothing more is started or moved.
    is_stopping: bool,
}

impl Controllers {
    /// The cache must hold the whole cluster.
    pub fn new(cache: Cache, settings: Arc<Settings>, metrics: Arc<Metrics>, now: Time) -> Self {
        let (history, down, bmc_faults, actions, workloads, holds, switching, profiles, node_health, memory, shadowed) =
            Default::default();
        let disruption = Disruption::new(&metrics);
        let cx = Context {
            cache,
            history,
            settings,
            metrics,
            now,
            down,
            bmc_faults,
            in_doubt_until: now,
            replan_at: Some(now),
            actions,
        };
        Self {
            cx,
            workloads,
            holds,
            switching,
            disruption,
            profiles,
            signals: Signals::default(),
            node_health,
            memory,
            shadowed,
            is_stopping: false,
        }
    }

    pub fn handle(&mut self, input: Input, now: Time) -> Vec<Action> {
        let Self { cx, workloads, holds, switching, disruption, profiles, .. } = self;
        cx.now = now;
        match input {
            Input::Changes => self.reconcile(),
            Input::Tick => {
                self.node_health.expire(cx);
                if cx.cache.changes.admission {
                    holds.start_afresh(cx);
                }
                let at_risk = holds.check_deadlines(cx);
                workloads.tick(at_risk, cx);
                profiles.report_if_reshaped(cx);
                self.signals.tick(cx);
                if !self.is_stopping {
                    switching.tick(cx);
                }
            }
            Input::Requeued(job) => workloads.mark_dirty(job),
            Input::Reply(Reply::Evicted { owner, uid, result }) => disruption.take_answer(&owner, &uid, result, cx),
            Input::Reply(Reply::DryRun(job, pods)) if holds.awaits_dry_run(&job) => holds.end_dry_run(job, pods, cx),
            Input::Reply(Reply::Power(step, record, answer)) => switching.take_answer(&step, *record, answer, cx),
            Input::Reply(reply) => workloads.take_reply(reply, cx),
            Input::Fetched(fetched) => self.signals.take(*fetched, cx),
            Input::Planned(cycle) => self.commit(*cycle),
            Input::Measured(mut round) => {
                switching.note_round(&mut round, cx);
                profiles.measure(round, cx);
                workloads.record_usage(cx);
                disruption.note_samples(cx);
            }
            Input::Loaded(history, moves, nodes) => {
                switching.load(nodes);
                self.memory.daily = DailyDemand::clone(&history.daily);
                // If reading took long, moves may have begun meanwhile, and those matter more than old ones.
                let log = if *cx.history.moves == Default::default() { &history.moves } else { &cx.history.moves };
                cx.history = History { moves: log.clone(), ..history };
                holds.start_afresh(cx);
                self.reconcile();
                self.disruption.resume(moves, &self.workloads, &mut self.cx);
            }
        }
        if !self.is_stopping {
            self.workloads.create_pods(&mut self.cx);
        }
        mem::take(&mut self.cx.actions)
    }

    fn reconcile(&mut self) {
        let Self { cx, workloads, .. } = self;
        // A node that has just come back must not lose the pods that it has been given since.
        if !cx.down.is_empty() {
            cx.down = cx.cache.nodes.down();
        }
        workloads.reconcile(cx);
        self.holds.reconcile(cx);
        self.node_health.reconcile(cx);
        self.disruption.reconcile(workloads, cx);
        let affect_plan = mem::take(&mut cx.cache.changes.affect_plan);
        cx.replan_if(affect_plan);
    }

    /// The signals whose sources should be asked now. Give each answer back as [`Input::Fetched`].
    pub fn due_signals(&mut self) -> Vec<EnergySignal> {
        self.signals.due(&self.cx)
    }

    /// When a plan is wanted, which may be in the past.
    pub fn replan_at(&self) -> Option<Time> {
        self.cx.replan_at.filter(|_| !self.is_stopping)
    }

    /// What to plan on. Give it back as [`Input::Planned`] once it is solved.
    pub fn begin_cycle(&mut self, now: Time) -> Cycle {
        (self.cx.now, self.cx.replan_at) = (now, None);
        Cycle::new(&self.workloads, &self.holds, self.memory.clone(), self.disruption.take_turn(&self.cx), &self.cx)
    }

    /// A cycle has ended without a plan.
    pub fn retry_cycle(&mut self, at: Time) {
        self.cx.replan_by(at);
    }

    fn commit(&mut self, mut cycle: Cycle) {
        self.memory = mem::take(&mut cycle.plan.memory);
        self.cx.history.daily = Arc::new(self.memory.daily.clone());
        cycle.plan.wake_at.into_iter().for_each(|at| self.cx.replan_by(at));
        if self.is_stopping {
            return;
        }
        if cycle.rebalances {
            self.disruption.report_refusals(&cycle.snapshot, &cycle.plan, &mut self.cx);
        }
        self.switching.commit(&cycle.snapshot, &cycle.plan, &mut self.cx);
        // Nothing would come of a reservation, and it would distort every later plan.
        if self.cx.settings.shadow {
            return cycle.log_intents(&mut self.shadowed);
        }
        cycle.commit(&mut self.workloads, &mut self.holds, &mut self.cx);
        self.disruption.begin(&cycle.snapshot, &cycle.plan, &self.workloads, &mut self.cx);
    }

    /// From now on, only outcomes are recorded.
    pub fn stop(&mut self) {
        self.is_stopping = true;
    }

    /// Whether a crash now would lose an outcome, but for finalizers.
    pub fn is_ahead_of_record(&self) -> bool {
        self.workloads.running.values().any(|job| job.is_ahead_of_record())
    }

    pub fn cache(&mut self) -> &mut Cache {
        &mut self.cx.cache
    }

    pub fn history(&self) -> &History {
        &self.cx.history
    }

    /// A watch may be behind until then.
    pub fn doubt_watches(&mut self, until: Time) {
        self.cx.in_doubt_until = self.cx.in_doubt_until.max(until);
    }
}
