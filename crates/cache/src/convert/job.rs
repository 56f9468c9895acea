use std::sync::Arc;

use k8s_openapi::api::core::v1::PodTemplateSpec;
use rustc_hash::FxHashSet;
use wattplan_planner::model::{Data, Estimate, Job, Locality, Name, PodSpec, Stage, Task, Time};

use super::pod_spec::{claims, pod_spec};
use super::{Catalog, created, name, names, namespace, selector, time};
use wattplan_api::names::label;
use wattplan_api::{self as api, Deadline, EnergyJob, Invalid, Split, StageSpec};

/// The whole job, with every task waiting, whatever its status says. One that was never applied is created `now`.
/// The result depends on the catalog's priority classes and on how the job's claims are bound.
pub fn job(job: &EnergyJob, catalog: &Catalog, now: Time) -> Result<Job, Invalid> {
    job.validate()?;
    let stages = job
        .spec
        .stages()
        .map(|spec| stage(job, spec, catalog).map_err(|fault| fault.within(format_args!("spec.{}", spec.kind))));
    Ok(Job {
        namespace: namespace(&job.metadata),
        name: name(&job.metadata),
        created: created(&job.metadata).unwrap_or(now),
        deadline: deadline(job, now),
        suspended: job.spec.suspend,
        parallelism: job.spec.parallelism,
        stages: stages.collect::<Result<_, _>>()?,
    })
}

pub fn deadline(job: &EnergyJob, now: Time) -> Option<Time> {
    job.spec.deadline.map(|deadline| match deadline {
        Deadline::After(length) => created(&job.metadata).unwrap_or(now) + length.seconds(),
        Deadline::At(moment) => time(moment),
    })
}

/// Takes the tasks that the job's status records as succeeded from those that wait.
pub fn strike_recorded(model: &mut Job, job: &EnergyJob) {
    for stage in &mut model.stages {
        if let Some(recorded) = job.status.as_ref().and_then(|status| status.stage(stage.kind)) {
            stage.waiting.retain(|task| !recorded.succeeded_indexes.contains(task.index));
        }
    }
}

fn stage(job: &EnergyJob, stage: StageSpec, catalog: &Catalog) -> Result<Stage, Invalid> {
    let spec = task_spec(job, stage, catalog).map_err(|fault| fault.within("template"))?;
    let mut waiting: Vec<_> = (0..stage.tasks).map(|index| Task::new(index, None)).collect();
    let (mut tasks, mut places) = (waiting.iter_mut(), FxHashSet::<Arc<Data>>::default());
    for (at, split) in stage.splits.iter().enumerate() {
        let data = data(split, &spec.namespace, catalog).map_err(|fault| fault.within(format_args!("splits[{at}]")))?;
        let data = data.map(|data| places.get(&data).cloned().unwrap_or_else(|| Arc::new(data)));
        places.extend(data.clone());
        tasks.by_ref().take(split.tasks() as usize).for_each(|task| task.data.clone_from(&data));
    }
    let estimate = Estimate { stated: stage.estimated_duration.map(api::Duration::seconds), learned: None };
    let locality = match job.spec.map.locality {
        api::Locality::Required => Locality::Required,
        api::Locality::Preferred => Locality::Preferred,
    };
    Ok(Stage { locality, ..Stage::new(stage.kind, spec, estimate, waiting) })
}

fn task_spec(job: &EnergyJob, stage: StageSpec, catalog: &Catalog) -> Result<Arc<PodSpec>, Invalid> {
    let PodTemplateSpec { metadata, spec } = stage.template.parse()?;
    let spec = spec.unwrap_or_default();
    let mut labels = metadata.and_then(|metadata| metadata.labels).unwrap_or_default();
    labels.insert(label::JOB.into(), name(&job.metadata).to_string());
    labels.insert(label::STAGE.into(), stage.kind.to_string());
    let model = pod_spec(namespace(&job.metadata), labels.into_iter().collect(), &spec, None, catalog)?;
    Ok(catalog.with_volumes(&catalog.share(model), &claims(&spec)))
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
