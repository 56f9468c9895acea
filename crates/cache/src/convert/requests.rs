//! What a pod asks of its node, by kube-scheduler's arithmetic.

use std::collections::BTreeMap;

use k8s_openapi::api::core::v1::{Container, ContainerStatus, PodSpec, PodStatus, ResourceRequirements};
use k8s_openapi::apimachinery::pkg::api::resource::Quantity;
use wattplan_planner::model::{Millicores, Resources};

use super::quantity::Amount;
use wattplan_api::Invalid;

/// A billion cores. No node has as many, and sums of such loads cannot overflow.
const MAX_CPU: Millicores = 1_000_000_000_000;

/// Amounts by resource. They are rounded only once they have been summed.
#[derive(Default)]
pub(super) struct Amounts<'a>(BTreeMap<&'a str, Amount>);

impl<'a> Amounts<'a> {
    pub fn parse(field: &str, list: &'a Option<BTreeMap<String, Quantity>>) -> Result<Self, Invalid> {
        let amounts = list.iter().flatten().map(|(resource, quantity)| match quantity.0.parse() {
            Ok(amount) => Ok((&**resource, amount)),
            Err(cause) => Err(Invalid::new(resource, cause).within(field)),
        });
        amounts.collect::<Result<_, _>>().map(Self)
    }

    fn merge(&mut self, other: &Self, combine: fn(Amount, Amount) -> Amount) {
        for (resource, &amount) in &other.0 {
            self.0.entry(resource).and_modify(|held| *held = combine(*held, amount)).or_insert(amount);
        }
    }

    fn add(&mut self, more: &Self) {
        self.merge(more, |held, more| held + more);
    }

    fn raise_to(&mut self, least: &Self) {
        self.merge(least, Amount::max);
    }

    /// These amounts, and `defaults` for the resources that they do not name.
    fn or(mut self, defaults: &Self) -> Self {
        self.merge(defaults, |held, _| held);
        self
    }

    pub fn resources(&self) -> Resources {
        let mut resources = Resources::default();
        for (&resource, amount) in &self.0 {
            match resource {
                "cpu" => resources.cpu = amount.millis().min(MAX_CPU),
                "memory" => resources.memory = amount.units(),
                "pods" => resources.pods = amount.units(),
                _ if amount.units() > 0 => resources.other.push((resource.into(), amount.units())),
                _ => {}
            }
        }
        resources
    }
}

pub(super) fn is_sidecar(init_container: &Container) -> bool {
    init_container.restart_policy.as_deref() == Some("Always")
}

/// Faults name fields from the pod's root.
pub(super) fn effective(spec: &PodSpec, status: Option<&PodStatus>) -> Result<Resources, Invalid> {
    let request = |list: &str, at: usize, container| {
        let stated = stated(container).map_err(|fault| fault.within(format_args!("spec.{list}[{at}].resources")))?;
        match status {
            Some(status) => resized(stated, &container.name, status),
            None => Ok(stated),
        }
    };
    let (mut total, mut starting) = (Amounts::default(), Amounts::default());
    for (at, container) in spec.init_containers.iter().flatten().enumerate() {
        let mut beside_sidecars = request("initContainers", at, container)?;
        beside_sidecars.add(&total);
        starting.raise_to(&beside_sidecars);
        if is_sidecar(container) {
            total = beside_sidecars;
        }
    }
    for (at, container) in spec.containers.iter().enumerate() {
        total.add(&request("containers", at, container)?);
    }
    total.raise_to(&starting);
    if let Some(ResourceRequirements { requests, limits, .. }) = &spec.resources {
        let limits = Amounts::parse("spec.resources.limits", limits)?;
        total = Amounts::parse("spec.resources.requests", requests)?.or(&total).or(&limits);
    }
    total.add(&Amounts::parse("spec.overhead", &spec.overhead)?);
    Ok(Resources { pods: 1, ..total.resources() })
}

/// A missing request is the limit: the API server fills that in on a pod, though not on a template.
fn stated(container: &Container) -> Result<Amounts<'_>, Invalid> {
    let Some(ResourceRequirements { requests, limits, .. }) = &container.resources else {
        return Ok(Amounts::default());
    };
    Ok(Amounts::parse("requests", requests)?.or(&Amounts::parse("limits", limits)?))
}

/// During a resize a container holds the larger of its old and new requests, unless the node has refused the new.
fn resized<'a>(stated: Amounts<'a>, container: &str, status: &'a PodStatus) -> Result<Amounts<'a>, Invalid> {
    let mut statuses = [&status.container_statuses, &status.init_container_statuses].into_iter().flatten().flatten();
    let Some(ContainerStatus { resources: Some(actual), allocated_resources, .. }) =
        statuses.find(|status| status.name == container)
    else {
        return Ok(stated);
    };
    let refused =
        status.conditions.iter().flatten().any(|condition| {
            condition.type_ == "PodResizePending" && condition.reason.as_deref() == Some("Infeasible")
        });
    let within = |fault: Invalid| fault.within(format_args!("status.containerStatuses[{container}]"));
    let mut held = if refused { Amounts::default() } else { stated };
    held.raise_to(&Amounts::parse("resources.requests", &actual.requests).map_err(within)?);
    held.raise_to(&Amounts::parse("allocatedResources", allocated_resources).map_err(within)?);
    Ok(held)
}
