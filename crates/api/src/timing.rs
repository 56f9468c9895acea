//! The labels and annotations that give a batch/v1 Job or a pod a deadline.

use std::collections::BTreeMap;
use std::fmt::Display;
use std::str::FromStr;

use jiff::tz::TimeZone;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::ObjectMeta;
use wattplan_model::Time;

use crate::names::{annotation, label};
use crate::{Deadline, Duration, Invalid};

/// The value of the deadline label that declines a namespace's default.
const NONE: &str = "none";

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Timing {
    /// The earliest counts.
    deadlines: Vec<Deadline>,
    /// It has a deadline label of its own, so its namespace's does not apply.
    is_labelled: bool,
    pub estimate: Option<Duration>,
}

impl Timing {
    /// Takes an object's metadata, and then that of its pod template. The first to have a key counts.
    pub fn of(sources: &[&ObjectMeta]) -> Result<Self, Invalid> {
        let find = |key, map: fn(&ObjectMeta) -> &Option<BTreeMap<String, String>>| {
            sources.iter().find_map(|&source| map(source).as_ref()?.get(key)).map(|value| value.trim())
        };
        let within = find(label::DEADLINE, |source| &source.labels);
        let [by, estimate] =
            [annotation::FINISH_BY, annotation::ESTIMATED_DURATION].map(|key| find(key, |source| &source.annotations));
        let by = by.map(|text| parse(annotation::FINISH_BY, text)).transpose()?;
        let estimate = estimate.map(|text| length(annotation::ESTIMATED_DURATION, text)).transpose()?;
        let own = Self { deadlines: Vec::from_iter(by), is_labelled: false, estimate };
        Ok(Self { is_labelled: within.is_some(), ..own.or_within(within)? })
    }

    /// Adds the deadline label of a Job's namespace, unless the Job has its own.
    pub fn or_default(self, namespace_label: Option<&str>) -> Result<Self, Invalid> {
        self.or_within(namespace_label)
            .map_err(|fault| Invalid::new(format_args!("its namespace's {}", fault.field), fault.cause))
    }

    fn or_within(mut self, text: Option<&str>) -> Result<Self, Invalid> {
        if let Some(text) = text.filter(|text| !self.is_labelled && !text.eq_ignore_ascii_case(NONE)) {
            self.deadlines.push(Deadline::After(length(label::DEADLINE, text)?));
        }
        Ok(self)
    }

    pub fn has_deadline(&self) -> bool {
        !self.deadlines.is_empty()
    }

    /// Whether its deadline depends on the clock, and not only on when it is created.
    pub fn is_dated(&self) -> bool {
        self.deadlines.iter().any(|deadline| !matches!(deadline, Deadline::After(_)))
    }

    /// A time of day that names no zone is in `usual_zone`.
    pub fn deadline(&self, created: Time, usual_zone: &TimeZone) -> Option<Time> {
        self.deadlines.iter().map(|deadline| deadline.for_job_created(created, usual_zone)).reduce(Time::min)
    }
}

fn parse<T: FromStr<Err: Display>>(key: &str, text: &str) -> Result<T, Invalid> {
    text.parse().map_err(|cause| Invalid::new(key, cause))
}

fn length(key: &str, text: &str) -> Result<Duration, Invalid> {
    Some(parse(key, text)?)
        .filter(|length| *length > Duration::default())
        .ok_or_else(|| Invalid::new(key, "must be above zero"))
}
