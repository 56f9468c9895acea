//! From files to a scenario.

use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, ensure};
use kube::ResourceExt;
use wattplan_api::names::annotation::SIMULATED_DURATION_FACTOR;
use wattplan_api::{EnergyJob, Invalid};
use wattplan_cache::convert;
use wattplan_model::{Time, Workload};
use wattplan_sim::swf::Trace;
use wattplan_sim::{Scenario, Submission, midnight_before};

use crate::cli::output::{count, tell};
use crate::cli::planning::duration;
use crate::files;

/// Anything beyond is a slip, such as seconds given for a factor.
const FACTORS: std::ops::RangeInclusive<f64> = 1e-6..=1e6;

#[derive(Debug, clap::Args)]
pub struct Input {
    /// Nodes, NodeProfiles, EnergyJobs and Pods: a YAML or JSON file, a folder of them, or - for standard input
    #[arg(short, long = "filename", value_name = "FILE", required = true)]
    files: Vec<PathBuf>,
    /// Jobs in the Standard Workload Format, or - for standard input; -f takes a name that ends in .swf or .swf.gz too
    #[arg(long, value_name = "FILE")]
    trace: Option<PathBuf>,
    /// Make each job of the trace due this long after its requested time is up, such as 4h [default: no deadlines]
    #[arg(long, value_name = "DURATION", value_parser = duration)]
    trace_slack: Option<Duration>,
}

impl Input {
    pub fn scenario(&self) -> anyhow::Result<Scenario> {
        let is_trace = |path: &PathBuf| {
            [path.clone(), path.with_extension("")].iter().any(|path| files::has_extension(path, "swf"))
        };
        let (mut traces, manifests): (Vec<_>, Vec<_>) = self.files.iter().cloned().partition(is_trace);
        traces.extend(self.trace.clone());
        ensure!(traces.len() <= 1, "only one trace can be replayed at a time");
        ensure!(!traces.is_empty() || self.trace_slack.is_none(), "--trace-slack needs a trace");

        let objects = files::read(&manifests)?;
        objects.doubts().for_each(|doubt| tell("warning", doubt));
        let now = objects.moment();
        let mut cluster = objects.snapshot_for_replay(now)?;
        objects.unmatched_profiles(&cluster).for_each(|doubt| tell("warning", doubt));
        if !objects.quotas.is_empty() {
            tell("note", "a replay admits every pod, whatever the ResourceQuotas allow");
        }
        let created = objects.jobs.iter().filter_map(|job| convert::created(&job.object.metadata));
        let origin = created.reduce(f64::min).map_or(now, midnight_before);
        let mut submissions = Vec::new();
        for (job, source) in cluster.workloads.drain(..).zip(&objects.jobs) {
            submissions.push(submission(job, &source.object, origin).map_err(|fault| source.error(fault))?);
        }
        cluster.pods.iter_mut().for_each(|pod| pod.created = 0.0);
        if let Some(path) = traces.first() {
            submissions.extend(read_trace(path)?.submissions(self.trace_slack.map(|slack| slack.as_secs_f64())));
        }
        Ok(Scenario::new(cluster, submissions)?)
    }
}

fn submission(mut job: Workload, object: &EnergyJob, origin: Time) -> Result<Submission, Invalid> {
    job.created -= origin;
    job.deadline = job.deadline.map(|deadline| deadline - origin);
    let kinds = object.spec.stages().map(|stage| convert::history_kind(object, stage)).collect::<Result<_, _>>()?;
    Ok(Submission { workload: job, duration_factor: duration_factor(object)?, kinds })
}

fn duration_factor(job: &EnergyJob) -> Result<f64, Invalid> {
    let Some(text) = job.annotations().get(SIMULATED_DURATION_FACTOR) else { return Ok(1.0) };
    text.trim().parse().ok().filter(|factor| FACTORS.contains(factor)).ok_or_else(|| {
        let cause = format!("must be a number from {} to {}, not {text:?}", FACTORS.start(), FACTORS.end());
        Invalid::new(format_args!("metadata.annotations[{SIMULATED_DURATION_FACTOR}]"), cause)
    })
}

fn read_trace(path: &Path) -> anyhow::Result<Trace> {
    let trace = Trace::parse(&files::read_text(path)?).with_context(|| path.display().to_string())?;
    ensure!(!trace.records.is_empty(), "{}: no line of the trace is a job that ran", path.display());
    if trace.skipped > 0 {
        let lines = count(trace.skipped, "line");
        tell(
            "note",
            format_args!("skipped {lines} of the trace with no run time, no processors or only part of a job"),
        );
    }
    Ok(trace)
}
