use k8s_openapi::api::core::v1::PodSpec;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::ObjectMeta;
use wattplan_api::names::label;
use wattplan_api::{EnergyJob, Invalid, StageSpec};
use wattplan_model::Name;

use super::namespace;

/// Names the history that a stage shares: that of the same stage of the namespace's jobs with the same class label,
/// or else with the same images and commands.
pub fn history_kind(job: &EnergyJob, stage: StageSpec) -> Result<Name, Invalid> {
    let class = class(&[&job.metadata], &stage.template.parse()?.spec.unwrap_or_default());
    Ok(format!("{}/{class}/{}", namespace(&job.metadata), stage.kind).into())
}

/// The first class label among these, or else a digest of the pod's images and commands.
pub(super) fn class(sources: &[&ObjectMeta], pod: &PodSpec) -> String {
    class_label(sources).unwrap_or_else(|| {
        let programs: Vec<_> = pod.containers.iter().map(|one| (&one.image, &one.command, &one.args)).collect();
        format!("#{:016x}", digest(&serde_json::json!(programs).to_string()))
    })
}

pub(super) fn class_label(sources: &[&ObjectMeta]) -> Option<String> {
    sources.iter().find_map(|source| source.labels.as_ref()?.get(label::CLASS).cloned())
}

/// FNV-1a. History outlives a build, and the standard library's hashes may change with each.
pub fn digest(text: &str) -> u64 {
    text.bytes().fold(0xcbf2_9ce4_8422_2325, |hash, byte| (hash ^ u64::from(byte)).wrapping_mul(0x0100_0000_01b3))
}
