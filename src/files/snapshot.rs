//! From objects to a snapshot.

use std::sync::Arc;

use k8s_openapi::jiff::Timestamp;
use kube::Resource;
use rayon::prelude::*;
use rustc_hash::{FxHashMap, FxHashSet};
use wattplan_planner::model::{Job, Name, Node, Resident, Snapshot, Stage, Time};

use super::usage::Samples;
use super::{Error, Objects, Sourced};
use wattplan_api::{Deadline, EnergyJob, Invalid, MAX_TASKS};
use wattplan_cache::convert::{self, Catalog, Pod, Profiles, TaskRef};

/// A line of a file can stand for 100,000 tasks, and each takes memory.
const MAX_TASKS_IN_ALL: u32 = 2_000_000;

#[derive(Clone, Copy, PartialEq)]
enum Jobs {
    /// As far as their status and their pods have got.
    Remaining,
    /// From the start, without their pods.
    Whole,
}

impl Objects {
    /// The moment that the files describe: the latest that they record, so that a saved cluster plans the same on
    /// any day. Only a job that is yet to be applied, and due at a stated time, needs the clock.
    pub fn moment(&self) -> Time {
        let dated = |job: &EnergyJob| matches!(job.spec.deadline, Some(Deadline::At(_)));
        if objects(&self.jobs).any(|job| dated(job) && job.metadata.creation_timestamp.is_none()) {
            return convert::time(Timestamp::now()).floor();
        }
        let created = creation_times(&self.jobs).chain(creation_times(&self.nodes));
        let of_pods = objects(&self.pods).filter_map(|pod| pod.latest);
        let conditions = objects(&self.nodes).filter_map(|node| node.status.as_ref()?.conditions.as_ref()).flatten();
        let heartbeats = conditions.filter_map(|condition| condition.last_heartbeat_time.as_ref());
        created.chain(of_pods).chain(heartbeats.map(|time| convert::time(time.0))).fold(0.0, f64::max)
    }

    /// The cluster at `now`, with the work that is left to do.
    pub fn snapshot(&self, now: Time) -> Result<Snapshot, Error> {
        whole(self.convert(now, Jobs::Remaining))
    }

    /// The same without the malformed objects, and with their faults.
    pub fn snapshot_of_valid(&self, now: Time) -> (Snapshot, Vec<Error>) {
        self.convert(now, Jobs::Remaining)
    }

    /// The cluster before any job has run. Its jobs are those of `self.jobs`, in that order, with every task waiting.
    /// One with no creation time is created `now`.
    pub fn snapshot_for_replay(&self, now: Time) -> Result<Snapshot, Error> {
        whole(self.convert(now, Jobs::Whole))
    }

    /// The valid profiles.
    pub fn node_profiles(&self) -> Profiles {
        objects(&self.profiles).filter_map(|profile| convert::profile(profile).ok()).collect()
    }

    fn convert(&self, now: Time, extent: Jobs) -> (Snapshot, Vec<Error>) {
        let mut faults = Vec::new();
        let mut catalog = Catalog::default();
        objects(&self.priority_classes).for_each(|class| catalog.set_priority_class(class));
        objects(&self.claims).for_each(|claim| catalog.set_claim(claim));
        objects(&self.batch_jobs).for_each(|job| catalog.set_batch_job(job));
        for volume in &self.volumes {
            faults.extend(catalog.set_volume(&volume.object).err().map(|fault| volume.error(fault)));
        }
        let profiles = valid(&self.profiles, &mut faults, convert::profile).into_iter().collect();
        let mut nodes = valid(&self.nodes, &mut faults, |node| convert::node(node, &profiles));
        let mut pods = valid(&self.pods, &mut faults, |pod| convert::pod(&pod.unpack()?, &catalog));
        let mut jobs = valid(self.jobs_to_plan(extent, &mut faults), &mut faults, |job| {
            Ok((convert::job(job, &catalog, now)?, job))
        });
        // A sample holds the use of jobs that a replay runs again.
        let samples = if extent == Jobs::Whole { Samples::default() } else { Samples::of(self, now) };
        let movable = jobs.iter().filter(|_| samples.exist());
        let whole_jobs: FxHashMap<&str, Job> =
            movable.filter_map(|(model, job)| Some((job.metadata.uid.as_deref()?, model.clone()))).collect();
        match extent {
            Jobs::Whole => pods.retain(|pod| pod.task.is_none()),
            Jobs::Remaining => strike_progress(&mut jobs, &pods),
        }

        let node_ids: FxHashMap<Name, usize> = nodes.iter().map(|node| node.name.clone()).zip(0..).collect();
        let uids = jobs.iter().map(|&(_, job)| job.metadata.uid.as_deref());
        let job_ids: FxHashMap<&str, usize> = uids.zip(0..).filter_map(|(uid, id)| Some((uid?, id))).collect();
        let mut pending = Vec::new();
        for pod in pods.iter().filter(|pod| !pod.ended) {
            let task = pod.task.as_ref().and_then(|task| {
                let (job, _) = &mut jobs[*job_ids.get(&*task.job)?];
                Some((job.deadline, job.stages.iter_mut().find(|stage| stage.kind == task.stage)?))
            });
            let (deadline, mut stage) = task.unzip();
            stage.iter_mut().for_each(|stage| stage.active += 1);
            if let Some(&id) = pod.node.as_ref().and_then(|node| node_ids.get(node)) {
                let mut resident = settle(pod, &nodes[id], stage, now);
                samples.measure_pod(&mut resident, &nodes[id]);
                pod.mobilise(&mut resident, &catalog, pod.task.as_ref().and_then(|task| whole_jobs.get(&*task.job)));
                nodes[id].residents.push(resident);
            } else if pod.is_pending() {
                let mut work = pod.pending(&catalog, now);
                (work.task, work.deadline) = (stage.map(|stage| stage.estimate.clone()), deadline.flatten());
                pending.push(work);
            }
        }

        nodes.iter_mut().for_each(|node| samples.measure_node(node));

        let namespaces =
            objects(&self.namespaces).map(|space| (convert::name(&space.metadata), convert::labels(&space.metadata)));
        let snapshot = Snapshot {
            now,
            nodes: nodes.into_iter().map(Arc::new).collect(),
            jobs: jobs.into_iter().map(|(job, _)| job).collect(),
            pods: pending,
            namespaces: Arc::new(namespaces.collect()),
            disruption_budgets: objects(&self.disruption_budgets).map(convert::disruption_budget).collect(),
            // A replay admits every pod.
            quotas: objects(&self.quotas).filter(|_| extent == Jobs::Remaining).map(convert::quota).collect(),
            ..Snapshot::default()
        };
        (snapshot, faults)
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

/// Leaves as waiting only the tasks that have neither succeeded nor got a pod.
fn strike_progress(jobs: &mut [(Job, &EnergyJob)], pods: &[Pod]) {
    let taken: FxHashSet<&TaskRef> =
        pods.iter().filter(|pod| pod.succeeded || !pod.ended).filter_map(|pod| pod.task.as_ref()).collect();
    for (model, job) in jobs {
        convert::strike_recorded(model, job);
        let Some(uid) = job.metadata.uid.as_deref().map(Name::from) else { continue };
        for Stage { kind, waiting, .. } in &mut model.stages {
            waiting.retain(|task| !taken.contains(&TaskRef { job: uid.clone(), stage: *kind, index: task.index }));
        }
    }
}

/// The pod on its node. Its stage learns when it should end.
fn settle(pod: &Pod, node: &Node, stage: Option<&mut Stage>, now: Time) -> Resident {
    let expected_end = stage.map(|stage| {
        let end = (pod.started.unwrap_or(now) + stage.estimate.expected_on(node)).max(now);
        stage.active_until = Some(stage.active_until.map_or(end, |until| until.max(end)));
        end
    });
    pod.resident(expected_end)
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

fn whole((snapshot, faults): (Snapshot, Vec<Error>)) -> Result<Snapshot, Error> {
    faults.into_iter().next().map_or(Ok(snapshot), Err)
}
