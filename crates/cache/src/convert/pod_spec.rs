//! What placement needs of a pod or a template. Faults name fields from its root.

use std::sync::Arc;

use k8s_openapi::api::core::v1 as core;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::LabelSelector;
use wattplan_api::Invalid;
use wattplan_api::names::label;
use wattplan_model::{
    HostPort, Labels, Name, NodeRules, Operator, PodAffinity, PodSpec, Requirement, Selector, Spread, Strength,
    Toleration,
};

use super::node::effect;
use super::quota::note_quota_use;
use super::selector::{node_selector, node_term};
use super::{Catalog, each, names, not_one_of, requests, selector, set};

const REQUIRED: &str = "requiredDuringSchedulingIgnoredDuringExecution";
const PREFERRED: &str = "preferredDuringSchedulingIgnoredDuringExecution";

/// Volumes are left out, since claims bind and unbind while a pod stays the same.
pub(super) fn pod_spec(
    namespace: Name,
    labels: Labels,
    spec: &core::PodSpec,
    status: Option<&core::PodStatus>,
    catalog: &Catalog,
) -> Result<PodSpec, Invalid> {
    let owner = Owner { namespace: &namespace, labels: &labels };
    let rules = spec.affinity.as_ref();
    let affinity = rules.and_then(|rules| rules.pod_affinity.as_ref()).map(|terms| {
        let required = &terms.required_during_scheduling_ignored_during_execution;
        let terms = owner.terms(required, &terms.preferred_during_scheduling_ignored_during_execution);
        terms.map_err(|fault| fault.within("spec.affinity.podAffinity"))
    });
    let anti_affinity = rules.and_then(|rules| rules.pod_anti_affinity.as_ref()).map(|terms| {
        let required = &terms.required_during_scheduling_ignored_during_execution;
        let terms = owner.terms(required, &terms.preferred_during_scheduling_ignored_during_execution);
        terms.map_err(|fault| fault.within("spec.affinity.podAntiAffinity"))
    });
    Ok(PodSpec {
        requests: requests::effective(spec, status)?,
        priority: spec.priority.unwrap_or_else(|| catalog.priority(set(&spec.priority_class_name))),
        replica_of: None,
        unmodelled: is_unmodelled(spec),
        limits: Default::default(),
        quota_scopes: Labels::default(),
        nodes: node_rules(spec)?,
        host_ports: host_ports(spec),
        affinity: affinity.transpose()?.unwrap_or_default(),
        anti_affinity: anti_affinity.transpose()?.unwrap_or_default(),
        spread: each("spec.topologySpreadConstraints", &spec.topology_spread_constraints, |rule| owner.spread(rule))?,
        namespace,
        labels,
    })
}

pub(super) fn claims(spec: &core::PodSpec) -> Vec<Name> {
    let claims = spec.volumes.iter().flatten().filter_map(|volume| volume.persistent_volume_claim.as_ref());
    claims.map(|claim| claim.claim_name[..].into()).collect()
}

/// Devices are shared out by their driver, and a gang is placed as a whole.
fn is_unmodelled(spec: &core::PodSpec) -> bool {
    spec.resource_claims.as_ref().is_some_and(|claims| !claims.is_empty()) || spec.scheduling_group.is_some()
}

/// Whether it has a volume, other than by a claim, that must be made or attached.
pub(super) fn has_attachments(spec: &core::PodSpec) -> bool {
    !spec.volumes.iter().flatten().all(|volume| {
        let core::Volume { config_map, downward_api, empty_dir, host_path, image, nfs, projected, secret, .. } = volume;
        let files = config_map.is_some()
            || downward_api.is_some()
            || projected.is_some()
            || secret.is_some()
            || image.is_some();
        files || empty_dir.is_some() || host_path.is_some() || nfs.is_some() || volume.persistent_volume_claim.is_some()
    })
}

/// Whether the model has all that kube-scheduler would check. An extended resource may be shared out by another
/// extender, and the model leaves out a task's index.
pub(super) fn is_simple(spec: &core::PodSpec, model: &PodSpec) -> bool {
    !model.unmodelled
        && !has_attachments(spec)
        && claims(spec).is_empty()
        && model.requests.other.iter().all(|(resource, _)| !resource.contains('/'))
        && model.anti_affinity.iter().flat_map(|term| &term.selector.0).all(|rule| &*rule.key != label::INDEX)
}

/// Whether nothing that the planner cannot see limits how many such pods run together.
pub fn is_holdable(namespace: &Name, spec: &core::PodSpec, catalog: &Catalog) -> bool {
    let class = set(&spec.runtime_class_name);
    !has_attachments(spec)
        && claims(spec).iter().all(|claim| catalog.is_shareable(namespace, claim))
        && spec.scheduling_gates.as_ref().is_none_or(Vec::is_empty)
        && class.is_none_or(|class| catalog.runtime_classes.contains_key(class))
}

/// The model of the pods that will be made from a template, once admission has had its say.
pub fn template_spec(
    namespace: Name,
    labels: Labels,
    mut spec: core::PodSpec,
    catalog: &Catalog,
) -> Result<Arc<PodSpec>, Invalid> {
    catalog.admit(&namespace, &mut spec);
    let mut model = pod_spec(namespace, labels, &spec, None, catalog)?;
    note_quota_use(&mut model, &spec, catalog.default_priority_class())?;
    Ok(catalog.with_volumes(&catalog.share(model), &claims(&spec)))
}

fn node_rules(spec: &core::PodSpec) -> Result<NodeRules, Invalid> {
    let tolerations = each("spec.tolerations", &spec.tolerations, toleration)?;
    let mut rules = NodeRules { tolerations, ..NodeRules::default() };
    if let Some(pairs) = spec.node_selector.as_ref().filter(|pairs| !pairs.is_empty()) {
        rules.required.push(Selector::equal(pairs.iter().map(|(key, value)| (&**key, &**value))).into());
    }
    if let Some(affinity) = spec.affinity.as_ref().and_then(|affinity| affinity.node_affinity.as_ref()) {
        let within = |fault: Invalid| fault.within("spec.affinity.nodeAffinity");
        if let Some(required) = &affinity.required_during_scheduling_ignored_during_execution {
            rules.required.push(node_selector(required).map_err(|fault| within(fault.within(REQUIRED)))?);
        }
        let preferred = each(PREFERRED, &affinity.preferred_during_scheduling_ignored_during_execution, |term| {
            Ok((weight(term.weight)?, node_term(&term.preference).map_err(|fault| fault.within("preference"))?))
        });
        rules.preferred = preferred.map_err(within)?;
    }
    Ok(rules)
}

fn toleration(toleration: &core::Toleration) -> Result<Toleration, Invalid> {
    let text = toleration.value.as_deref().unwrap_or_default();
    let compared = |compare: fn(i64) -> Operator| Some(text.parse().map_or(Operator::In(Vec::new()), compare));
    let value = match set(&toleration.operator) {
        None | Some("Equal") => Some(Operator::In(vec![text.into()])),
        Some("Exists") => None,
        Some("Gt") => compared(Operator::Gt),
        Some("Lt") => compared(Operator::Lt),
        Some(other) => return Err(not_one_of("operator", other, "Equal, Exists, Gt or Lt")),
    };
    let effect = set(&toleration.effect).map(effect).transpose()?;
    Ok(Toleration {
        key: set(&toleration.key).map(Name::from),
        value,
        effect,
        expires: toleration.toleration_seconds.is_some(),
    })
}

fn host_ports(spec: &core::PodSpec) -> Vec<HostPort> {
    let sidecars = spec.init_containers.iter().flatten().filter(|container| requests::is_sidecar(container));
    let ports = sidecars.chain(&spec.containers).flat_map(|container| container.ports.iter().flatten());
    let on_host = |port: &core::ContainerPort| {
        let number = if spec.host_network == Some(true) { port.container_port } else { port.host_port? };
        Some(HostPort {
            port: number.try_into().ok().filter(|&number| number > 0)?,
            protocol: set(&port.protocol).unwrap_or("TCP").into(),
            address: set(&port.host_ip).filter(|&address| address != "0.0.0.0").map(Name::from),
        })
    };
    ports.filter_map(on_host).collect()
}

fn weight(weight: i32) -> Result<u32, Invalid> {
    match weight {
        1..=100 => Ok(weight.unsigned_abs()),
        _ => Err(Invalid::new("weight", "must be from 1 to 100")),
    }
}

fn positive(field: &str, number: i32) -> Result<u32, Invalid> {
    number.try_into().ok().filter(|&number| number > 0).ok_or_else(|| Invalid::new(field, "must be at least 1"))
}

/// The pod whose rules these are.
struct Owner<'a> {
    namespace: &'a Name,
    labels: &'a Labels,
}

impl Owner<'_> {
    fn terms(
        &self,
        required: &Option<Vec<core::PodAffinityTerm>>,
        preferred: &Option<Vec<core::WeightedPodAffinityTerm>>,
    ) -> Result<Vec<PodAffinity>, Invalid> {
        let mut terms = each(REQUIRED, required, |term| self.term(term, Strength::Required))?;
        terms.extend(each(PREFERRED, preferred, |weighted| {
            let strength = Strength::Preferred(weight(weighted.weight)?);
            self.term(&weighted.pod_affinity_term, strength).map_err(|fault| fault.within("podAffinityTerm"))
        })?);
        Ok(terms)
    }

    fn term(&self, term: &core::PodAffinityTerm, strength: Strength) -> Result<PodAffinity, Invalid> {
        let mut pods = self.pods(&term.label_selector, &term.match_label_keys)?;
        pods.0.extend(self.compared_to_own(&term.mismatch_label_keys, Operator::NotIn));
        let namespace_selector = term.namespace_selector.as_ref().map(selector).transpose();
        let namespace_selector = namespace_selector.map_err(|fault| fault.within("namespaceSelector"))?;
        let mut namespaces = names(&term.namespaces);
        if namespaces.is_empty() && namespace_selector.is_none() {
            namespaces.push(self.namespace.clone());
        }
        let topology_key = topology_key(&term.topology_key)?;
        Ok(PodAffinity { strength, topology_key, selector: pods, namespaces, namespace_selector })
    }

    fn spread(&self, rule: &core::TopologySpreadConstraint) -> Result<Spread, Invalid> {
        let honoured = |field, policy: &Option<String>, default| match set(policy) {
            None => Ok(default),
            Some(policy @ ("Honor" | "Ignore")) => Ok(policy == "Honor"),
            Some(other) => Err(not_one_of(field, other, "Honor or Ignore")),
        };
        let pods = self.pods(&rule.label_selector, &rule.match_label_keys)?;
        Ok(Spread {
            required: match &*rule.when_unsatisfiable {
                "DoNotSchedule" => true,
                "ScheduleAnyway" => false,
                other => return Err(not_one_of("whenUnsatisfiable", other, "DoNotSchedule or ScheduleAnyway")),
            },
            topology_key: topology_key(&rule.topology_key)?,
            // Here kube-scheduler counts no pods for an empty selector, where affinity would count them all.
            selector: if pods.0.is_empty() { Selector::nothing() } else { pods },
            max_skew: positive("maxSkew", rule.max_skew)?,
            min_domains: positive("minDomains", rule.min_domains.unwrap_or(1))?,
            honour_affinity: honoured("nodeAffinityPolicy", &rule.node_affinity_policy, true)?,
            honour_taints: honoured("nodeTaintsPolicy", &rule.node_taints_policy, false)?,
        })
    }

    fn pods(&self, labels: &Option<LabelSelector>, same_keys: &Option<Vec<String>>) -> Result<Selector, Invalid> {
        let Some(labels) = labels else { return Ok(Selector::nothing()) };
        let mut pods = selector(labels).map_err(|fault| fault.within("labelSelector"))?;
        pods.0.extend(self.compared_to_own(same_keys, Operator::In));
        Ok(pods)
    }

    /// A requirement on each of `keys` that this pod has a value for.
    fn compared_to_own(
        &self,
        keys: &Option<Vec<String>>,
        compare: fn(Vec<Name>) -> Operator,
    ) -> impl Iterator<Item = Requirement> {
        keys.iter().flatten().filter_map(move |key| {
            Some(Requirement { key: key[..].into(), operator: compare(vec![self.labels.get(key)?.clone()]) })
        })
    }
}

fn topology_key(key: &str) -> Result<Name, Invalid> {
    if key.is_empty() { Err(Invalid::new("topologyKey", "must be set")) } else { Ok(key.into()) }
}
