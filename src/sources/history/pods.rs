//! Every pod that ran in the period: where, when, whose it was, and what it asked for and used.

use std::collections::BTreeMap;

use anyhow::Result;
use rustc_hash::FxHashMap;
use wattplan_cache::Key;
use wattplan_model::{HOUR, Millicores, Name, Resources, Seconds, Time};

use super::History;
use super::nodes::resource_name;
use crate::sources::prometheus::Series;

/// A pod that was seen this shortly before the end still ran then. Few are scraped more rarely.
const STILL_THERE: Seconds = 300.0;
const CPU: &str = r#"sum by (namespace, pod) (max by (namespace, pod, container) (
    increase(container_cpu_usage_seconds_total{container!="",container!="POD",$OURS}[1h])))"#;

#[derive(Clone, Debug)]
pub struct PastPod {
    pub key: Key,
    pub node: Name,
    /// Within the period.
    pub start: Time,
    pub end: Time,
    /// It is known to have run to its end.
    pub is_complete: bool,
    pub owner: Owner,
    pub requests: Option<Resources>,
    /// Its use from each time on.
    pub loads: Vec<(Time, Millicores)>,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Owner {
    /// A DaemonSet, or the node of a mirror pod.
    Daemon,
    /// A Deployment, a ReplicaSet or a StatefulSet of this name.
    Service(Name),
    Job {
        name: Name,
        cron_job: Option<Name>,
    },
    Other,
}

fn key(series: &Series, name: &str) -> Key {
    Key { namespace: series.label("namespace").into(), name: series.label(name).into() }
}

/// A StatefulSet's pod comes back under its name with another UID. An old exporter gives none.
fn identity(series: &Series) -> (Key, Name) {
    (key(series, "pod"), series.label("uid").into())
}

struct Times(FxHashMap<(Key, Name), Time>);

impl Times {
    fn new(series: Vec<Series>, keep: fn(f64, f64) -> f64) -> Self {
        let mut times = FxHashMap::default();
        for it in series {
            times.entry(identity(&it)).and_modify(|known| *known = keep(*known, it.value)).or_insert(it.value);
        }
        Self(times)
    }

    fn of(&self, pod: &(Key, Name)) -> Option<Time> {
        self.0.get(pod).or_else(|| self.0.get(&(pod.0.clone(), Name::default()))).copied()
    }
}

impl History<'_> {
    pub async fn pods(&mut self) -> Result<Vec<PastPod>> {
        let labels = "namespace, pod, uid, node, created_by_kind, created_by_name";
        let seen = |end: &str| {
            format!(r#"{end} by ({labels}) ({end}_over_time(timestamp(kube_pod_info{{node!="",$OURS}})[$SPAN:1m]))"#)
        };
        let last_seen = seen("max");
        let (infos, started, completed, cpu) = tokio::try_join!(
            self.over_time(&last_seen),
            self.latest("kube_pod_start_time", "pod, uid"),
            self.latest("kube_pod_completion_time", "pod, uid"),
            self.cpu_seconds()
        )?;
        anyhow::ensure!(
            !infos.is_empty(),
            "Prometheus has no kube_pod_info with a node: it must scrape kube-state-metrics' pods"
        );
        let mut newest = BTreeMap::<(Key, Name), Series>::new();
        for info in infos {
            let known = newest.entry(identity(&info)).or_insert_with(|| info.clone());
            known.value = info.value.max(known.value);
            known.labels.extend(info.labels);
        }
        let twice = Vec::from_iter(
            newest.keys().filter(|(_, uid)| !uid.is_empty()).map(|(key, _)| (key.clone(), Name::default())),
        );
        twice.iter().for_each(|without_uid| drop(newest.remove(without_uid)));
        let (started, completed) = (Times::new(started, f64::max), Times::new(completed, f64::max));
        let lacks_start = newest.keys().any(|pod| started.of(pod).is_none());
        let first_seen =
            Times::new(if lacks_start { self.over_time(&seen("min")).await? } else { Vec::new() }, f64::min);
        let (requests, owners) = (self.requests().await?, self.owners().await?);

        let period = self.period.clone();
        let pod = |(pod, info): ((Key, Name), Series)| {
            let start = started.of(&pod).or(first_seen.of(&pod))?.max(period.start);
            let seen_until = if info.value >= period.end - STILL_THERE { period.end } else { info.value };
            let completion = completed.of(&pod).filter(|&end| end >= started.of(&pod).unwrap_or(0.0));
            let end = completion.unwrap_or(seen_until).min(period.end);
            let hours = cpu
                .get(&pod.0)
                .into_iter()
                .flat_map(|hours| hours.range(start as i64 + 1..(end + HOUR).max(start + 1.0) as i64));
            let load = |(&hour, core_seconds): (&i64, &f64)| {
                let ran = end.min(hour as Time) - start.max(hour as Time - HOUR);
                (ran > 0.0).then(|| (hour as Time - HOUR, (1000.0 * core_seconds / ran).round() as Millicores))
            };
            let (loads, requests) = (hours.filter_map(load).collect(), requests.get(&pod.0).cloned());
            let (node, owner) = (info.label("node").into(), owners.of(&pod.0, &info));
            (end > start).then_some(PastPod {
                key: pod.0,
                node,
                start,
                end,
                is_complete: completion.is_some(),
                owner,
                requests,
                loads,
            })
        };
        let pods = Vec::from_iter(newest.into_iter().filter_map(pod));
        let notes = [
            (
                requests.is_empty(),
                "kube_pod_container_resource_requests is missing, so only the pods that still run have requests. Let kube-state-metrics export it.",
            ),
            (
                cpu.is_empty(),
                "container_cpu_usage_seconds_total is missing, so pods' own use is unknown. Scrape the kubelets' /metrics/cadvisor to get it.",
            ),
            (
                pods.iter().all(|pod| pod.owner == Owner::Other),
                "No series names a pod's owner, so past pods cannot be moved. Let kube-state-metrics export kube_pod_owner.",
            ),
        ];
        self.missing.extend(notes.into_iter().filter(|(holds, _)| *holds).map(|(_, note)| note.to_owned()));
        Ok(pods)
    }

    /// An HA pair and a restarted exporter each repeat a series, with other labels than these.
    async fn latest(&self, series: &str, labels: &str) -> Result<Vec<Series>> {
        self.over_time(&format!("max by (namespace, {labels}) (last_over_time({series}{{$OURS}}[$SPAN]))")).await
    }

    /// By the end of each whole hour.
    async fn cpu_seconds(&self) -> Result<FxHashMap<Key, BTreeMap<i64, f64>>> {
        let mut all = FxHashMap::<_, BTreeMap<_, _>>::default();
        for curve in self.range(CPU, HOUR).await? {
            let hours = curve
                .values
                .into_iter()
                .filter(|&(hour, _)| self.is_whole(hour))
                .map(|(hour, value)| (hour.round() as i64, value));
            all.entry(key(&Series { labels: curve.labels, value: 0.0 }, "pod")).or_default().extend(hours);
        }
        Ok(all)
    }

    /// The sum over a pod's containers, or else its largest init container.
    async fn requests(&self) -> Result<FxHashMap<Key, Resources>> {
        let (usual, init) = tokio::try_join!(
            self.latest("kube_pod_container_resource_requests", "pod, container, resource"),
            self.latest("kube_pod_init_container_resource_requests", "pod, resource")
        )?;
        let mut amounts = FxHashMap::<Key, BTreeMap<&str, (BTreeMap<&str, f64>, f64)>>::default();
        for (series, is_init) in usual.iter().map(|it| (it, false)).chain(init.iter().map(|it| (it, true))) {
            let Some(resource) = resource_name(series.label("resource")) else { continue };
            let (containers, init) = amounts.entry(key(series, "pod")).or_default().entry(resource).or_default();
            let known = if is_init { init } else { containers.entry(series.label("container")).or_default() };
            *known = series.value.max(*known);
        }
        let resources = |amounts: BTreeMap<&str, (BTreeMap<&str, f64>, f64)>| {
            let mut all = Resources::pod(0, 0);
            for (resource, (containers, init)) in amounts {
                match (resource, containers.values().sum::<f64>().max(init)) {
                    ("cpu", cores) => all.cpu = (cores * 1000.0).round() as Millicores,
                    ("memory", bytes) => all.memory = bytes as i64,
                    (other, amount) => all.other.push((other.into(), amount as i64)),
                }
            }
            all
        };
        Ok(amounts.into_iter().map(|(pod, amounts)| (pod, resources(amounts))).collect())
    }

    async fn owners(&self) -> Result<Owners> {
        let of = async |series: &str, name: &str| {
            let all = self.latest(series, &format!("{name}, owner_kind, owner_name")).await?;
            anyhow::Ok(
                all.iter()
                    .map(|it| (key(it, name), (it.label("owner_kind").to_owned(), it.label("owner_name").into())))
                    .collect(),
            )
        };
        let (pods, jobs, replica_sets) = tokio::try_join!(
            of("kube_pod_owner", "pod"),
            of("kube_job_owner", "job_name"),
            of("kube_replicaset_owner", "replicaset")
        )?;
        Ok(Owners { pods, jobs, replica_sets })
    }
}

/// The kind and the name of each object's owner.
struct Owners {
    pods: FxHashMap<Key, (String, Name)>,
    jobs: FxHashMap<Key, (String, Name)>,
    replica_sets: FxHashMap<Key, (String, Name)>,
}

impl Owners {
    fn of(&self, pod: &Key, info: &Series) -> Owner {
        let creator = || (info.label("created_by_kind").to_owned(), info.label("created_by_name").into());
        let (kind, name) = self.pods.get(pod).cloned().unwrap_or_else(creator);
        let above = |owners: &FxHashMap<Key, (String, Name)>, wanted: &str| {
            owners
                .get(&Key { namespace: pod.namespace.clone(), name: name.clone() })
                .filter(|(kind, _)| kind == wanted)
                .map(|(_, name)| name.clone())
        };
        match &*kind {
            "DaemonSet" | "Node" => Owner::Daemon,
            "ReplicaSet" => Owner::Service(above(&self.replica_sets, "Deployment").unwrap_or_else(|| name.clone())),
            "StatefulSet" | "ReplicationController" => Owner::Service(name),
            "Job" => Owner::Job { cron_job: above(&self.jobs, "CronJob"), name },
            _ => Owner::Other,
        }
    }
}
