//! Where the commands that only read look: at files, or at the current cluster.

use std::path::PathBuf;
use std::time::Duration;

use anyhow::ensure;
use k8s_openapi::jiff::Timestamp;
use wattplan_cache::{Cache, convert};
use wattplan_model::Time;
use wattplan_planner::{Snapshot, Stop};

use super::live::Live;
use super::output::{count, tell};
use crate::files;
use crate::files::Objects;

#[derive(Debug, clap::Args)]
pub struct Input {
    /// A YAML or JSON file, a folder of them, or - for standard input. Without any, the current cluster is read
    #[arg(short = 'f', long = "filename", value_name = "FILE")]
    files: Vec<PathBuf>,
    /// Plan the files as at this RFC 3339 time [default: the latest time that they record]
    #[arg(long, value_name = "TIME", requires = "files")]
    now: Option<Timestamp>,
    /// The kubeconfig context to read [default: the current one]
    #[arg(long, value_name = "NAME", conflicts_with = "files")]
    context: Option<String>,
}

/// Objects, and the moment at which they stood so.
pub struct State {
    pub objects: Objects,
    pub now: Time,
    live: bool,
}

pub enum Source {
    Files(Box<State>),
    Cluster(Box<Live>),
}

impl Input {
    pub fn open(self) -> anyhow::Result<Source> {
        if self.files.is_empty() {
            return Ok(Source::Cluster(Live::connect(self.context)?.into()));
        }
        let objects = files::read(&self.files)?;
        objects.doubts().for_each(|doubt| tell("warning", doubt));
        let now = self.now.map_or_else(|| objects.moment(), convert::time);
        Ok(Source::Files(State { objects, now, live: false }.into()))
    }
}

impl Input {
    /// The moment that `--now` gives.
    pub fn stated_time(&self) -> Option<Time> {
        self.now.map(convert::time)
    }

    /// For a command that can do without any object, if it was given no file and finds no cluster.
    pub fn everything_or_nothing(self) -> anyhow::Result<State> {
        let has_files = !self.files.is_empty() || self.context.is_some();
        self.open().and_then(Source::everything).or_else(|error| {
            anyhow::ensure!(!has_files, error);
            tell(
                "warning",
                format_args!("only Prometheus is read, so pods' rules and NodeProfiles are unknown: {error}"),
            );
            Ok(State::live(Objects::default()))
        })
    }
}

impl Source {
    pub fn everything(self) -> anyhow::Result<State> {
        match self {
            Self::Files(state) => Ok(*state),
            Self::Cluster(cluster) => Ok(State::live(cluster.everything()?)),
        }
    }
}

impl State {
    pub fn live(objects: Objects) -> Self {
        Self { objects, now: convert::time(Timestamp::now()), live: true }
    }

    /// The same as if all of it had opted in.
    pub fn as_opted_in(&self) -> anyhow::Result<(Snapshot, Cache)> {
        let (snapshot, cache, faults) = self.objects.snapshot_as_opted_in(self.now);
        for fault in faults {
            anyhow::ensure!(self.live, fault);
            tell("warning", format_args!("left out of {fault}"));
        }
        ensure!(!snapshot.nodes.is_empty(), "there are no Nodes: save them with `kubectl get nodes,pods -A -o json`");
        Ok((snapshot, cache))
    }

    /// A malformed object is the user's to mend in a file. In a cluster it may be anyone's, and is left out.
    pub fn snapshot(&self) -> anyhow::Result<Snapshot> {
        self.objects.unusable_signals(self.now).for_each(|doubt| tell("warning", doubt));
        if self.live {
            let (snapshot, faults) = self.objects.snapshot_of_valid(self.now);
            faults.iter().for_each(|fault| tell("warning", format_args!("left out of {fault}")));
            return Ok(snapshot);
        }
        let Objects { nodes, pods, jobs, batch_jobs, profiles, signals, .. } = &self.objects;
        let useful = nodes.len() + pods.len() + jobs.len() + batch_jobs.len() + profiles.len() + signals.len();
        ensure!(useful > 0, "the files hold no Node, Pod, EnergyJob or NodeProfile");
        self.objects.unplanned().iter().for_each(|doubt| tell("warning", doubt));
        let mut snapshot = self.objects.snapshot(self.now)?;
        let future = snapshot.workloads.extract_if(.., |job| job.created > self.now).count()
            + snapshot.pods.extract_if(.., |pod| pod.created > self.now).count();
        if future > 0 {
            tell("warning", format_args!("left out {} created after --now", count(future, "object")));
        }
        Ok(snapshot)
    }
}

/// The limits of a search that starts now, and that someone waits for.
pub fn usual_stop() -> Stop {
    Stop::THOROUGH.within(Duration::from_secs(1))
}
