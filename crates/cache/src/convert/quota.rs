use k8s_openapi::api::core::v1::{self as core, ResourceQuota};
use wattplan_api::Invalid;
use wattplan_model::{Operator, PodSpec, Quota, Requirement, Selector};

use super::quantity::Amount;
use super::{names, namespace, requests, set};

/// What is left of a quota.
pub fn quota(quota: &ResourceQuota) -> Quota {
    let used = quota.status.as_ref().and_then(|status| status.used.as_ref());
    let left = quota.spec.iter().flat_map(|spec| spec.hard.iter().flatten()).filter_map(|(key, hard)| {
        let resource = ["requests.", "count/"].iter().find_map(|it| key.strip_prefix(it)).unwrap_or(key);
        let is_cpu = matches!(resource, "cpu" | "limits.cpu");
        let amount = |text: &str| text.parse().ok().map(if is_cpu { Amount::millis } else { Amount::units });
        let used = used.and_then(|used| amount(&used.get(key)?.0)).unwrap_or(0);
        Some((resource.into(), amount(&hard.0)? - used))
    });
    Quota { namespace: namespace(&quota.metadata), scopes: scopes(quota), left: left.collect() }
}

fn scopes(quota: &ResourceQuota) -> Selector {
    let listed = quota.spec.iter().flat_map(|spec| spec.scopes.iter().flatten()).map(|scope| (scope, Operator::Exists));
    let selectors = quota.spec.iter().filter_map(|spec| spec.scope_selector.as_ref()?.match_expressions.as_ref());
    let selected = selectors.flatten().map(|rule| {
        let operator = match &*rule.operator {
            "In" => Operator::In(names(&rule.values)),
            "NotIn" => Operator::NotIn(names(&rule.values)),
            "DoesNotExist" => Operator::DoesNotExist,
            _ => Operator::Exists,
        };
        (&rule.scope_name, operator)
    });
    Selector(listed.chain(selected).map(|(scope, operator)| Requirement { key: scope[..].into(), operator }).collect())
}

/// Adds what quotas count of a pod. Only the pods that wattplan starts or moves need it.
pub(super) fn note_quota_use(
    model: &mut PodSpec,
    spec: &core::PodSpec,
    default_class: Option<&str>,
) -> Result<(), Invalid> {
    model.limits = requests::limits(spec)?;
    let is_best_effort = [&model.requests, &model.limits].iter().all(|it| it.cpu == 0 && it.memory == 0);
    let mut terms = model.affinity.iter().chain(&model.anti_affinity);
    let crosses = terms.any(|term| term.namespace_selector.is_some() || term.namespaces != [model.namespace.clone()]);
    let scopes = [
        Some((if is_best_effort { "BestEffort" } else { "NotBestEffort" }, "")),
        Some((if spec.active_deadline_seconds.is_some() { "Terminating" } else { "NotTerminating" }, "")),
        set(&spec.priority_class_name).or(default_class).map(|class| ("PriorityClass", class)),
        crosses.then_some(("CrossNamespacePodAffinity", "")),
    ];
    model.quota_scopes = scopes.into_iter().flatten().collect();
    Ok(())
}
