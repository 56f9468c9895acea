//! The batch work that Kubernetes runs itself: a batch/v1 Job, or a pod with a deadline of its own.

use std::sync::Arc;

use jiff::fmt::temporal::Pieces;
use jiff::tz::TimeZone;
use k8s_openapi::api::batch::v1::Job;
use k8s_openapi::api::core::v1 as core;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::ObjectMeta;
use serde_json::value::{RawValue, to_raw_value};
use wattplan_api::names::{GATE, annotation, kueue, label};
use wattplan_api::{Invalid, Timing};
use wattplan_model::{Name, PodSpec, Time};

use super::history_kind::{class, class_label};
use super::{
    Catalog, annotation, controller, created, is_holdable, label, labels, namespace, outcome, template_spec, time,
};
use crate::Key;

const SCHEDULED_AT: &str = "batch.kubernetes.io/cronjob-scheduled-timestamp";
/// The controllers whose pods never end, or are not ours to hold one by one.
const OTHER_CONTROLLERS: [&str; 6] =
    ["ReplicaSet", "ReplicationController", "StatefulSet", "DaemonSet", "Job", "EnergyJob"];

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum BatchKind {
    Job,
    Pod,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum BatchState {
    /// Suspended or gated by us.
    Held,
    /// By someone else.
    Suspended,
    /// Since then, if it has started.
    Running(Option<Time>),
    Succeeded {
        start: Time,
        end: Time,
    },
    Failed,
}

#[derive(Clone, Debug)]
pub struct Batch {
    pub kind: BatchKind,
    pub key: Key,
    /// Its UID, or its name if it was written by hand.
    pub id: Name,
    pub created: Option<Time>,
    pub state: BatchState,
    /// It has our annotation or our gate.
    pub is_marked: bool,
    /// Without its namespace's default.
    pub timing: Result<Timing, Invalid>,
    /// The latest start that it shows.
    pub shown_start: Option<Time>,
    pub cron_job: Option<Name>,
    /// When that CronJob was due, and kube-controller-manager's offset from UTC then.
    pub scheduled: Option<(Time, TimeZone)>,
    /// The history that it shares.
    pub history: Name,
    /// How many pods must succeed, and how many run at once.
    pub completions: u32,
    pub parallelism: u32,
    /// Unset once it has ended, or if it is malformed.
    pub template: Option<Template>,
}

/// What its pods are made from.
#[derive(Clone, Debug)]
pub struct Template {
    pub spec: Arc<PodSpec>,
    pub holdable: bool,
    /// A held Job's whole template, to try on the API server.
    pub json: Option<Arc<RawValue>>,
}

pub(super) fn id(metadata: &ObjectMeta) -> Name {
    metadata.uid.as_deref().map_or_else(|| Key::of(metadata).to_string().into(), Name::from)
}

fn has_our_gate(pod: &core::Pod) -> bool {
    pod.spec.iter().flat_map(|spec| spec.scheduling_gates.iter().flatten()).any(|gate| gate.name == GATE)
}

/// Whether a pod is a workload by itself.
pub(super) fn is_lone_work(pod: &core::Pod) -> bool {
    let has_deadline =
        label(&pod.metadata, label::DEADLINE).or(annotation(&pod.metadata, annotation::FINISH_BY)).is_some();
    has_our_gate(pod) || has_deadline && Batch::may_hold(pod)
}

impl Batch {
    /// Whether a pod ends by itself, and nothing that runs already waits for it.
    pub fn may_hold(pod: &core::Pod) -> bool {
        controller(&pod.metadata).is_none_or(|owner| !OTHER_CONTROLLERS.contains(&&*owner.kind))
            && label(&pod.metadata, "spark-role").is_none_or(|role| role == "driver")
    }

    pub fn of_job(job: &Job, catalog: &Catalog) -> Option<Self> {
        let (metadata, spec, status) = (&job.metadata, job.spec.as_ref()?, job.status.clone().unwrap_or_default());
        let (inner, pod) = (spec.template.metadata.clone().unwrap_or_default(), spec.template.spec.as_ref()?);
        let has = |kind: &str| status.conditions.iter().flatten().any(|it| it.type_ == kind && it.status == "True");
        let [start, end] =
            [&status.start_time, &status.completion_time].map(|stamp| stamp.as_ref().map(|it| time(it.0)));
        let is_marked = annotation(metadata, annotation::HELD) == Some("true");
        let state = match (start.zip(end), spec.suspend == Some(true)) {
            (Some((start, end)), _) => BatchState::Succeeded { start, end },
            _ if has("Failed") || metadata.deletion_timestamp.is_some() => BatchState::Failed,
            (None, true) if is_marked => BatchState::Held,
            (None, true) => BatchState::Suspended,
            (None, false) => BatchState::Running(start),
        };
        let cron_job =
            controller(metadata).filter(|owner| owner.kind == "CronJob").map(|owner| Name::from(&*owner.name));
        // A CronJob's runs are alike even when its image changes.
        let of_cron_job =
            cron_job.as_ref().filter(|_| class_label(&[metadata, &inner]).is_none()).map(|name| format!("@{name}"));
        let class = of_cron_job.unwrap_or_else(|| class(&[metadata, &inner], pod));
        let count = |number: Option<i32>| number.map(|number| number.max(0).unsigned_abs());
        let parallelism = count(spec.parallelism).unwrap_or(1);
        let mut batch = Self {
            is_marked,
            timing: Timing::of(&[metadata, &inner]),
            scheduled: annotation(metadata, SCHEDULED_AT).and_then(scheduled),
            cron_job,
            completions: count(spec.completions).unwrap_or(parallelism),
            parallelism,
            ..Self::new(BatchKind::Job, metadata, state, &class)
        };
        batch.template = batch.read_template(&inner, pod.clone(), catalog);
        if let Some(template) = batch.template.as_mut().filter(|_| state == BatchState::Held) {
            template.json = to_raw_value(&spec.template).ok().map(Arc::from);
        }
        Some(batch)
    }

    pub fn of_pod(pod: &core::Pod, catalog: &Catalog) -> Option<Self> {
        let (metadata, mut spec) = (&pod.metadata, pod.spec.as_ref().filter(|_| is_lone_work(pod))?.clone());
        let state = match (pod.status.as_ref().and_then(|status| status.phase.as_deref()), outcome::ran(pod)) {
            (Some("Succeeded"), Some((start, end))) => BatchState::Succeeded { start, end },
            (Some("Succeeded" | "Failed"), _) => BatchState::Failed,
            _ if has_our_gate(pod) => BatchState::Held,
            _ => BatchState::Running(pod.status.as_ref().and_then(|status| Some(time(status.start_time.as_ref()?.0)))),
        };
        spec.scheduling_gates.iter_mut().for_each(|gates| gates.retain(|gate| gate.name != GATE));
        let batch = Self {
            is_marked: has_our_gate(pod),
            ..Self::new(BatchKind::Pod, metadata, state, &class(&[metadata], &spec))
        };
        let mut template = batch.read_template(metadata, spec, catalog);
        // Kueue has its own gate, and a say in when the pod starts.
        template
            .iter_mut()
            .for_each(|it| it.holdable &= Self::may_hold(pod) && label(metadata, kueue::QUEUE).is_none());
        Some(Self { template, timing: Timing::of(&[metadata]), ..batch })
    }

    fn new(kind: BatchKind, metadata: &ObjectMeta, state: BatchState, class: &str) -> Self {
        Self {
            kind,
            key: Key::of(metadata),
            id: id(metadata),
            created: created(metadata),
            state,
            is_marked: false,
            timing: Ok(Timing::default()),
            shown_start: annotation(metadata, annotation::LATEST_START).and_then(|text| text.parse().ok()).map(time),
            cron_job: None,
            scheduled: None,
            history: format!("{}/{class}/{kind:?}", namespace(metadata)).into(),
            completions: 1,
            parallelism: 1,
            template: None,
        }
    }

    fn read_template(&self, metadata: &ObjectMeta, pod: core::PodSpec, catalog: &Catalog) -> Option<Template> {
        let holdable = (!self.has_ended()).then_some(is_holdable(&self.key.namespace, &pod, catalog))?;
        Some(Template {
            spec: template_spec(self.key.namespace.clone(), labels(metadata), pod, catalog).ok()?,
            holdable,
            json: None,
        })
    }

    pub fn has_ended(&self) -> bool {
        matches!(self.state, BatchState::Succeeded { .. } | BatchState::Failed)
    }

    /// How many of its pods run one after another.
    pub fn rounds(&self) -> u32 {
        self.completions.div_ceil(self.parallelism.max(1)).max(1)
    }
}

fn scheduled(text: &str) -> Option<(Time, TimeZone)> {
    let offset = Pieces::parse(text).ok()?.to_numeric_offset()?;
    Some((time(text.parse().ok()?), TimeZone::fixed(offset)))
}
