//! The pods of the past, with the rules that their owners' pods have today.

use std::collections::BTreeMap;
use std::sync::Arc;

use rustc_hash::FxHashMap;
use wattplan_cache::Key;
use wattplan_model::{Name, PodSpec, Refusal, Resources, Time};
use wattplan_sim::Loads;
use wattplan_sim::assess::{Observation, ObservedPod, PodKind, Run};

use super::present::{Present, assumed_deadline};
use crate::cli::output::count;
use crate::sources::Directory;
use crate::sources::history::{History, Owner, PastPod};

/// The observation, and the moment that is its time 0.
pub async fn observe(
    present: Present,
    mut history: History<'_>,
    notes: &mut Vec<String>,
) -> anyhow::Result<(Observation, Time)> {
    let (past, by_node) = (history.pods().await?, history.node_use(&Directory::of(&present.cache.nodes)).await?);
    let (origin, nodes) = (history.period.start, &present.cluster.nodes);
    let ids: FxHashMap<&Name, usize> = nodes.iter().map(|node| &node.name).zip(0..).collect();
    let (past, elsewhere): (Vec<_>, Vec<_>) = past.into_iter().partition(|pod| ids.contains_key(&pod.node));
    anyhow::ensure!(!past.is_empty(), "no pod in Prometheus ran on any of these nodes: is it another cluster's?");
    notes.append(&mut history.missing);
    notes.extend(
        (!elsewhere.is_empty())
            .then(|| format!("Left out, since their nodes are gone: {}.", count(elsewhere.len(), "past pod"))),
    );
    notes.push("A pod that lived for less than a scrape is not in Prometheus.".into());

    let mut templates = Templates::new(&present, &past);
    let observed = |pod: &PastPod| {
        let (spec, kind) = templates.of(pod);
        let loads = Loads(pod.loads.iter().map(|&(time, load)| (time - origin, load)).collect());
        ObservedPod {
            name: pod.key.name.clone(),
            spec,
            node: ids[&pod.node],
            start: pod.start - origin,
            end: pod.end - origin,
            loads,
            kind,
        }
    };
    let (pods, node_use) =
        (past.iter().map(observed).collect(), nodes.iter().map(|node| by_node.get(&node.name).copied()).collect());
    Ok((
        Observation {
            cluster: present.cluster.clone(),
            node_use,
            pods,
            scheduled: Vec::new(),
            until: history.period.end - origin,
        },
        origin,
    ))
}

struct Templates<'a> {
    by_pod: FxHashMap<Key, &'a ObservedPod>,
    /// A pod that each service has today.
    by_service: FxHashMap<Key, &'a ObservedPod>,
    by_job: FxHashMap<Key, Arc<Run>>,
    /// So that the pods of one owner and one size share a spec.
    specs: FxHashMap<(Key, Resources), Arc<PodSpec>>,
}

fn beside(pod: &PastPod, name: &Name) -> Key {
    Key { namespace: pod.key.namespace.clone(), name: name.clone() }
}

impl<'a> Templates<'a> {
    fn new(present: &'a Present, past: &[PastPod]) -> Self {
        let by_pod: FxHashMap<_, _> = present
            .pods
            .iter()
            .map(|pod| (Key { namespace: pod.spec.namespace.clone(), name: pod.name.clone() }, pod))
            .collect();
        let (mut by_service, mut jobs) = (FxHashMap::default(), BTreeMap::<_, BTreeMap<Key, Time>>::new());
        for pod in past {
            match &pod.owner {
                Owner::Service(name) => {
                    by_service.extend(by_pod.get(&pod.key).map(|&today| (beside(pod, name), today)))
                }
                Owner::Job { name, cron_job } => {
                    let runs = jobs.entry(cron_job.as_ref().map(|it| beside(pod, it))).or_default();
                    runs.entry(beside(pod, name))
                        .and_modify(|start| *start = pod.start.min(*start))
                        .or_insert(pod.start);
                }
                Owner::Daemon | Owner::Other => {}
            }
        }
        let mut by_job = FxHashMap::default();
        for (cron_job, runs) in jobs {
            let mut starts = Vec::from_iter(runs.values().copied());
            starts.sort_by(f64::total_cmp);
            let mut gaps = Vec::from_iter(starts.windows(2).map(|pair| pair[1] - pair[0]));
            gaps.sort_by(f64::total_cmp);
            // Runs start a few seconds after their times.
            let usual_gap = gaps.get(gaps.len() / 2).map(|gap| gap + 60.0);
            let today = present.cron_jobs.iter().find(|it| Some(Key::of(&it.metadata)) == cron_job);
            for (job, start) in runs {
                let (name, cron_job) = (job.name.clone(), cron_job.as_ref().map(|it| it.name.clone()));
                let guessed = || Run {
                    name: name.clone(),
                    deadline: cron_job.as_ref().and(assumed_deadline(usual_gap)),
                    cron_job: cron_job.clone(),
                    is_assumed: true,
                };
                by_job.insert(
                    job,
                    Arc::new(
                        today.map_or_else(guessed, |it| Run {
                            name: name.clone(),
                            ..present.run_of(it, start, usual_gap)
                        }),
                    ),
                );
            }
        }
        Self { by_pod, by_service, by_job, specs: FxHashMap::default() }
    }

    fn of(&mut self, pod: &PastPod) -> (Arc<PodSpec>, PodKind) {
        let owner = match &pod.owner {
            Owner::Service(name) | Owner::Job { name, .. } => beside(pod, name),
            Owner::Daemon | Owner::Other => pod.key.clone(),
        };
        let own = self.by_pod.get(&pod.key).copied();
        let today =
            own.or_else(|| self.by_service.get(&owner).copied().filter(|_| matches!(pod.owner, Owner::Service(_))));
        let alone = || Arc::new(Run { name: pod.key.name.clone(), cron_job: None, deadline: None, is_assumed: false });
        let kind = match (&pod.owner, today) {
            (Owner::Job { .. }, _) => PodKind::Task(self.by_job[&owner].clone()),
            (Owner::Other, _) if pod.is_complete => PodKind::Task(alone()),
            (_, Some(today)) => today.kind.clone(),
            (Owner::Daemon, None) => PodKind::Daemon,
            (_, None) if &*pod.key.namespace == "kube-system" => PodKind::Fixed(Refusal::NotOptedIn),
            (Owner::Service(_), None) => PodKind::Replica,
            (Owner::Other, None) => PodKind::Fixed(Refusal::Bare),
        };
        let requests = pod.requests.clone().unwrap_or(Resources::pod(0, 0));
        let is_alike = |it: &&ObservedPod| {
            own.is_some()
                || pod.requests.is_none()
                || (it.spec.requests.cpu, it.spec.requests.memory) == (requests.cpu, requests.memory)
        };
        if let Some(today) = today.filter(is_alike) {
            return (today.spec.clone(), kind);
        }
        let new = || {
            let replica_of =
                matches!(pod.owner, Owner::Service(_)).then(|| format!("ReplicaSet/{}", owner.name).into());
            let rules = today.map_or_else(
                || PodSpec { namespace: owner.namespace.clone(), replica_of, ..PodSpec::default() },
                |it| PodSpec::clone(&it.spec),
            );
            Arc::new(PodSpec { requests: requests.clone(), ..rules })
        };
        (self.specs.entry((owner.clone(), requests.clone())).or_insert_with(new).clone(), kind)
    }
}
