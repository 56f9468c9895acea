use std::sync::Arc;

use jiff::tz::TimeZone;
use k8s_openapi::api::core::v1::PodTemplateSpec;
use rustc_hash::FxHashSet;
use wattplan_api as api;
use wattplan_api::names::label;
use wattplan_api::{EnergyJob, Invalid, Split, StageKind, StageSpec};
use wattplan_model::{Data, Estimate, Locality, Name, PodSet, PodSpec, Task, Time, Workload};

use super::pod_spec::{is_holdable, template_spec};
use super::{Catalog, created, name, names, namespace, selector};

/// The whole job, with every task waiting, whatever its status says. One that was never applied is created `now`.
/// The result depends on what admission adds, and on how the job's claims are bound.
pub fn job(job: &EnergyJob, catalog: &Catalog, now: Time) -> Result<Workload, Invalid> {
    job.validate()?;
    let stages = job
        .spec
        .stages()
        .map(|spec| stage(job, spec, catalog).map_err(|fault| fault.within(format_args!("spec.{}", spec.kind))));
    Ok(Workload {
        namespace: namespace(&job.metadata),
        name: name(&job.metadata),
        created: created(&job.metadata).unwrap_or(now),
        deadline: deadline(job, now),
        suspended: job.spec.suspend,
        parallelism: job.spec.parallelism,
        pod_sets: stages.collect::<Result<_, _>>()?,
    })
}

pub fn deadline(job: &EnergyJob, now: Time) -> Option<Time> {
    Some(job.spec.deadline.as_ref()?.for_job_created(created(&job.metadata).unwrap_or(now), &TimeZone::UTC))
}

/// Whether the job's status records that a task of the set at this place has succeeded.
pub fn has_succeeded(job: &EnergyJob, set: usize, index: u32) -> bool {
    let recorded = job.status.as_ref().and_then(|status| status.stage(StageKind::ALL[set]));
    recorded.is_some_and(|stage| stage.succeeded_indexes.contains(index))
}

fn stage(job: &EnergyJob, stage: StageSpec, catalog: &Catalog) -> Result<PodSet, Invalid> {
    let (spec, mut holdable) = task_spec(job, stage, catalog).map_err(|fault| fault.within("template"))?;
    let mut waiting: Vec<_> = (0..stage.tasks).map(|index| Task::new(index, None)).collect();
    let (mut tasks, mut places) = (waiting.iter_mut(), FxHashSet::<Arc<Data>>::default());
    for (at, split) in stage.splits.iter().enumerate() {
        let data = data(split, &spec.namespace, catalog).map_err(|fault| fault.within(format_args!("splits[{at}]")))?;
        let data = data.map(|data| places.get(&data).cloned().unwrap_or_else(|| Arc::new(data)));
        places.extend(data.clone());
        holdable &= split.claim.as_ref().is_none_or(|claim| catalog.is_shareable(&spec.namespace, &claim[..].into()));
        tasks.by_ref().take(split.tasks() as usize).for_each(|task| task.data.clone_from(&data));
    }
    let estimate = Estimate { stated: stage.estimated_duration.map(api::Duration::seconds), learned: None };
    let locality = match job.spec.map.locality {
        api::Locality::Required => Locality::Required,
        api::Locality::Preferred => Locality::Preferred,
    };
    let after = (0..stage.kind as usize).collect();
    Ok(PodSet { locality, holdable, after, ..PodSet::new(stage.kind.as_str(), spec, estimate, waiting) })
}

/// The spec of its tasks, and whether that lets them be held.
fn task_spec(job: &EnergyJob, stage: StageSpec, catalog: &Catalog) -> Result<(Arc<PodSpec>, bool), Invalid> {
    let PodTemplateSpec { metadata, spec } = stage.template.parse()?;
    let spec = spec.unwrap_or_default();
    let mut labels = metadata.and_then(|metadata| metadata.labels).unwrap_or_default();
    labels.insert(label::JOB.into(), name(&job.metadata).to_string());
    labels.insert(label::STAGE.into(), stage.kind.to_string());
    let namespace = namespace(&job.metadata);
    let holdable = is_holdable(&namespace, &spec, catalog);
    Ok((template_spec(namespace, labels.into_iter().collect(), spec, catalog)?, holdable))
}

fn data(split: &Split, namespace: &Name, catalog: &Catalog) -> Result<Option<Data>, Invalid> {
    if let Some(labels) = &split.node_selector {
        Ok(Some(Data::Selected(selector(labels).map_err(|fault| fault.within("nodeSelector"))?.into())))
    } else if let Some(claim) = &split.claim {
        Ok(catalog.claim_nodes(namespace, &claim[..].into()).cloned().map(Data::Volume))
    } else {
        Ok(split.nodes.is_some().then(|| Data::Nodes(names(&split.nodes))))
    }
}
