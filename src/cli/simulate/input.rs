//! From files to a scenario.

use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, ensure};
use wattplan_api as api;
use wattplan_cache::convert;
use wattplan_model::{DAY, Seconds};
use wattplan_sim::swf::Trace;
use wattplan_sim::{Scenario, midnight_before};

use super::workloads;
use super::workloads::submission;
use crate::cli::output::{count, tell};
use crate::cli::planning::duration;
use crate::files;

const LONGEST: Seconds = 366.0 * DAY;

#[derive(Debug, clap::Args)]
pub struct Input {
    /// Nodes, NodeProfiles, jobs of any kind, Deployments and Pods: a YAML or JSON file, a folder of them, or - for standard input
    #[arg(short, long = "filename", value_name = "FILE", required = true)]
    files: Vec<PathBuf>,
    /// Jobs in the Standard Workload Format, or - for standard input; -f takes a name that ends in .swf or .swf.gz too
    #[arg(long, value_name = "FILE")]
    trace: Option<PathBuf>,
    /// Make each job of the trace due this long after its requested time is up, such as 4h [default: no deadlines]
    #[arg(long, value_name = "DURATION", value_parser = duration)]
    trace_slack: Option<Duration>,
    /// End the replay this long after it begins, such as 72h [default: at the last deadline; a day for CronJobs and Deployments]
    #[arg(long, value_name = "DURATION")]
    until: Option<api::Duration>,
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
        let (mut cluster, cache) = objects.snapshot_for_replay(now)?;
        objects.unmatched_profiles(&cluster).for_each(|doubt| tell("warning", doubt));
        if !objects.quotas.is_empty() {
            tell("note", "a replay admits every pod, whatever the ResourceQuotas allow");
        }
        let batches = objects.batch_jobs.iter().map(|job| &job.object.metadata);
        let created = objects.jobs.iter().map(|job| &job.object.metadata).chain(batches).filter_map(convert::created);
        let origin = created
            .reduce(f64::min)
            .map_or(if objects.cron_jobs.is_empty() { now } else { midnight_before(now) }, midnight_before);
        let until = self.until.map(api::Duration::seconds);
        ensure!(until.is_none_or(|until| until <= LONGEST), "--until may be 366d at most");
        let mut submissions = Vec::new();
        for (job, source) in cluster.workloads.drain(..).zip(&objects.jobs) {
            let kinds = source
                .object
                .spec
                .stages()
                .map(|stage| convert::history_kind(&source.object, stage))
                .collect::<Result<_, _>>();
            submissions.push(
                kinds
                    .and_then(|kinds| submission(job, &source.object.metadata, kinds, origin))
                    .map_err(|fault| source.error(fault))?,
            );
        }
        submissions.extend(workloads::jobs(&objects, &cache, origin..origin + until.unwrap_or(DAY), now)?);
        let services = objects
            .deployments
            .iter()
            .map(|it| workloads::service(&it.object, cache.catalog()).map_err(|fault| it.error(fault)));
        let services = services.collect::<Result<_, _>>()?;
        cluster.pods.iter_mut().for_each(|pod| pod.created = 0.0);
        if let Some(path) = traces.first() {
            submissions.extend(read_trace(path)?.submissions(self.trace_slack.map(|slack| slack.as_secs_f64())));
        }
        let forecasts = super::signals::apply(&objects, &mut cluster.nodes, origin, LONGEST)?;
        let first = submissions.iter().map(|it| it.workload.created).reduce(f64::min).unwrap_or(0.0);
        objects.unusable_signals(origin + first).for_each(|doubt| tell("warning", doubt));
        let mut scenario = Scenario::with_services(cluster, submissions, services, until)?;
        scenario.forecasts = forecasts;
        Ok(scenario)
    }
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
