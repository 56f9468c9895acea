use wattplan_api::names::label;
use wattplan_api::{EnergyJob, Invalid, StageSpec};
use wattplan_model::Name;

use super::namespace;

/// Names the history that a stage shares: that of the same stage of the namespace's jobs with the same class label,
/// or else with the same images and commands.
pub fn history_kind(job: &EnergyJob, stage: StageSpec) -> Result<Name, Invalid> {
    let class = match job.metadata.labels.as_ref().and_then(|labels| labels.get(label::CLASS)) {
        Some(class) => class.clone(),
        None => {
            let containers = stage.template.parse()?.spec.unwrap_or_default().containers;
            let programs: Vec<_> = containers.iter().map(|one| (&one.image, &one.command, &one.args)).collect();
            format!("#{:016x}", digest(&serde_json::json!(programs).to_string()))
        }
    };
    Ok(format!("{}/{class}/{}", namespace(&job.metadata), stage.kind).into())
}

/// FNV-1a. History outlives a build, and the standard library's hashes may change with each.
fn digest(text: &str) -> u64 {
    text.bytes().fold(0xcbf2_9ce4_8422_2325, |hash, byte| (hash ^ u64::from(byte)).wrapping_mul(0x0100_0000_01b3))
}
