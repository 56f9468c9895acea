//! From Jobs, CronJobs and Deployments to what a replay runs.

use std::ops::{Range, RangeInclusive};
use std::sync::Arc;

use jiff::tz::TimeZone;
use k8s_openapi::api::apps::v1::Deployment;
use k8s_openapi::api::batch::v1::{CronJob, Job};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::ObjectMeta;
use wattplan_api::Invalid;
use wattplan_api::names::annotation::{SIMULATED_CPU_USE, SIMULATED_DURATION_FACTOR, SIMULATED_REPLICAS};
use wattplan_cache::Cache;
use wattplan_cache::convert::{self, Batch, BatchState, Catalog, CronSchedule};
use wattplan_model::{Estimate, Mobility, Name, PodSpec, Time, Workload};
use wattplan_sim::{Loads, Service, Submission};

use crate::cli::output::{count, tell};
use crate::files::{Error, Objects};

/// Anything beyond is a slip, such as seconds given for a factor.
const FACTORS: RangeInclusive<f64> = 1e-6..=1e6;
const CPU_USES: RangeInclusive<f64> = 0.0..=1000.0;
/// As many pods as a cluster may have.
const MAX_REPLICAS: u32 = 150_000;
const MAX_RUNS: usize = 100_000;
const MAX_TASKS: usize = 2_000_000;

pub fn submission(
    mut workload: Workload,
    metadata: &ObjectMeta,
    kinds: Vec<Name>,
    origin: Time,
) -> Result<Submission, Invalid> {
    workload.created -= origin;
    workload.deadline = workload.deadline.map(|deadline| deadline - origin);
    Ok(Submission { workload, duration_factor: number(metadata, SIMULATED_DURATION_FACTOR, FACTORS)?, kinds })
}

/// The Jobs, and the runs that the CronJobs have in `span`. One that was never applied is created `now`.
pub fn jobs(objects: &Objects, cache: &Cache, span: Range<Time>, now: Time) -> Result<Vec<Submission>, Error> {
    let (mut durations, mut all, mut unknown, mut tasks) = (Arc::default(), Vec::new(), 0, 0);
    cache.learn_from(cache.batches().map(|(_, batch)| &**batch), &mut durations);
    let mut add = |job: &Job| {
        let unstarted = Job { status: None, ..job.clone() };
        let batch = Batch::of_job(&unstarted, cache.catalog())
            .ok_or_else(|| Invalid::new("spec.template.spec", "must be set"))?;
        let workload = cache.batch_workload(&batch, true, &durations, now);
        let mut workload = workload.ok_or_else(|| Invalid::new("spec.template", "is no valid template of a pod"))?;
        let estimate = &mut workload.pod_sets[0].estimate;
        // A replay learns for itself, but only history can say how long a Job with no estimate really takes.
        *estimate = Estimate {
            stated: estimate.is_known().then(|| estimate.stated.unwrap_or(estimate.expected())),
            learned: None,
        };
        if estimate.stated.is_none() && workload.deadline.is_none()
            || batch.state == BatchState::Suspended
            || batch.parallelism == 0
        {
            unknown += 1;
        } else if batch.completions > 0 {
            tasks += workload.pod_sets[0].waiting.len();
            all.push(submission(workload, &job.metadata, vec![batch.history], span.start)?);
        }
        if tasks > MAX_TASKS {
            Err(Invalid::new("spec", format_args!("all Jobs together may have {MAX_TASKS} pods at most")))
        } else {
            Ok(())
        }
    };
    let is_expanded = |job: &Job| {
        let owner = convert::controller(&job.metadata).filter(|owner| owner.kind == "CronJob").map(|owner| &owner.name);
        objects.cron_jobs.iter().any(|it| {
            it.object.metadata.name.as_ref() == owner && it.object.metadata.namespace == job.metadata.namespace
        })
    };
    for job in objects.batch_jobs.iter().filter(|job| !is_expanded(&job.object)) {
        add(&job.object).map_err(|fault| job.error(fault))?;
    }
    for cron_job in objects.cron_jobs.iter().filter(|it| it.object.spec.suspend != Some(true)) {
        runs(&cron_job.object, &span)
            .and_then(|mut runs| runs.try_for_each(|run| add(&run)))
            .map_err(|fault| cron_job.error(fault))?;
    }
    if unknown > 0 {
        tell("note", format_args!("left out {} that have no estimate, or are suspended", count(unknown, "Job")));
    }
    Ok(all)
}

/// The Jobs that the CronJob controller would make. With no `timeZone`, it is taken to run in UTC.
fn runs(cron_job: &CronJob, span: &Range<Time>) -> Result<impl Iterator<Item = Job>, Invalid> {
    let schedule = CronSchedule::of(cron_job)?;
    let times = std::iter::successors(schedule.next_after(span.start - 1.0, &TimeZone::UTC), |&last| {
        schedule.next_after(last, &TimeZone::UTC)
    });
    let times = Vec::from_iter(times.take_while(|time| span.contains(time)).take(MAX_RUNS + 1));
    if times.len() > MAX_RUNS {
        return Err(Invalid::new("spec.schedule", format_args!("may have {MAX_RUNS} runs in a replay at most")));
    }
    Ok(times.into_iter().map(|time| convert::run_of(cron_job, time)))
}

pub fn service(deployment: &Deployment, catalog: &Catalog) -> Result<Service, Invalid> {
    let (metadata, spec) = (&deployment.metadata, deployment.spec.clone());
    let (name, inner) = (convert::name(metadata), spec.template.metadata.unwrap_or_default());
    let pod = spec.template.spec.ok_or_else(|| Invalid::new("spec.template.spec", "must be set"))?;
    let mobility = convert::refusal(&inner, &pod).map_or(Mobility::Replica, Mobility::Fixed);
    let model = convert::template_spec(convert::namespace(metadata), convert::labels(&inner), pod, catalog);
    let model = model.map_err(|fault| fault.within("spec.template"))?;
    let replicas = match convert::annotation(metadata, SIMULATED_REPLICAS) {
        Some(text) => steps(text).ok_or_else(|| {
            annotation_fault(SIMULATED_REPLICAS, "must be like 0=4,1800=5, with rising seconds", text)
        })?,
        None => vec![(0.0, spec.replicas.unwrap_or(1).max(0).unsigned_abs())],
    };
    if replicas.iter().any(|&(_, count)| count > MAX_REPLICAS) {
        return Err(Invalid::new("spec.replicas", format_args!("may be {MAX_REPLICAS} at most")));
    }
    let load = (model.requests.cpu as f64 * number(metadata, SIMULATED_CPU_USE, CPU_USES)?).round() as i64;
    let spec = Arc::new(PodSpec { replica_of: Some(format!("ReplicaSet/{name}").into()), ..PodSpec::clone(&model) });
    Ok(Service { name, spec, mobility, replicas, loads: Loads::steady(load), is_measured: false })
}

fn steps(text: &str) -> Option<Vec<(Time, u32)>> {
    let step = |step: &str| {
        let (seconds, replicas) = step.split_once('=')?;
        Some((f64::from(seconds.trim().parse::<u32>().ok()?), replicas.trim().parse().ok()?))
    };
    let steps: Vec<_> = text.split(',').filter(|step| !step.trim().is_empty()).map(step).collect::<Option<_>>()?;
    (!steps.is_empty() && steps.is_sorted_by(|a, b| a.0 < b.0)).then_some(steps)
}

/// An annotation's number, or 1.
fn number(metadata: &ObjectMeta, key: &str, range: RangeInclusive<f64>) -> Result<f64, Invalid> {
    let Some(text) = convert::annotation(metadata, key) else { return Ok(1.0) };
    let rule = format!("must be a number from {} to {}", range.start(), range.end());
    text.trim().parse().ok().filter(|number| range.contains(number)).ok_or_else(|| annotation_fault(key, &rule, text))
}

fn annotation_fault(key: &str, rule: &str, text: &str) -> Invalid {
    Invalid::new(format_args!("metadata.annotations[{key}]"), format_args!("{rule}, not {text:.80?}"))
}
