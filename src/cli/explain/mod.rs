//! `wattplan explain`: why a job or a pod waits, or runs where it does.
//!
//! The operator's record comes first, since a fresh cycle lacks its memory and history. Reading that record needs
//! no rights outside the object's namespace.

mod fresh;
mod recorded;

use std::str::FromStr;

use anyhow::{Context, ensure};
use kube::ResourceExt;
use kube::api::ListParams;
use wattplan_api::names::label;
use wattplan_cache::convert;

use super::input::{Input, Source, State, usual_stop};
use super::live::{JOBS, Live, PODS};
use super::output::{plain, print};
use super::planning::Planning;
use crate::files::{Objects, PackedPod, Sourced};

#[derive(Debug, clap::Args)]
pub struct Args {
    /// The job or pod, such as ejob/wordcount or pod/web-5d9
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
    Pod,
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
        let kind = match kind.to_lowercase().trim_end_matches(".wattplan.dev") {
            "energyjob" | "energyjobs" | "ejob" => Kind::EnergyJob,
            "pod" | "pods" | "po" => Kind::Pod,
            _ => anyhow::bail!("expected ejob/NAME or pod/NAME"),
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
    if !record.open {
        return Ok(());
    }

    let mut state = source.everything().context("cannot plan afresh")?;
    // To learn where a pod would go, if it has a node already.
    let mut task = None;
    if let Some(packed) = state.objects.pods.iter_mut().find(|pod| subject.is(&namespace, pod)) {
        let mut pod = packed.unpack()?.object;
        pod.spec.iter_mut().for_each(|spec| spec.node_name = None);
        task = pod
            .labels()
            .get(label::JOB)
            .cloned()
            .zip(convert::pod(&pod, &Default::default()).ok().and_then(|pod| pod.task));
        packed.object = PackedPod::new(&pod);
    }
    let snapshot = state.snapshot()?;
    let plan = wattplan_planner::cycle(&snapshot, &planning.policy(), planning.seed, planning.stop(usual_stop()));
    let lines = match subject.kind {
        Kind::EnergyJob => fresh::job(&snapshot, &plan, &namespace, &subject.name),
        Kind::Pod => fresh::pod(&snapshot, &plan, &namespace, &subject.name)
            .or_else(|| task.and_then(|(job, task)| fresh::task(&snapshot, &plan, &namespace, &job, &task))),
    };
    print_lines(&lines.context("a fresh plan leaves it out")?)
}

fn print_lines(lines: &[String]) -> anyhow::Result<()> {
    lines.iter().try_for_each(|line| print(&plain(line)))
}

impl Subject {
    /// The object, and a job's pods.
    fn fetch(&self, namespace: &str, cluster: &Live) -> anyhow::Result<State> {
        let mut objects = Objects::default();
        let named = ListParams::default().fields(&format!("metadata.name={}", self.name));
        cluster.list(&mut objects, if self.kind == Kind::Pod { PODS } else { JOBS }, Some(namespace), named)?;
        if !objects.jobs.is_empty() {
            let its_own = ListParams::default().labels(&format!("{}={}", label::JOB, self.name));
            cluster.list(&mut objects, PODS, Some(namespace), its_own)?;
        }
        Ok(State::live(objects))
    }

    fn is<T>(&self, namespace: &str, sourced: &Sourced<T>) -> bool {
        sourced.title == format!("{:?} {namespace}/{}", self.kind, self.name)
    }

    fn record(&self, namespace: &str, State { objects, now, .. }: &State) -> anyhow::Result<Record> {
        if let Some(pod) = objects.pods.iter().find(|pod| self.is(namespace, pod)) {
            return Ok(recorded::pod(&pod.unpack()?));
        }
        let job = objects.jobs.iter().find(|job| self.is(namespace, job));
        let job = job.with_context(|| format!("namespace {namespace} has no {:?} named {}", self.kind, self.name))?;
        let is_its = |owner: &String| Some(owner) == job.object.metadata.uid.as_ref();
        let pods = objects.pods.iter().filter(|pod| pod.object.owners.iter().any(is_its));
        Ok(recorded::job(job, &pods.map(Sourced::unpack).collect::<Result<Vec<_>, _>>()?, *now))
    }
}
