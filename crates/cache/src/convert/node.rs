use k8s_openapi::api::core::v1 as core;
use wattplan_api::Invalid;
use wattplan_model::{Node, Taint, TaintEffect};

use super::requests::Amounts;
use super::{Profiles, each, labels, name, not_one_of};

/// The node with its profile, and no pods.
pub fn node(node: &core::Node, profiles: &Profiles) -> Result<Node, Invalid> {
    let allocatable = match &node.status {
        Some(status) if status.allocatable.is_some() => Amounts::parse("status.allocatable", &status.allocatable)?,
        Some(status) => Amounts::parse("status.capacity", &status.capacity)?,
        None => Amounts::default(),
    };
    let capacity =
        node.status.as_ref().map(|status| Amounts::parse("status.capacity", &status.capacity)).transpose()?;
    let (allocatable, labels) = (allocatable.resources(), labels(&node.metadata));
    let reserved_cpu = (capacity.unwrap_or_default().resources().cpu - allocatable.cpu).max(0);
    let (profile, threshold) = profiles.resolve(&labels, &allocatable, reserved_cpu);
    let mut conditions = node.status.iter().flat_map(|status| status.conditions.iter().flatten());
    Ok(Node {
        labels,
        threshold,
        reserved_cpu,
        // A live node that has yet to report is tainted, so only a hand-written one is ready by default.
        ready: !conditions.any(|condition| condition.type_ == "Ready" && condition.status != "True"),
        cordoned: node.spec.as_ref().is_some_and(|spec| spec.unschedulable == Some(true)),
        taints: node.spec.as_ref().map_or(Ok(Vec::new()), |spec| each("spec.taints", &spec.taints, taint))?,
        ..Node::new(name(&node.metadata), allocatable, profile)
    })
}

fn taint(taint: &core::Taint) -> Result<Taint, Invalid> {
    let value = taint.value.as_deref().unwrap_or_default().into();
    Ok(Taint { key: taint.key[..].into(), value, effect: effect(&taint.effect)? })
}

pub(super) fn effect(name: &str) -> Result<TaintEffect, Invalid> {
    match name {
        "NoSchedule" => Ok(TaintEffect::NoSchedule),
        "PreferNoSchedule" => Ok(TaintEffect::PreferNoSchedule),
        "NoExecute" => Ok(TaintEffect::NoExecute),
        other => Err(not_one_of("effect", other, "NoSchedule, PreferNoSchedule or NoExecute")),
    }
}
