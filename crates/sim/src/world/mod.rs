//! The simulated cluster: one snapshot, changed in place, and beside it the truth that no scheduler may see.

mod backlogs;
mod forecasts;
mod services;
mod switching;

use std::cmp::Reverse;
use std::collections::{BTreeSet, BinaryHeap};
use std::sync::Arc;

use wattplan_model::{NodeId, PodSet, PowerState, Resident, Role, Time, Workload};
use wattplan_planner::{MoveLimits, Placement, Plan, Snapshot, Work};

use self::services::Services;
use crate::history::History;
use crate::{Scenario, Schedule, Stay, TaskRecord};

/// A time in whole milliseconds, which is what a schedule is written in. Tasks that end together then really do.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Tick(i64);

impl Tick {
    fn nearest(time: Time) -> Self {
        Self((time * 1000.0).round() as i64)
    }

    /// The first that is not before `time`.
    fn reaching(time: Time) -> Self {
        let nearest = Self::nearest(time);
        Self(nearest.0.saturating_add(i64::from(nearest.time() < time)))
    }

    fn time(self) -> Time {
        self.0 as f64 / 1000.0
    }
}

/// An index into [`Schedule::runs`].
type RecordId = usize;

pub(crate) struct World<'a> {
    scenario: &'a Scenario,
    snapshot: Snapshot,
    schedule: Schedule,
    /// How many submissions have arrived.
    arrived: usize,
    /// The submission behind each of the snapshot's workloads, in rising order.
    live: Vec<usize>,
    /// Running tasks, by when they really end.
    ends: BinaryHeap<Reverse<(Tick, RecordId)>>,
    /// Running tasks, by submission and set, and then by when they are expected to end.
    expected_ends: BTreeSet<((usize, usize), Tick, RecordId)>,
    booting: Vec<NodeId>,
    /// Kept only for a scheduler that reads it.
    history: Option<History<'a>>,
    services: Services,
    backlogs: backlogs::Backlogs,
    /// The nodes that the scheduler has woken, and when each is up.
    waking: Vec<(NodeId, Time)>,
    forecast_hour: Option<f64>,
}

impl<'a> World<'a> {
    pub fn new(scenario: &'a Scenario, learns: bool) -> Self {
        let mut snapshot = scenario.cluster().clone();
        for node in snapshot.nodes.iter_mut().map(Arc::make_mut) {
            (node.empty_since, node.booting_until) = (node.is_empty().then_some(0.0), None);

            switching::set_state(node, PowerState::On);
        }
        Self {
            scenario,
            snapshot,
            schedule: Schedule::default(),
            arrived: 0,
            live: Vec::new(),
            ends: BinaryHeap::new(),
            expected_ends: BTreeSet::new(),
            booting: Vec::new(),
            history: learns.then(|| History::new(scenario)),
            services: Services::new(scenario),
            backlogs: Default::default(),
            waking: Vec::new(),
            forecast_hour: None,
        }
    }

    pub fn snapshot(&self) -> &Snapshot {
        &self.snapshot
    }

    pub fn into_schedule(mut self) -> Schedule {
        let horizon = self.schedule.horizon(self.scenario);
        self.schedule.replicas.retain(|(_, stay)| stay.seconds_until(horizon) > 0.0);
        self.schedule
    }

    /// When a workload next arrives, a task ends, a service scales or a node has booted.
    pub fn next_event(&self) -> Option<Time> {
        let arrival = self.scenario.submissions().get(self.arrived).map(|next| next.workload.created);
        let end = self.ends.peek().map(|Reverse((end, _))| end.time());
        let boots = self.waking.iter().map(|&(_, at)| at);
        arrival.into_iter().chain(end).chain(self.services.next_change()).chain(boots).reduce(f64::min)
    }

    /// Whether anything waits for a node, rather than for an earlier set.
    pub fn has_ready_work(&self) -> bool {
        let has_ready = |workload: &Workload| {
            (0..workload.pod_sets.len())
                .any(|at| !workload.pod_sets[at].waiting.is_empty() && workload.awaited_by(at).is_none())
        };
        !self.snapshot.pods.is_empty() || self.snapshot.workloads.iter().any(has_ready)
    }

    /// The same, but for replicas, whose waiting is counted.
    pub fn has_stuck_work(&self) -> bool {
        !self.snapshot.workloads.is_empty() || self.snapshot.pods.len() > self.services.pending()
    }

    /// Moves on to `time`, which must not be past the next event, and returns how many tasks end there.
    pub fn advance(&mut self, time: Time) -> usize {
        let tick = Tick::reaching(time);
        let now = tick.time();
        self.schedule.short_replica_seconds += self.services.pending() as f64 * (now - self.snapshot.now);
        self.snapshot.now = now;
        self.publish_forecasts();
        self.finish_boots();
        self.scale_services();
        self.follow_loads();
        self.booting.retain(|&id| {
            let node = Arc::make_mut(&mut self.snapshot.nodes[id]);
            node.booting_until.take_if(|until| *until <= now);
            node.booting_until.is_some()
        });

        let running = self.ends.len();
        while let Some(&Reverse((end, run))) = self.ends.peek()
            && end <= tick
        {
            self.ends.pop();
            self.finish(run);
        }
        while let Some(next) = self.scenario.submissions().get(self.arrived)
            && Tick::reaching(next.workload.created) <= tick
        {
            self.snapshot.workloads.push(self.backlogs.shorten(self.arrived, next.workload.clone()));
            self.live.push(self.arrived);
            self.arrived += 1;
        }
        if let Some(history) = &mut self.history {
            for (workload, &submission) in self.snapshot.workloads.iter_mut().zip(&self.live) {
                history.inform(submission, workload, now);
            }
        }
        self.measure();
        running - self.ends.len()
    }

    fn finish(&mut self, id: RecordId) {
        let run = self.schedule.runs[id];
        let at = self.live.binary_search(&run.workload).expect("a running task's job is live");
        let workload = &mut self.snapshot.workloads[at];
        let set = &mut workload.pod_sets[run.set];

        let node = Arc::make_mut(&mut self.snapshot.nodes[run.stay.node]);
        let pod = node.residents.remove(&set.spec.namespace, &pod_name(id)).expect("a running task is resident");
        node.empty_since = node.is_empty().then_some(run.stay.end);
        if let Role::Task { expected_end } = pod.role {
            self.expected_ends.remove(&((run.workload, run.set), Tick::nearest(expected_end), id));
        }
        set.active -= 1;
        set.active_until = last_expected_end(&self.expected_ends, (run.workload, run.set));
        if let Some(history) = &mut self.history {
            history.record(&run);
        }

        if workload.pod_sets.iter().all(PodSet::is_done) {
            self.snapshot.workloads.remove(at);
            self.live.remove(at);
        }
    }

    pub fn carry_out(&mut self, plan: Plan, limits: &MoveLimits) {
        plan.placements.iter().for_each(|placement| self.place(placement));
        // A Job that has been resumed is never suspended again.
        for (workload, hold) in self.snapshot.workloads.iter_mut().zip(plan.holds()) {
            workload
                .pod_sets
                .iter_mut()
                .filter(|set| set.is_released_whole)
                .for_each(|set| set.holdable &= hold.is_some());
        }
        plan.moves.iter().for_each(|planned| self.evict(planned, limits));
        plan.power.iter().for_each(|decision| self.switch(decision));
        let mut started: Vec<Work> = plan.placements.iter().map(|placement| placement.work).collect();
        started.sort_unstable();
        for alike in started.chunk_by(|a, b| position(*a).0 == position(*b).0) {
            let indexes = alike.iter().map(|work| position(*work).1);
            match position(alike[0]).0 {
                Some((workload, set)) => {
                    remove_all(&mut self.snapshot.workloads[workload].pod_sets[set].waiting, indexes)
                }
                None => remove_all(&mut self.snapshot.pods, indexes),
            }
        }
        self.snapshot
            .workloads
            .iter_mut()
            .zip(&self.live)
            .for_each(|(workload, &id)| self.backlogs.refill(id, workload));
        self.snapshot.memory = plan.memory;
    }

    fn place(&mut self, &Placement { work, node: node_id, .. }: &Placement) {
        let (now, spec, load) = (self.snapshot.now, work.spec(&self.snapshot).clone(), work.load(&self.snapshot));
        let node = Arc::make_mut(&mut self.snapshot.nodes[node_id]);
        let start = Tick::nearest(node.start_time(now)).time();
        if start > now && node.booting_until.replace(start).is_none() {
            self.booting.push(node_id);
        }
        let stay = Stay {
            node: node_id,
            placed: now,
            start,
            end: f64::INFINITY,
            load,
            gpu_watts: node.profile.gpus.watts(&spec.requests),
        };
        let (name, role) = match work {
            Work::Pod { pod } if let Some(service) = self.services.take_pending(&self.snapshot.pods[pod].name) => {
                return self.start_replica(service, stay);
            }
            Work::Pod { pod } => {
                self.schedule.services.push(stay);
                (self.snapshot.pods[pod].name.clone(), Role::Service)
            }
            Work::Task { workload: at, set: position, task } => {
                let (id, workload) = (self.schedule.runs.len(), self.live[at]);
                let set = &mut self.snapshot.workloads[at].pod_sets[position];
                let end = Tick::nearest(start + self.scenario.submissions()[workload].duration(set, node));
                let expected_end = Tick::nearest(start + set.estimate.expected_on(node));
                let stay = Stay { end: end.time(), ..stay };
                self.schedule.runs.push(TaskRecord { workload, set: position, index: set.waiting[task].index, stay });
                self.ends.push(Reverse((end, id)));
                self.expected_ends.insert(((workload, position), expected_end, id));
                set.active += 1;
                set.active_until = last_expected_end(&self.expected_ends, (workload, position));
                (pod_name(id).into(), Role::Task { expected_end: expected_end.time() })
            }
        };
        node.residents.push(Resident { load, ..Resident::new(name, spec, role) });
        node.empty_since = None;
    }
}

/// No real pod's name has a `#` in it.
fn pod_name(run: RecordId) -> String {
    format!("#{run}")
}

fn last_expected_end(ends: &BTreeSet<((usize, usize), Tick, RecordId)>, set: (usize, usize)) -> Option<Time> {
    ends.range(..(set, Tick(i64::MAX), 0)).next_back().filter(|last| last.0 == set).map(|last| last.1.time())
}

/// The workload and set in whose list the work waits, if it is a task, and its place in its list.
fn position(work: Work) -> (Option<(usize, usize)>, usize) {
    match work {
        Work::Pod { pod } => (None, pod),
        Work::Task { workload, set, task } => (Some((workload, set)), task),
    }
}

/// Removes the items at these rising indexes, and keeps the rest in order.
fn remove_all<T>(items: &mut Vec<T>, indexes: impl Iterator<Item = usize>) {
    let (mut indexes, mut places) = (indexes.peekable(), 0..);
    items.retain(|_| places.next().and_then(|place| indexes.next_if_eq(&place)).is_none());
}
