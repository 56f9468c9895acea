//! When a CronJob runs.

use croner::Cron;
use croner::parser::{CronParser, Seconds, Year};
use jiff::tz::TimeZone;
use jiff::{SignedDuration, Timestamp};
use k8s_openapi::api::batch::v1::{CronJob, Job};
use k8s_openapi::apimachinery::pkg::apis::meta::v1 as meta;
use wattplan_api::Invalid;
use wattplan_model::Time;

use super::set;

#[derive(Clone, Debug)]
pub struct CronSchedule {
    runs: Runs,
    /// Unset where kube-controller-manager's zone applies.
    pub zone: Option<TimeZone>,
    /// Under `Forbid` and `Replace`, a run that is unfinished when the next is due costs one of the two.
    pub is_exclusive: bool,
}

#[derive(Clone, Debug)]
enum Runs {
    At(Box<Cron>),
    Every(SignedDuration),
}

impl CronSchedule {
    pub fn of(cron_job: &CronJob) -> Result<Self, Invalid> {
        let spec = &cron_job.spec;
        // Older CronJobs name their zone before the schedule.
        let prefixed =
            ["CRON_TZ=", "TZ="].iter().find_map(|prefix| spec.schedule.strip_prefix(prefix)?.split_once(' '));
        let (zone, text) = prefixed.map_or((set(&spec.time_zone), &*spec.schedule), |(zone, text)| (Some(zone), text));
        let fault = |cause: &dyn std::fmt::Display| Invalid::new("spec.schedule", cause);
        let runs = match text.trim().strip_prefix("@every ") {
            Some(interval) => Runs::Every(interval.trim().parse().map_err(|cause| fault(&cause))?),
            None => {
                let parser =
                    CronParser::builder().seconds(Seconds::Disallowed).year(Year::Disallowed).sloppy_ranges(true);
                Runs::At(
                    parser.build().parse(&text.replace("@midnight", "@daily")).map_err(|cause| fault(&cause))?.into(),
                )
            }
        };
        let zone = zone.map(TimeZone::get).transpose().map_err(|cause| Invalid::new("spec.timeZone", cause))?;
        Ok(Self { runs, zone, is_exclusive: matches!(set(&spec.concurrency_policy), Some("Forbid" | "Replace")) })
    }

    /// The first run after `time`. `usual_zone` stands for kube-controller-manager's.
    pub fn next_after(&self, time: Time, usual_zone: &TimeZone) -> Option<Time> {
        let cron = match &self.runs {
            Runs::At(cron) => cron,
            Runs::Every(interval) => return Some(time + interval.as_secs().max(1) as f64),
        };
        let from = Timestamp::from_second(time as i64)
            .ok()?
            .to_zoned_datetime(self.zone.as_ref().unwrap_or(usual_zone).clone());
        Some(cron.find_next_occurrence(&from, false).ok()?.timestamp().as_second() as Time)
    }
}

/// The Job that the CronJob controller would make at a time.
pub fn run_of(cron_job: &CronJob, time: Time) -> Job {
    let (template, name) = (&cron_job.spec.job_template, super::name(&cron_job.metadata));
    let owner = meta::OwnerReference {
        kind: "CronJob".into(),
        name: name.to_string(),
        controller: Some(true),
        ..Default::default()
    };
    let metadata = meta::ObjectMeta {
        name: Some(format!("{name}-{}", (time / 60.0) as i64)),
        namespace: cron_job.metadata.namespace.clone(),
        creation_timestamp: Some(meta::Time(super::timestamp(time))),
        owner_references: Some(vec![owner]),
        ..template.metadata.clone().unwrap_or_default()
    };
    Job { metadata, spec: template.spec.clone(), status: None }
}
