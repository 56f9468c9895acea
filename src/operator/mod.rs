//! The operator's loop. It alone owns the cache and the controllers, and never waits: watches, plans and writes run
//! beside it, and report back.

mod baseline;
mod meter;
mod teams;

pub use self::teams::Billing;

use std::sync::Arc;
use std::time::Duration;

use k8s_openapi::api::coordination::v1::Lease;
use kube::{Api, Client};
use tokio::sync::{mpsc, watch};
use tokio::task::{JoinError, JoinSet};
use tokio::time::{Instant, Interval, MissedTickBehavior, interval, sleep_until, timeout};
use wattplan_cache::{Cache, Scope, View};

use crate::controllers::{Controllers, Cycle, Fetched, History, Input, Settings};
use crate::extender::{Link, Request};
use crate::kube::{Change, Executor, PowerClient, Watches, Writer, beat, keep_history, now};
use crate::sources::{Directory, Round, Sources};
use crate::telemetry::{Health, Metrics};

const TICK: Duration = Duration::from_secs(1);
/// A pass is followed by a rest of this many times its length, in which changes gather.
const PASS_REST: u32 = 10;
/// The same for a cycle, up to `TICK`, unless kube-scheduler is waiting for the next.
const CYCLE_REST: u32 = 2;
/// A search that is this far past its time limit hangs.
const OVERRUN: Duration = Duration::from_secs(120);
/// Planning without history is better than none at all, so a new leader waits for it no longer than this.
const HISTORY_PATIENCE: Duration = Duration::from_secs(5);

/// What stays the same from one time of leading to the next.
pub struct Setup {
    pub client: Client,
    pub writer: Writer,
    pub scope: Scope,
    pub settings: Arc<Settings>,
    pub sources: Arc<Sources>,
    pub sample_interval: Duration,
    pub power: PowerClient,
    pub leases: Api<Lease>,
    pub billing: Arc<Billing>,
    pub metrics: Arc<Metrics>,
    pub health: Arc<Health>,
}

/// Dropping it ends all that it has under way.
pub struct Operator<'a> {
    setup: &'a Setup,
    controllers: Controllers,
    watches: Watches,
    executor: Executor,
    extender: ExtenderLink,
    planner: Planner,
    learning: Learning,
    /// There is something for the next pass to take in.
    is_dirty: bool,
    next_pass: Instant,
    next_tick: Instant,
}

struct ExtenderLink {
    view: watch::Sender<Arc<View>>,
    requests: mpsc::UnboundedReceiver<Request>,
    /// How many answers, and how many plans, the cache has in it.
    answers: u64,
    plans: u64,
}

struct Planner {
    /// The cycle under way, if there is one.
    cycle: JoinSet<Cycle>,
    began: Instant,
    time_limit: Option<Instant>,
    rests_until: Instant,
}

struct Learning {
    rounds: Interval,
    reading: JoinSet<Round>,
    fetching: JoinSet<Fetched>,
    loaded: mpsc::Receiver<Option<Input>>,
    /// What to save. Unset until the stored history has been read, which it would overwrite.
    history: watch::Sender<Option<History>>,
    saves: bool,
    /// The meters, the heartbeat, and the task that keeps history.
    tasks: JoinSet<()>,
}

impl<'a> Operator<'a> {
    /// Reads the cluster afresh. The link is for the extender.
    pub async fn start(setup: &'a Setup) -> (Self, Link) {
        let Setup { settings, metrics, .. } = setup;
        let mut cache = Cache::new(setup.scope.clone());
        let watches = Watches::start(setup.client.clone(), metrics.clone(), &mut cache).await;
        metrics.set_leader(true);
        let ((view, views), (sender, requests)) =
            (watch::channel(Arc::new(cache.view(0, 0))), mpsc::unbounded_channel());
        let ((load, loaded), (history, latest)) = (mpsc::channel(1), watch::channel(None));
        let (mut tasks, mut rounds, start) = (JoinSet::new(), interval(setup.sample_interval), Instant::now());
        rounds.set_missed_tick_behavior(MissedTickBehavior::Delay);
        tasks.spawn(keep_history(setup.power.maps.clone(), load, latest));
        if !settings.shadow {
            tasks.spawn(beat(setup.leases.clone(), setup.health.clone()));
        }
        tasks.spawn(meter::meter(views.clone(), setup.billing.clone(), metrics.clone()));
        tasks.spawn(meter::compare(views.clone(), metrics.clone()));
        let mut operator = Self {
            setup,
            controllers: Controllers::new(cache, settings.clone(), metrics.clone(), now()),
            watches,
            executor: Executor::new((!settings.shadow).then(|| setup.writer.clone()), setup.power.clone()),
            extender: ExtenderLink { view, requests, answers: 0, plans: 0 },
            planner: Planner { cycle: JoinSet::new(), began: start, time_limit: None, rests_until: start },
            learning: Learning {
                rounds,
                reading: JoinSet::new(),
                fetching: JoinSet::new(),
                loaded,
                history,
                saves: false,
                tasks,
            },
            is_dirty: true,
            next_pass: start,
            next_tick: start,
        };
        operator.controllers.doubt_watches(now() + TICK.as_secs_f64());
        let stored = timeout(HISTORY_PATIENCE, operator.learning.loaded.recv()).await;
        operator.load(stored.ok().flatten().flatten());
        operator.pass();
        (operator, Link::new(views, sender))
    }

    /// Runs until it is dropped.
    pub async fn run(&mut self) -> ! {
        loop {
            self.step().await;
        }
    }

    /// Starts and moves nothing more, and returns when every outcome that it knows is recorded.
    pub async fn finish(&mut self) {
        self.controllers.stop();
        self.pass();
        while self.executor.awaits_replies() || self.controllers.is_ahead_of_record() {
            self.step().await;
        }
    }

    async fn step(&mut self) {
        let (wake_at, learning) = (self.wake_at(), &mut self.learning);
        tokio::select! {
         changes = self.watches.next() => self.take_changes(changes),
         Some(request) = self.extender.requests.recv() => self.take_request(request),
         input = self.executor.next() => self.handle(input),
         Some(cycle) = self.planner.cycle.join_next() => self.end_cycle(cycle),
         _ = learning.rounds.tick(), if learning.reading.is_empty() => self.begin_round(),
         Some(round) = learning.reading.join_next() => self.handle(Input::Measured(round.expect("sampling does not panic"))),
         Some(fetched) = learning.fetching.join_next() => self.handle(Input::Fetched(fetched.expect("fetching does not panic").into())),
         Some(stored) = learning.loaded.recv() => self.load(stored),
         Some(ended) = learning.tasks.join_next() => panic!("metering or history has stopped: {ended:?}"),
         () = sleep_until(wake_at) => self.pass(),
        }
    }

    fn wake_at(&self) -> Instant {
        let instant = Instant::now();
        let replan_at = self.controllers.replan_at().filter(|_| self.planner.cycle.is_empty());
        let cycle = replan_at.map(|at| instant + Duration::from_secs_f64((at - now()).clamp(0.0, TICK.as_secs_f64())));
        let wanted = [self.is_dirty.then_some(instant), cycle.map(|at| at.max(self.planner.rests_until))];
        wanted.into_iter().flatten().fold(self.next_tick, Instant::min).max(self.next_pass)
    }

    fn handle(&mut self, input: Input) {
        self.is_dirty = true;
        self.controllers.handle(input, now()).into_iter().for_each(|action| self.executor.execute(action));
    }

    /// Reconciles what has changed, shows the extender the result, and starts a cycle if one is due.
    fn pass(&mut self) {
        let began = Instant::now();
        self.take_requests();
        if began >= self.next_tick {
            self.tick();
            self.next_tick = began + TICK;
        }
        self.handle(Input::Changes);
        self.publish();
        let is_due = self.controllers.replan_at().is_some_and(|at| at <= now()) && began >= self.planner.rests_until;
        if is_due && self.planner.cycle.is_empty() {
            self.begin_cycle();
        }
        (self.is_dirty, self.next_pass) = (false, Instant::now() + (began.elapsed() * PASS_REST).min(TICK));
    }

    fn tick(&mut self) {
        let Planner { cycle, began, time_limit, .. } = &self.planner;
        if cycle.is_empty() || time_limit.is_none_or(|limit| Instant::now() < limit.max(*began) + OVERRUN) {
            self.setup.health.beat(std::time::Instant::now());
        }
        self.handle(Input::Tick);
        for signal in self.controllers.due_signals() {
            let (sources, secrets) = (self.setup.sources.clone(), self.setup.power.bmcs.secrets.clone());
            self.learning.fetching.spawn(async move {
                let answer = sources.fetch(&signal.spec, &secrets, now()).await;
                Fetched(signal, answer)
            });
        }
        if self.learning.saves {
            self.learning.history.send_replace(Some(self.controllers.history().clone()));
        }
    }

    fn take_changes(&mut self, changes: Vec<Change>) {
        // An answer comes before the binding that follows from it.
        self.take_requests();
        self.is_dirty = true;
        for change in changes {
            match change {
                Change::Object(edit) => edit(self.controllers.cache()),
                Change::InDoubt(until) => self.controllers.doubt_watches(until),
                Change::Listed => {}
            }
        }
    }

    fn take_requests(&mut self) {
        while let Ok(request) = self.extender.requests.try_recv() {
            self.take_request(request);
        }
    }

    fn take_request(&mut self, request: Request) {
        self.is_dirty = true;
        match request {
            Request::Hurry => self.planner.rests_until = Instant::now(),
            Request::Apply(answer) => {
                self.extender.answers += 1;
                self.controllers.cache().apply(answer, now());
            }
        }
    }

    fn publish(&mut self) {
        let ExtenderLink { view, answers, plans, .. } = &self.extender;
        view.send_replace(Arc::new(self.controllers.cache().view(*answers, *plans)));
    }

    fn begin_cycle(&mut self) {
        let (settings, metrics, stop) =
            (self.setup.settings.clone(), self.setup.metrics.clone(), (self.setup.settings.stop)());
        let cycle = self.controllers.begin_cycle(now());
        (self.planner.began, self.planner.time_limit) = (Instant::now(), stop.deadline.map(Instant::from_std));
        self.planner.cycle.spawn_blocking(move || cycle.solve(&settings, stop, &metrics));
    }

    fn end_cycle(&mut self, cycle: Result<Cycle, JoinError>) {
        self.planner.rests_until = Instant::now() + (self.planner.began.elapsed() * CYCLE_REST).min(TICK);
        let cycle = match cycle {
            Ok(cycle) => cycle,
            Err(panic) => {
                tracing::error!("a cycle failed, through a fault in wattplan: {panic}");
                self.setup.metrics.plan_violations.with_label_values(Metrics::PLAIN).inc();
                return self.controllers.retry_cycle(now() + TICK.as_secs_f64());
            }
        };
        self.take_requests();
        let actions = self.controllers.handle(Input::Planned(Box::new(cycle)), now());
        // A write may make kube-scheduler ask about a pod, and the extender must then know of its room.
        self.extender.plans += 1;
        self.publish();
        actions.into_iter().for_each(|action| self.executor.execute(action));
        self.is_dirty = true;
    }

    fn begin_round(&mut self) {
        let directory = Directory::of(&self.controllers.cache().nodes);
        let sources = self.setup.sources.clone();
        self.learning.reading.spawn(async move { sources.read(&directory, now()).await });
    }

    fn load(&mut self, stored: Option<Input>) {
        if let Some(stored) = stored {
            self.handle(stored);
            self.learning.saves = !self.setup.settings.shadow;
        }
    }
}
