//! From objects to a snapshot.

use std::sync::Arc;

use k8s_openapi::api::batch::v1::Job;
use k8s_openapi::jiff::Timestamp;
use kube::Resource;
use kube::core::DeserializeGuard;
use rayon::prelude::*;
use rustc_hash::{FxHashMap, FxHashSet};
use wattplan_api::{Deadline, EnergyJob, Invalid, MAX_TASKS, StageKind, Timing};
use wattplan_cache::convert::{Batch, BatchKind, BatchState, Profiles, TaskRef};
use wattplan_cache::{Cache, Key, Store, convert};
use wattplan_model::{Progress, Time, Usage, Workload};
use wattplan_planner::Snapshot;

use super::usage::samples;
use super::{Error, Objects, Sourced};

/// A line of a file can stand for 100,000 tasks, and each takes memory.
const MAX_TASKS_IN_ALL: u32 = 2_000_000;

#[derive(Clone, Copy, PartialEq)]
enum Jobs {
    /// As far as their status and their pods have got.
    Remaining,
    /// From the start, without their pods.
    Whole,
    /// As `Remaining`, but as if every pod had opted in and every node could be switched.
    OptedIn,
}

impl Objects {
    /// The moment that the files describe: the latest that they record, so that a saved cluster plans the same on
    /// any day. Only a job that is yet to be applied, and due at a stated time, needs the clock.
    pub fn moment(&self) -> Time {
        let dated = |job: &EnergyJob| matches!(job.spec.deadline, Some(Deadline::At(_) | Deadline::Clock(..)));
        let is_dated = |job: &Job| Timing::of(&[&job.metadata]).is_ok_and(|timing| timing.is_dated());
        if objects(&self.jobs).any(|job| dated(job) && job.metadata.creation_timestamp.is_none())
            || objects(&self.batch_jobs).any(|job| is_dated(job) && job.metadata.creation_timestamp.is_none())
        {
            return convert::time(Timestamp::now()).floor();
        }
        let created =
            creation_times(&self.jobs).chain(creation_times(&self.batch_jobs)).chain(creation_times(&self.nodes));
        let of_pods = objects(&self.pods).filter_map(|pod| pod.latest);
        let conditions = objects(&self.nodes).filter_map(|node| node.status.as_ref()?.conditions.as_ref()).flatten();
        let heartbeats = conditions.filter_map(|condition| condition.last_heartbeat_time.as_ref());
        created.chain(of_pods).chain(heartbeats.map(|time| convert::time(time.0))).fold(0.0, f64::max)
    }

    /// The cluster at `now`, with the work that is left to do.
    pub fn snapshot(&self, now: Time) -> Result<Snapshot, Error> {
        whole(self.convert(now, Jobs::Remaining)).map(|(snapshot, _)| snapshot)
    }

    /// The same without the malformed objects, and with their faults.
    pub fn snapshot_of_valid(&self, now: Time) -> (Snapshot, Vec<Error>) {
        let (snapshot, _, faults) = self.convert(now, Jobs::Remaining);
        (snapshot, faults)
    }

    /// The cluster as if all of it had opted in, without the malformed objects, and with their faults.
    pub fn snapshot_as_opted_in(&self, now: Time) -> (Snapshot, Cache, Vec<Error>) {
        self.convert(now, Jobs::OptedIn)
    }

    /// A cache of the objects that are not malformed.
    pub fn cache(&self, now: Time) -> Cache {
        self.convert(now, Jobs::Remaining).1
    }

    /// The cluster before any job has run. Its jobs are those of `self.jobs`, in that order, with every task waiting.
    /// One with no creation time is created `now`.
    pub fn snapshot_for_replay(&self, now: Time) -> Result<(Snapshot, Cache), Error> {
        whole(self.convert(now, Jobs::Whole))
    }

    /// A warning for each profile that selects none of the nodes, which is most often a slip in a label.
    pub fn unmatched_profiles(&self, snapshot: &Snapshot) -> impl Iterator<Item = String> {
        let profiles =
            self.profiles.iter().filter_map(|sourced| Some((sourced, convert::profile(&sourced.object).ok()?)));
        let unmatched =
            profiles.filter(|(_, profile)| !snapshot.nodes.iter().any(|node| profile.selector.matches(&node.labels)));
        unmatched.map(|(sourced, _)| sourced.error(Invalid::new("spec.nodeSelector", "matches no node")).to_string())
    }

    /// A warning for each signal that plans cannot use at this moment.
    pub fn unusable_signals(&self, now: Time) -> impl Iterator<Item = String> {
        let fault = move |sourced: &Sourced<wattplan_api::EnergySignal>| {
            let signal = convert::signal(&sourced.object, now..now + wattplan_model::DAY).ok()?.signal;
            let cause = match signal {
                None => "has no points, which only the operator can fetch",
                Some(signal) if signal.at(now).is_none() => "has no point for the moment that is planned",
                Some(_) => return None,
            };
            Some(format!("{}, so it is not followed", sourced.error(Invalid::new("spec", cause))))
        };
        self.signals.iter().filter_map(fault)
    }

    /// The valid profiles.
    pub fn node_profiles(&self) -> Profiles {
        objects(&self.profiles).filter_map(|profile| convert::profile(profile).ok()).collect()
    }

    fn convert(&self, now: Time, extent: Jobs) -> (Snapshot, Cache, Vec<Error>) {
        let mut load = Load { cache: Cache::default(), faults: Vec::new(), now };
        self.store_all_but_work(&mut load);
        let Load { mut cache, mut faults, .. } = load;
        let jobs = valid(self.jobs_to_plan(extent, &mut faults), &mut faults, |job| {
            Ok((Arc::new(convert::job(job, cache.catalog(), now)?), job))
        });
        for (workload, job) in jobs.iter().filter(|(_, job)| job.metadata.uid.is_some()) {
            cache.set_workload(&convert::uid(&job.metadata), Some(workload.clone()), [], now);
        }
        let pods = valid(&self.pods, &mut faults, |pod| {
            let mut pod = pod.unpack()?;
            // The webhook leaves kube-system alone.
            if let Some(spec) = pod
                .spec
                .as_mut()
                .filter(|_| extent == Jobs::OptedIn && pod.metadata.namespace.as_deref() != Some("kube-system"))
            {
                spec.scheduler_name = Some(wattplan_api::names::SCHEDULER.into());
            }
            Ok((convert::pod(&pod, cache.catalog())?, Batch::of_pod(&pod, cache.catalog()).map(Box::new)))
        });
        let uids: FxHashSet<&str> = jobs.iter().filter_map(|(_, job)| job.metadata.uid.as_deref()).collect();
        // The pod of each task that has one, or `None` if that has succeeded.
        let mut tasks = FxHashMap::<TaskRef, Option<Key>>::default();
        let (mut started, mut replayed) = (FxHashSet::default(), Vec::new());
        let deployments: FxHashSet<_> = objects(&self.deployments).map(|it| Key::of(&it.metadata)).collect();
        for (mut pod, batch) in pods {
            started.extend(pod.batch_job.clone().map(|name| Key { name, ..pod.key() }));
            let job = pod.batch_job.clone().and_then(|name| cache.batch(&(BatchKind::Job, Key { name, ..pod.key() })));
            let deployment = pod
                .spec
                .replica_of
                .as_deref()
                .and_then(|owner| Some(owner.strip_prefix("ReplicaSet/")?.rsplit_once('-')?.0));
            if job.is_some_and(|job| cache.deadline(job, now).is_some())
                || deployment.is_some_and(|name| deployments.contains(&Key { name: name.into(), ..pod.key() }))
            {
                replayed.push(pod.key());
            }
            batch.into_iter().for_each(|batch| cache.put_batch((BatchKind::Pod, pod.key()), Some(*batch)));
            if let Some(task) = pod.task.clone().filter(|_| pod.succeeded || !pod.ended) {
                let known = tasks.entry(task).or_insert(Some(pod.key()));
                known.take_if(|_| pod.succeeded);
            }
            pod.task.take_if(|task| !uids.contains(&*task.job) && extent != Jobs::Whole);
            cache.put_pod(&pod.key(), &pod.uid.clone(), Some(pod), None, now);
        }
        let unstarted = batch_workloads(&mut cache, &started, now);
        cache.measure_as_steady(now);
        cache.read_power_from_objects(|node| node.profile.control.is_some() || extent == Jobs::OptedIn, now);
        let snapshot = match extent {
            Jobs::Whole => before_any_job(
                cache.snapshot(now, jobs.iter().map(|(workload, _)| (**workload).clone()).collect()),
                tasks.values().flatten().chain(&replayed).collect(),
            ),
            Jobs::Remaining | Jobs::OptedIn => {
                let remaining = jobs.iter().map(|(workload, job)| {
                    let uid = convert::uid(&job.metadata);
                    workload.remaining(|set, task| {
                        match tasks.get(&TaskRef { job: uid.clone(), stage: StageKind::ALL[set], index: task.index }) {
                            Some(Some(pod)) => cache.progress(task, pod, now),
                            None if !convert::has_succeeded(job, set, task.index) => Progress::Waiting(task.clone()),
                            _ => Progress::Done,
                        }
                    })
                });
                let mut snapshot = cache.snapshot(now, remaining.chain(unstarted).collect());
                cache.prepare_for_moves(&mut snapshot, |node| node.usage != Usage::Unknown || extent == Jobs::OptedIn);
                snapshot
            }
        };
        (snapshot, cache, faults)
    }

    fn store_all_but_work(&self, load: &mut Load) {
        for profile in &self.profiles {
            load.faults.extend(convert::profile(&profile.object).err().map(|fault| profile.error(fault)));
            load.store(profile, &DeserializeGuard(Ok(profile.object.clone())));
        }
        for signal in &self.signals {
            load.faults
                .extend(convert::signal(&signal.object, load.now..load.now).err().map(|fault| signal.error(fault)));
            load.store(signal, &DeserializeGuard(Ok(signal.object.clone())));
        }
        load.all(&self.nodes).all(&self.csi_nodes).all(&self.namespaces).all(&self.volumes).all(&self.claims);
        load.all(&self.priority_classes).all(&self.runtime_classes).all(&self.limit_ranges);
        load.all(&self.quotas).all(&self.disruption_budgets).all(&self.cron_jobs).all(&self.batch_jobs);
        load.cache.set_samples(samples(self, load.now).into());
    }

    fn jobs_to_plan(&self, extent: Jobs, faults: &mut Vec<Error>) -> Vec<&Sourced<EnergyJob>> {
        let mut jobs: Vec<_> = self.jobs.iter().filter(|job| extent == Jobs::Whole || is_live(&job.object)).collect();
        let mut tasks = 0;
        jobs.retain(|job| {
            // A job that is too large in itself is refused for that, when it is converted.
            let more: u32 = job.object.spec.stages().map(|stage| stage.tasks.min(MAX_TASKS)).sum();
            let fits = tasks + more <= MAX_TASKS_IN_ALL;
            if fits {
                tasks += more;
            } else {
                let cause = format!("all jobs together may have {MAX_TASKS_IN_ALL} tasks at most");
                faults.push(job.error(Invalid::new("spec", cause)));
            }
            fits
        });
        jobs
    }
}

fn is_live(job: &EnergyJob) -> bool {
    job.metadata.deletion_timestamp.is_none() && !job.status.as_ref().is_some_and(|status| status.phase.is_final())
}

/// A cache that is being filled, and the faults of the objects that it has left out.
struct Load {
    cache: Cache,
    faults: Vec<Error>,
    now: Time,
}

impl Load {
    fn all<K: Store + Resource>(&mut self, list: &[Sourced<K>]) -> &mut Self {
        list.iter().for_each(|sourced| self.store(sourced, &sourced.object));
        self
    }

    fn store<T: Resource, K: Store>(&mut self, source: &Sourced<T>, object: &K) {
        let stored = K::store(&mut self.cache, &Key::of(source.object.meta()), Some(object), self.now);
        self.faults.extend(stored.err().map(|fault| source.error(fault)));
    }
}

/// Gives the pods of Jobs their estimates. Returns the work that is held, or that would be once it was applied.
fn batch_workloads(cache: &mut Cache, started: &FxHashSet<Key>, now: Time) -> Vec<Workload> {
    let (mut durations, mut all) = (Arc::default(), Vec::from_iter(cache.batches().map(|(_, batch)| batch.clone())));
    all.sort_by(|a, b| a.key.cmp(&b.key));
    cache.learn_from(all.iter().map(|batch| &**batch), &mut durations);
    let mut unstarted = Vec::new();
    for batch in all {
        let has_deadline = cache.deadline(&batch, now).is_some();
        let is_new = batch.kind == BatchKind::Job
            && !started.contains(&batch.key)
            && matches!(batch.state, BatchState::Running(None) | BatchState::Suspended);
        let waits = batch.state == BatchState::Held || is_new && has_deadline;
        let Some(workload) = cache.batch_workload(&batch, waits, &durations, now).filter(|_| waits || has_deadline)
        else {
            continue;
        };
        cache.set_workload(
            &batch.id,
            workload.pod_sets[0].estimate.is_known().then(|| workload.clone().into()),
            [],
            now,
        );
        unstarted.extend(waits.then_some(workload));
    }
    unstarted
}

/// Takes the pods of jobs and Deployments off the nodes, since a replay runs them again. The measured load that they do not explain stays.
fn before_any_job(mut snapshot: Snapshot, pods: FxHashSet<&Key>) -> Snapshot {
    snapshot.pods.retain(|pod| !pods.contains(&Key { namespace: pod.spec.namespace.clone(), name: pod.name.clone() }));
    for node in snapshot.nodes.iter_mut().map(Arc::make_mut) {
        let (tasks, others): (Vec<_>, Vec<_>) =
            node.residents.iter().cloned().partition(|pod| pods.contains(&Key::of_resident(pod)));
        if !tasks.is_empty() {
            (node.residents, node.outside_load) = (others.into_iter().collect(), node.outside_load.max(0));
        }
        // A replay moves none of these.
        if node.usage == Usage::Overloaded {
            node.usage = Usage::Measured;
        }
    }
    // It admits every pod.
    Snapshot { quotas: Arc::default(), unschedulable: Vec::new(), ..snapshot }
}

fn objects<T>(list: &[Sourced<T>]) -> impl Iterator<Item = &T> {
    list.iter().map(|sourced| &sourced.object)
}

fn creation_times<T: Resource>(list: &[Sourced<T>]) -> impl Iterator<Item = Time> {
    objects(list).filter_map(|object| convert::created(object.meta()))
}

/// Converts objects in parallel, and sets the malformed ones aside.
fn valid<'a, T: Sync + 'a, U: Send>(
    list: impl IntoParallelIterator<Item = &'a Sourced<T>>,
    faults: &mut Vec<Error>,
    convert: impl Fn(&'a T) -> Result<U, Invalid> + Sync,
) -> Vec<U> {
    let results = list.into_par_iter().map(|sourced| convert(&sourced.object).map_err(|fault| sourced.error(fault)));
    let (converted, errors): (Vec<_>, Vec<_>) =
        results.partition_map(|result| result.map_or_else(rayon::iter::Either::Right, rayon::iter::Either::Left));
    faults.extend(errors);
    converted
}

fn whole((snapshot, cache, faults): (Snapshot, Cache, Vec<Error>)) -> Result<(Snapshot, Cache), Error> {
    faults.into_iter().next().map_or(Ok((snapshot, cache)), Err)
}
