//! What a pod asks of its node, by kube-scheduler's arithmetic.

use std::collections::BTreeMap;

use k8s_openapi::api::core::v1::{Container, ContainerStatus, PodSpec, PodStatus, ResourceRequirements};
use k8s_openapi::apimachinery::pkg::api::resource::Quantity;
use wattplan_api::Invalid;
use wattplan_model::{Millicores, Resources};

use super::quantity::Amount;

/// A billion cores. No node has as many, and sums of such loads cannot overflow.
const MAX_CPU: Millicores = 1_000_000_000_000;

type List = Option<BTreeMap<String, Quantity>>;

/// Amounts by resource. They are rounded only once they have been summed.
#[derive(Default)]
pub(super) struct Amounts<'a>(BTreeMap<&'a str, Amount>);

impl<'a> Amounts<'a> {
    pub fn parse(field: &str, list: &'a List) -> Result<Self, Invalid> {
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

/// Follows upstream's `PodRequests`. During a resize a pod holds the largest of what it asks for, what its node has
/// allocated and what it runs with, unless the node has refused what it asks for. Faults name fields from its root.
pub(super) fn effective(spec: &PodSpec, status: Option<&PodStatus>) -> Result<Resources, Invalid> {
    let mut total = aggregate(spec, stated)?;
    if let Some(ResourceRequirements { requests, limits, .. }) = &spec.resources {
        let limits = Amounts::parse("spec.resources.limits", limits)?;
        total = Amounts::parse("spec.resources.requests", requests)?.or(&total).or(&limits);
    }
    if let Some(status) =
        status.filter(|status| statuses(status).any(|it| it.resources.is_some()) || status.resources.is_some())
    {
        let is_refused = status.conditions.iter().flatten().any(|condition| {
            condition.type_ == "PodResizePending" && condition.reason.as_deref() == Some("Infeasible")
        });
        let mut held = reported(spec, status, |_, actual| actual.map(|actual| &actual.requests))?;
        held.raise_to(&reported(spec, status, |allocated, _| Some(allocated))?);
        if is_refused { total = held.or(&total) } else { total.raise_to(&held) }
    }
    total.add(&Amounts::parse("spec.overhead", &spec.overhead)?);
    Ok(Resources { pods: 1, ..total.resources() })
}

/// The limits that a quota counts.
pub(super) fn limits(spec: &PodSpec) -> Result<Resources, Invalid> {
    let mut total = aggregate(spec, |container| match &container.resources {
        Some(resources) => Amounts::parse("limits", &resources.limits),
        None => Ok(Amounts::default()),
    })?;
    if let Some(resources) = &spec.resources {
        total = Amounts::parse("spec.resources.limits", &resources.limits)?.or(&total);
    }
    total.add(&Amounts::parse("spec.overhead", &spec.overhead)?);
    Ok(total.resources())
}

/// The containers and sidecars together, or else the most that is needed while an init container runs.
fn aggregate<'a>(
    spec: &'a PodSpec,
    of: impl Fn(&'a Container) -> Result<Amounts<'a>, Invalid>,
) -> Result<Amounts<'a>, Invalid> {
    let of = |list: &str, at: usize, container| {
        of(container).map_err(|fault| fault.within(format_args!("spec.{list}[{at}].resources")))
    };
    let (mut total, mut starting) = (Amounts::default(), Amounts::default());
    for (at, container) in spec.init_containers.iter().flatten().enumerate() {
        let mut beside_sidecars = of("initContainers", at, container)?;
        beside_sidecars.add(&total);
        starting.raise_to(&beside_sidecars);
        if is_sidecar(container) {
            total = beside_sidecars;
        }
    }
    for (at, container) in spec.containers.iter().enumerate() {
        total.add(&of("containers", at, container)?);
    }
    total.raise_to(&starting);
    Ok(total)
}

/// A missing request is the limit: the API server fills that in on a pod, though not on a template.
fn stated(container: &Container) -> Result<Amounts<'_>, Invalid> {
    let Some(ResourceRequirements { requests, limits, .. }) = &container.resources else {
        return Ok(Amounts::default());
    };
    Ok(Amounts::parse("requests", requests)?.or(&Amounts::parse("limits", limits)?))
}

fn statuses(status: &PodStatus) -> impl Iterator<Item = &ContainerStatus> {
    [&status.container_statuses, &status.init_container_statuses].into_iter().flatten().flatten()
}

/// The total of one list in the pod's status, which `choose` picks from what is allocated and what is in effect.
fn reported<'a>(
    spec: &'a PodSpec,
    status: &'a PodStatus,
    choose: fn(&'a List, Option<&'a ResourceRequirements>) -> Option<&'a List>,
) -> Result<Amounts<'a>, Invalid> {
    let parse = |list: Option<&'a List>| list.map_or(Ok(Amounts::default()), |list| Amounts::parse("status", list));
    let total = aggregate(spec, |container| match statuses(status).find(|it| it.name == container.name) {
        Some(ContainerStatus { resources: Some(actual), allocated_resources, .. }) => {
            parse(choose(allocated_resources, Some(actual)))
        }
        _ => stated(container),
    })?;
    let whole_pod = choose(&status.allocated_resources, status.resources.as_ref()).filter(|_| spec.resources.is_some());
    Ok(parse(whole_pod)?.or(&total))
}
