//! The operator's loop. It alone owns the jobs, and never waits: plans and writes run beside it, and report back.

mod chores;
mod conditions;
mod findings;
mod history;
mod jobs;
mod learner;
mod ledger;
mod manifest;
mod meter;
mod planning;
mod profiles;
mod rebalancer;
mod refusals;
mod run;
mod sampler;
mod timers;

use std::collections::VecDeque;
use std::mem;
use std::sync::Arc;
use std::time::Duration;

use rustc_hash::{FxHashMap, FxHashSet};
use tokio::sync::Semaphore;
use tokio::task::{JoinError, JoinSet};
use tokio::time::{Instant, sleep_until};
use wattplan_planner::model::{Name, Seconds, Time};
use wattplan_planner::{Memory, Policy, Stop};

use self::chores::Chores;
use self::findings::Findings;
use self::jobs::Jobs;
pub use self::learner::{Learner, Learning};
use self::planning::Cycle;
use self::rebalancer::Rebalancer;
use self::run::{Created, Written};
use self::timers::Timers;
use crate::cluster::{Cluster, JobRef, Key, Version, Writer, now};
use crate::telemetry::{Health, Metrics};

const TICK: Duration = Duration::from_secs(1);
/// A pass is followed by a rest of this many times its length, in which news gathers.
const PASS_REST: u32 = 10;
/// The same for a cycle, up to `TICK`, unless kube-scheduler is waiting for the next.
const CYCLE_REST: u32 = 2;
/// A search that is this far past its time limit hangs.
const OVERRUN: Duration = Duration::from_secs(120);
const CREATES_IN_FLIGHT: usize = 64;
const STATUS_WRITES_IN_FLIGHT: usize = 16;

pub struct Settings {
    pub policy: Policy,
    pub seed: u64,
    /// The limits of a search that starts now.
    pub stop: Box<dyn Fn() -> Stop + Send + Sync>,
    /// Plan, but write nothing.
    pub shadow: bool,
    /// Keep each task's pod until its outcome is recorded.
    pub finalizer: bool,
    /// Create a task's pod on its node, where kube-scheduler has nothing to add.
    pub direct_start: bool,
    pub lost_node_timeout: Seconds,
    /// How long a replacement has to become Ready, once the evicted pod has gone.
    pub move_timeout: Seconds,
}

/// What every step of the loop needs.
struct Context {
    cluster: Arc<Cluster>,
    settings: Arc<Settings>,
    metrics: Arc<Metrics>,
    chores: Chores,
    history: history::Shared,
    /// Unset until the first round of samples.
    findings: Option<Arc<Findings>>,
    now: Time,
    /// The nodes that hold tasks and are unready or gone, and since when.
    down: FxHashMap<Name, Time>,
    /// A step has changed what could start.
    replan: bool,
    /// When the step that is under way wants to be repeated.
    again_at: Option<Time>,
}

impl Context {
    /// Whether a time has come. If not, the step that asks is repeated then.
    fn is_past(&mut self, time: Time) -> bool {
        if self.now < time {
            self.again_at = Some(self.again_at.map_or(time, |other| other.min(time)));
        }
        self.now >= time
    }
}

/// The wait after this many failures in a row: from 1 s, doubling to about a minute.
fn backoff(failures: u32) -> Seconds {
    f64::from(1 << failures.saturating_sub(1).min(6))
}

enum Reply {
    Created(JobRef, Created),
    Rehearsed(JobRef, Result<(), String>),
    Written(JobRef, Written),
}

pub struct Operator {
    cx: Context,
    writer: Writer,
    health: Arc<Health>,
    jobs: Jobs,
    /// The jobs to tend in the next pass, and those to tend later.
    due: FxHashSet<Key>,
    timers: Timers,
    /// There is news for the next pass.
    stirred: bool,
    next_pass: Instant,
    next_tick: Instant,

    requests: JoinSet<Reply>,
    creating: usize,
    /// The jobs that may have pods to create. They take turns, so that a large one delays no other.
    turns: VecDeque<Key>,
    in_turn: FxHashSet<Key>,
    status_permits: Arc<Semaphore>,

    /// The cycle under way, if there is one, with its start and its time limit.
    planning: JoinSet<Cycle>,
    cycle_span: (Instant, Option<Instant>),
    next_cycle: Instant,
    hurried: bool,
    replan_at: Option<Time>,
    memory: Memory,
    /// In shadow mode, the work that the last plan would have placed.
    shadowed: FxHashSet<String>,

    /// The versions of the nodes' shape and of the catalog that have been acted on.
    seen: (Option<Version>, u64),
    meters: JoinSet<()>,
    learner: Learner,
    rebalancer: Rebalancer,
}

impl Operator {
    /// The cluster's watches must have listed everything. Dropping the operator ends all that it has under way.
    pub fn new(
        cluster: Arc<Cluster>,
        writer: Writer,
        learner: Learner,
        settings: Arc<Settings>,
        metrics: Arc<Metrics>,
        health: Arc<Health>,
    ) -> Self {
        let mut meters = JoinSet::new();
        meters.spawn(meter::meter(cluster.clone(), metrics.clone()));
        meters.spawn(meter::compare(cluster.clone(), metrics.clone()));
        let (chores, start) = (Chores::new((!settings.shadow).then(|| writer.clone())), Instant::now());
        let (down, seen) = (FxHashMap::default(), (None, cluster.state().catalog_version));
        let (history, rebalancer) = (learner.history.clone(), Rebalancer::new(writer.clone(), &metrics));
        Self {
            cx: Context {
                cluster,
                settings,
                metrics,
                chores,
                history,
                findings: None,
                now: now(),
                down,
                replan: true,
                again_at: None,
            },
            writer,
            health,
            jobs: Jobs::default(),
            due: FxHashSet::default(),
            timers: Timers::default(),
            stirred: true,
            next_pass: start,
            next_tick: start,
            requests: JoinSet::new(),
            creating: 0,
            turns: VecDeque::new(),
            in_turn: FxHashSet::default(),
            status_permits: Arc::new(Semaphore::new(STATUS_WRITES_IN_FLIGHT)),
            planning: JoinSet::new(),
            cycle_span: (start, None),
            next_cycle: start,
            hurried: false,
            replan_at: None,
            memory: Memory::default(),
            shadowed: FxHashSet::default(),
            seen,
            meters,
            learner,
            rebalancer,
        }
    }

    /// Runs until it is dropped.
    pub async fn run(&mut self) -> ! {
        loop {
            self.step().await;
            self.create_pods();
        }
    }

    /// Starts nothing more, and returns when every outcome that it knows is recorded.
    pub async fn finish(&mut self) {
        self.meters.abort_all();
        self.pass();
        while !self.requests.is_empty() || self.jobs.runs.values().any(|run| run.is_ahead_of_record()) {
            self.step().await;
        }
    }

    async fn step(&mut self) {
        let (cluster, wake_at) = (self.cx.cluster.clone(), self.wake_at());
        tokio::select! {
            Some(reply) = self.requests.join_next() => self.take_reply(reply.expect("a request does not panic")),
            Some(cycle) = self.planning.join_next() => self.end_cycle(cycle),
            () = cluster.changed.notified(), if !self.stirred => self.stirred = true,
            () = cluster.hurry.notified() => (self.hurried, self.stirred) = (true, true),
            () = sleep_until(wake_at) => self.pass(),
        }
    }

    fn wake_at(&self) -> Instant {
        let (instant, now) = (Instant::now(), now());
        let at = |time: Time| instant + Duration::from_secs_f64((time - now).clamp(0.0, TICK.as_secs_f64()));
        let news = (self.stirred || !self.due.is_empty()).then_some(instant);
        let cycle = if self.cx.replan { Some(instant) } else { self.replan_at.map(at) };
        let cycle = cycle.filter(|_| self.planning.is_empty()).map(|at| at.max(self.next_cycle));
        let first = [news, cycle, self.timers.first().map(at)].into_iter().flatten().fold(self.next_tick, Instant::min);
        first.max(self.next_pass)
    }

    /// Takes in the news, tends the jobs that need it, and starts a cycle if one is due.
    fn pass(&mut self) {
        let began = Instant::now();
        (self.cx.now, self.stirred) = (now(), false);
        let (jobs, pods) = {
            let mut state = self.cx.cluster.state();
            self.cx.replan |= mem::take(&mut state.outdated);
            // A node that has just come back must not lose the pods that it has been given since.
            if !self.cx.down.is_empty() {
                self.cx.down = state.nodes.down();
            }
            state.take_news()
        };
        self.due.extend(self.jobs.observe(jobs, &mut self.cx));
        self.due.extend(pods.into_iter().filter_map(|pod| self.jobs.observe_pod(pod, &mut self.cx)));
        if began >= self.next_tick {
            self.tick();
            self.next_tick = began + TICK;
        }
        self.due.extend(self.timers.take_due(self.cx.now));
        for key in mem::take(&mut self.due) {
            self.tend(key);
        }
        for job in self.rebalancer.tend(&mut self.jobs, &mut self.cx) {
            self.give_turn(job);
        }
        self.cx.replan |= self.replan_at.take_if(|at| *at <= self.cx.now).is_some();
        if self.cx.replan && self.planning.is_empty() && (self.hurried || began >= self.next_cycle) {
            self.begin_cycle();
        }
        self.next_pass = Instant::now() + (began.elapsed() * PASS_REST).min(TICK);
    }

    /// What no watch announces. On a quiet cluster this finds nothing to do.
    fn tick(&mut self) {
        let (cx, (began, limit)) = (&mut self.cx, self.cycle_span);
        if self.planning.is_empty() || limit.is_none_or(|limit| Instant::now() < limit.max(began) + OVERRUN) {
            self.health.beat(std::time::Instant::now());
        }
        let (expired, shape, catalog) = cx.cluster.update(|state| {
            cx.down = state.nodes.down();
            (state.expire_promises(cx.now), Some(state.nodes.reshaped()), state.catalog_version)
        });
        cx.metrics.deviations.with_label_values(&["expired"]).inc_by(expired as u64);
        if !cx.down.is_empty() {
            self.due.extend(self.jobs.runs.keys().cloned());
        }
        let sampled = self.learner.tick(&mut self.jobs, cx);
        self.rebalancer.due |= sampled;
        if mem::replace(&mut self.seen.0, shape) != shape || sampled {
            profiles::report(cx);
        }
        if mem::replace(&mut self.seen.1, catalog) != catalog {
            for run in self.jobs.runs.values_mut().filter(|run| run.uses_claims()) {
                run.rebind(cx);
            }
        }
        self.jobs.report(&cx.metrics);
        cx.chores.reap();
    }

    fn tend(&mut self, key: Key) {
        self.cx.again_at = None;
        self.jobs.tend(&key, &mut self.cx);
        if let Some(run) = self.jobs.runs.get_mut(&key).filter(|_| !self.cx.settings.shadow) {
            if let Some(write) = run.next_write(&mut self.cx) {
                let (job, sent) = (run.id.clone(), write.send(self.writer.clone(), self.status_permits.clone()));
                self.requests.spawn(async { Reply::Written(job, sent.await) });
            }
            if let Some(rehearsal) = run.next_rehearsal(&self.writer, &mut self.cx) {
                let (job, permits) = (run.id.clone(), self.status_permits.clone());
                self.requests.spawn(async move {
                    let _permit = permits.acquire().await;
                    Reply::Rehearsed(job, rehearsal.await)
                });
            }
            if run.has_pods_to_create() {
                self.give_turn(key.clone());
            }
        }
        self.timers.set(key, self.cx.again_at);
    }

    fn take_reply(&mut self, reply: Reply) {
        self.cx.now = now();
        let (Reply::Created(job, _) | Reply::Rehearsed(job, _) | Reply::Written(job, _)) = &reply;
        self.due.insert(job.key.clone());
        match reply {
            Reply::Created(job, created) => {
                self.creating -= 1;
                if let Some(run) = self.jobs.run(&job) {
                    run.launched(created, &mut self.cx);
                    self.give_turn(job.key);
                }
            }
            Reply::Rehearsed(job, verdict) => {
                if let Some(run) = self.jobs.run(&job) {
                    run.rehearsed(verdict, self.cx.now);
                }
            }
            Reply::Written(job, written) => {
                if let Some(run) = self.jobs.run(&job) {
                    run.wrote(written, &mut self.cx);
                }
            }
        }
    }

    fn give_turn(&mut self, job: Key) {
        if self.in_turn.insert(job.clone()) {
            self.turns.push_back(job);
        }
    }

    fn create_pods(&mut self) {
        while self.creating < CREATES_IN_FLIGHT
            && let Some(key) = self.turns.pop_front()
        {
            match self.jobs.runs.get_mut(&key).and_then(|run| Some((run.next_launch(&self.cx)?, run.id.clone()))) {
                Some((launch, job)) => {
                    let sent = launch.send(self.writer.clone(), self.cx.settings.finalizer);
                    self.requests.spawn(async { Reply::Created(job, sent.await) });
                    self.creating += 1;
                    self.turns.push_back(key);
                }
                None => drop(self.in_turn.remove(&key)),
            }
        }
    }

    fn begin_cycle(&mut self) {
        (self.cx.replan, self.hurried) = (false, false);
        let cycle = Cycle::new(&self.jobs, self.memory.clone(), &mut self.rebalancer, &self.cx);
        let (settings, metrics, stop) = (self.cx.settings.clone(), self.cx.metrics.clone(), (self.cx.settings.stop)());
        self.cycle_span = (Instant::now(), stop.deadline.map(Instant::from_std));
        self.planning.spawn_blocking(move || cycle.solve(&settings.policy, settings.seed, stop, &metrics));
    }

    fn end_cycle(&mut self, cycle: Result<Cycle, JoinError>) {
        (self.cx.now, self.cx.again_at, self.stirred) = (now(), None, true);
        let mut cycle = match cycle {
            Ok(cycle) => cycle,
            Err(panic) => {
                tracing::error!("a cycle failed, through a fault in wattplan: {panic}");
                self.cx.metrics.plan_violations.with_label_values(Metrics::PLAIN).inc();
                (self.cx.replan, self.next_cycle) = (true, Instant::now() + TICK);
                return;
            }
        };
        if self.cx.settings.shadow {
            let told = mem::take(&mut self.shadowed);
            for (work, node) in cycle.placements() {
                if !told.contains(&work) {
                    tracing::info!(work, node = &*node, "would place");
                }
                self.shadowed.insert(work);
            }
        } else {
            self.due.extend(cycle.commit(&mut self.jobs, &mut self.cx));
        }
        if cycle.rebalances {
            self.rebalancer.begin(&cycle.snapshot, &cycle.plan, &self.jobs, &mut self.cx);
        }
        self.replan_at = cycle.plan.wake_at.into_iter().chain(self.cx.again_at).reduce(f64::min);
        self.memory = mem::take(&mut cycle.plan.memory);
        self.next_cycle = Instant::now() + (self.cycle_span.0.elapsed() * CYCLE_REST).min(TICK);
        self.cx.cluster.plans.send_modify(|count| *count += 1);
    }
}
