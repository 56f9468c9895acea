//! What Jobs, CronJobs and Deployments say of themselves.

use jiff::tz::TimeZone;
use k8s_openapi::api::apps::v1::Deployment;
use k8s_openapi::api::batch::v1::{CronJob, Job};
use k8s_openapi::api::core::v1::Pod;
use wattplan_api::names::{SCHEDULER, annotation};
use wattplan_cache::convert::{self, Batch, BatchState, Catalog, CronSchedule};
use wattplan_model::Time;

use super::{Record, recorded};
use crate::cli::output::{count, span};
use crate::files::{Error, Sourced};

pub fn job(job: &Sourced<Job>, pods: &[Sourced<Pod>]) -> Record {
    let (line, open) = state(job);
    Record { lines: [vec![line], recorded::running(pods)].concat(), open: open && pods.is_empty() }
}

/// One line, and whether it leaves open when the Job starts.
fn state(Sourced { title, object: job, .. }: &Sourced<Job>) -> (String, bool) {
    let Some(batch) = Batch::of_job(job, &Catalog::default()) else {
        return (format!("{title} has no template."), false);
    };
    let note = |key| convert::annotation(&job.metadata, key);
    let (state, open) = match (batch.state, note(annotation::REASON).zip(note(annotation::LATEST_START))) {
        (BatchState::Held, Some((reason, start))) => {
            (format!("waits, as the operator recorded: {reason}. Latest start: {start}"), false)
        }
        (BatchState::Held, None) => ("is held, and no operator has said why yet".into(), true),
        (BatchState::Suspended, _) => ("was not suspended by wattplan, which so will not resume it".into(), false),
        _ if let Err(fault) = &batch.timing => (format!("is not held: {fault}"), false),
        (BatchState::Running(None), _) => {
            ("has not started".into(), batch.timing.is_ok_and(|timing| timing.has_deadline()))
        }
        (BatchState::Running(Some(start)), _) => (format!("started at {}", convert::timestamp(start)), false),
        (BatchState::Succeeded { start, end }, _) => {
            (format!("succeeded at {}, after {}", convert::timestamp(end), span(end - start)), false)
        }
        (BatchState::Failed, _) => ("has failed".into(), false),
    };
    (format!("{title} {state}."), open)
}

pub fn cron_job(cron_job: &Sourced<CronJob>, jobs: &[Sourced<Job>], now: Time) -> Result<Record, Error> {
    let (Sourced { title, object, .. }, schedule) =
        (cron_job, CronSchedule::of(&cron_job.object).map_err(|fault| cron_job.error(fault))?);
    let next = schedule.next_after(now, &TimeZone::UTC).map_or("never".into(), |at| format!("in {}", span(at - now)));
    let is_its = |job: &&Sourced<Job>| {
        let owner = convert::controller(&job.object.metadata)
            .filter(|_| job.object.metadata.namespace == object.metadata.namespace);
        owner.is_some_and(|owner| owner.kind == "CronJob" && Some(&owner.name) == object.metadata.name.as_ref())
    };
    let mut lines = vec![format!("{title} runs next {next}.")];
    lines.extend(jobs.iter().filter(is_its).map(|job| state(job).0));
    let timing = Batch::of_job(&run_at(cron_job, now).object, &Catalog::default()).map(|batch| batch.timing);
    let open = timing.as_ref().is_some_and(|timing| timing.as_ref().is_ok_and(|timing| timing.has_deadline()));
    lines.push(match timing {
        Some(Err(fault)) => format!("Its runs are not held: {fault}."),
        _ if open => "What follows is for a run that is made now.".into(),
        _ => {
            "Its jobTemplate has no label wattplan.dev/deadline, so its runs are held only if their namespace has one."
                .into()
        }
    });
    Ok(Record { lines, open })
}

pub fn run_at(cron_job: &Sourced<CronJob>, time: Time) -> Sourced<Job> {
    Sourced {
        file: cron_job.file.clone(),
        title: cron_job.title.clone(),
        object: convert::run_of(&cron_job.object, time),
    }
}

pub fn deployment(Sourced { title, .. }: &Sourced<Deployment>, pods: &[Sourced<Pod>]) -> Record {
    let is_ours = |pod: &&Sourced<Pod>| {
        pod.object.spec.as_ref().is_some_and(|spec| spec.scheduler_name.as_deref() == Some(SCHEDULER))
    };
    let ours = pods.iter().filter(is_ours).count();
    let mut lines = [
        vec![format!("{title} has {}, of which wattplan places {ours}.", count(pods.len(), "pod"))],
        recorded::running(pods),
    ]
    .concat();
    lines.extend(
        (ours < pods.len())
            .then(|| "The label wattplan.dev/managed=true on its namespace has wattplan place its new pods.".into()),
    );
    Record { lines, open: ours > 0 }
}
