//! `wattplan explain`: why work waits or runs where it does, and why a node is on or off.
//!
//! The operator's record comes first, since a fresh cycle lacks its memory and history. Reading that record needs
//! no rights outside the object's namespace.

mod fresh;
mod recorded;
mod workloads;

use std::str::FromStr;

use anyhow::{Context, ensure};
use k8s_openapi::api::core::v1::Pod;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::ObjectMeta;
use kube::ResourceExt;
use kube::api::ListParams;
use wattplan_api::names::{SCHEDULER, label};
use wattplan_cache::convert;

use super::input::{Input, Source, State, usual_stop};
use super::live::{BATCH_JOBS, CRON_JOBS, DEPLOYMENTS, JOBS, Live, NODES, PODS, StateNamespace};
use super::output::{plain, print};
use super::planning::Planning;
use crate::controllers::PowerRecord;
use crate::files::{Objects, PackedPod, Sourced};
use crate::kube::records;

#[derive(Debug, clap::Args)]
pub struct Args {
    /// What to explain: ejob/, job/, cronjob/, deployment/, pod/ or node/, and its name
    #[arg(value_name = "KIND/NAME")]
    subject: Subject,
    /// Its namespace [default: the context's, or default for files]
    #[arg(short, long, value_parser = name)]
    namespace: Option<String>,
    #[command(flatten)]
    input: Input,
    #[command(flatten)]
    planning: Planning,
}

#[derive(Clone, Copy, Debug, PartialEq)]
enum Kind {
    EnergyJob,
    Job,
    CronJob,
    Deployment,
    Pod,
    Node,
}

#[derive(Clone, Debug)]
struct Subject {
    kind: Kind,
    name: String,
}

impl FromStr for Subject {
    type Err = anyhow::Error;

    fn from_str(text: &str) -> anyhow::Result<Self> {
        let (kind, rest) = text.split_once('/').unwrap_or(("", text));
        let kind = match kind.to_lowercase().split('.').next().unwrap_or_default() {
            "energyjob" | "energyjobs" | "ejob" => Kind::EnergyJob,
            "pod" | "pods" | "po" => Kind::Pod,
            "job" | "jobs" => Kind::Job,
            "cronjob" | "cronjobs" | "cj" => Kind::CronJob,
            "deployment" | "deployments" | "deploy" => Kind::Deployment,
            "node" | "nodes" | "no" => Kind::Node,
            _ => anyhow::bail!("expected ejob/NAME or pod/NAME, or the same with job, cronjob, deployment or node"),
        };
        Ok(Self { kind, name: name(rest)? })
    }
}

/// Names go into paths and selectors, where other characters would change the request.
fn name(text: &str) -> anyhow::Result<String> {
    let allowed = |c: char| c.is_ascii_alphanumeric() || c == '-' || c == '.';
    let starts_well = text.starts_with(|c: char| c.is_ascii_alphanumeric());
    ensure!(
        starts_well && text.chars().all(allowed),
        "a name has only letters, digits, '-' and '.'; give a namespace with -n"
    );
    Ok(text.to_owned())
}

/// What the objects themselves say.
struct Record {
    lines: Vec<String>,
    /// They leave a question open that a fresh cycle can answer.
    open: bool,
}

pub fn run(Args { subject, namespace, input, planning }: Args) -> anyhow::Result<()> {
    let source = input.open()?;
    let namespace = namespace.unwrap_or_else(|| match &source {
        Source::Files(_) => "default".into(),
        Source::Cluster(cluster) => cluster.default_namespace().into(),
    });
    let record = match &source {
        Source::Files(state) => subject.record(&namespace, state)?,
        Source::Cluster(cluster) => subject.record(&namespace, &subject.fetch(&namespace, cluster)?)?,
    };
    print_lines(&record.lines)?;
    if let (Kind::Node, Source::Cluster(cluster)) = (subject.kind, &source) {
        // Few users may read wattplan's own namespace, and a fresh plan says much the same.
        let known = cluster
            .runtime
            .block_on(records(&StateNamespace::named(SCHEDULER).api(&cluster.client)))
            .unwrap_or_default();
        let line =
            |it: &PowerRecord| format!("Node {} is {:?}, as the operator recorded: {}.", it.node, it.phase, it.reason);
        print_lines(&Vec::from_iter(known.iter().filter(|it| *it.node == subject.name).map(line)))?;
    }
    if !record.open {
        return Ok(());
    }

    let mut state = source.everything().context("cannot plan afresh")?;
    // To learn where pods would go, if they have nodes already.
    let (mut task, replicas) = (None, subject.replicas(&namespace, &state.objects));
    for packed in
        state.objects.pods.iter_mut().filter(|pod| subject.is(&namespace, pod) || replicas.contains(&pod.title))
    {
        let mut pod = packed.unpack()?.object;
        pod.spec.iter_mut().for_each(|spec| spec.node_name = None);
        task = pod
            .labels()
            .get(label::JOB)
            .cloned()
            .zip(convert::pod(&pod, &Default::default()).ok().and_then(|pod| pod.task));
        packed.object = PackedPod::new(&pod);
    }
    // A CronJob is explained by its next run, as if that were due now.
    let next_run =
        state.objects.cron_jobs.iter().find(|it| subject.is(&namespace, it)).map(|it| workloads::run_at(it, state.now));
    let name = next_run.as_ref().map_or(subject.name.clone(), |run| run.object.name_any());
    state.objects.batch_jobs.extend(next_run);
    let snapshot = state.snapshot()?;
    let plan = wattplan_planner::cycle(&snapshot, &planning.policy(), planning.seed, planning.stop(usual_stop()));
    let lines = match subject.kind {
        Kind::EnergyJob | Kind::Job | Kind::CronJob => fresh::job(&snapshot, &plan, &namespace, &name),
        Kind::Deployment => Some(fresh::replicas(&snapshot, &plan, |pod| replicas.contains(&format!("Pod {pod}")))),
        Kind::Node => fresh::node(&snapshot, &plan, &name),
        Kind::Pod => fresh::pod(&snapshot, &plan, &namespace, &subject.name)
            .or_else(|| task.and_then(|(job, task)| fresh::task(&snapshot, &plan, &namespace, &job, &task)))
            .or_else(|| fresh::job(&snapshot, &plan, &namespace, &name)),
    };
    print_lines(&lines.context("a fresh plan leaves it out")?)
}

fn print_lines(lines: &[String]) -> anyhow::Result<()> {
    lines.iter().try_for_each(|line| print(&plain(line)))
}

impl Subject {
    /// The object, and what it has made.
    fn fetch(&self, namespace: &str, cluster: &Live) -> anyhow::Result<State> {
        let mut objects = Objects::default();
        let named = ListParams::default().fields(&format!("metadata.name={}", self.name));
        let collection = [JOBS, BATCH_JOBS, CRON_JOBS, DEPLOYMENTS, PODS, NODES][self.kind as usize];
        cluster.list(&mut objects, collection, (self.kind != Kind::Node).then_some(namespace), named)?;
        let (related, labels) = match self.kind {
            Kind::EnergyJob => (PODS, format!("{}={}", label::JOB, self.name)),
            Kind::Job => (PODS, format!("batch.kubernetes.io/job-name={}", self.name)),
            Kind::CronJob => (BATCH_JOBS, String::new()),
            Kind::Deployment => (PODS, "pod-template-hash".into()),
            Kind::Pod | Kind::Node => return Ok(State::live(objects)),
        };
        cluster.list(&mut objects, related, Some(namespace), ListParams::default().labels(&labels))?;
        Ok(State::live(objects))
    }

    fn is<T>(&self, namespace: &str, sourced: &Sourced<T>) -> bool {
        match self.kind {
            Kind::Node => sourced.title == format!("Node {}", self.name),
            kind => sourced.title == format!("{kind:?} {namespace}/{}", self.name),
        }
    }

    /// The titles of a Deployment's pods.
    fn replicas(&self, namespace: &str, objects: &Objects) -> Vec<String> {
        let prefix = format!("Pod {namespace}/");
        let pods = objects.pods.iter().filter(|pod| self.kind == Kind::Deployment && pod.title.starts_with(&prefix));
        let is_its = |pod: &Sourced<Pod>| {
            let owner = convert::controller(&pod.object.metadata).filter(|owner| owner.kind == "ReplicaSet");
            owner.and_then(|owner| owner.name.rsplit_once('-')).is_some_and(|(deployment, _)| deployment == self.name)
        };
        pods.filter_map(|pod| pod.unpack().ok()).filter(is_its).map(|pod| pod.title).collect()
    }

    fn record(&self, namespace: &str, State { objects, now, .. }: &State) -> anyhow::Result<Record> {
        let pods_of = |owner: &ObjectMeta| {
            let pods =
                objects.pods.iter().filter(|pod| pod.object.owners.iter().any(|uid| Some(uid) == owner.uid.as_ref()));
            pods.map(Sourced::unpack).collect::<Result<Vec<_>, _>>()
        };
        Ok(match self.kind {
            Kind::Pod => recorded::pod(&self.find(namespace, &objects.pods)?.unpack()?),
            Kind::EnergyJob => {
                let job = self.find(namespace, &objects.jobs)?;
                recorded::job(job, &pods_of(&job.object.metadata)?, *now)
            }
            Kind::Job => {
                let job = self.find(namespace, &objects.batch_jobs)?;
                workloads::job(job, &pods_of(&job.object.metadata)?)
            }
            Kind::CronJob => workloads::cron_job(self.find(namespace, &objects.cron_jobs)?, &objects.batch_jobs, *now)?,
            Kind::Deployment => {
                let replicas = self.replicas(namespace, objects);
                let pods = objects.pods.iter().filter(|pod| replicas.contains(&pod.title)).map(Sourced::unpack);
                workloads::deployment(
                    self.find(namespace, &objects.deployments)?,
                    &pods.collect::<Result<Vec<_>, _>>()?,
                )
            }
            Kind::Node => self.find(namespace, &objects.nodes).map(|_| Record { lines: Vec::new(), open: true })?,
        })
    }

    fn find<'a, T>(&self, namespace: &str, list: &'a [Sourced<T>]) -> anyhow::Result<&'a Sourced<T>> {
        let place = if self.kind == Kind::Node { "the cluster".into() } else { format!("namespace {namespace}") };
        list.iter()
            .find(|it| self.is(namespace, it))
            .with_context(|| format!("{place} has no {:?} named {}", self.kind, self.name))
    }
}
