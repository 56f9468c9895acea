use k8s_openapi::api::core::v1::ResourceQuota;
use wattplan_planner::model::Quota;

use super::namespace;
use super::quantity::Amount;

/// What is left of a quota. Its scopes are ignored, and a bound on limits is taken as one on requests.
pub fn quota(quota: &ResourceQuota) -> Quota {
    let used = quota.status.as_ref().and_then(|status| status.used.as_ref());
    let left = quota.spec.iter().flat_map(|spec| spec.hard.iter().flatten()).filter_map(|(key, hard)| {
        let resource = ["requests.", "limits.", "count/"].iter().find_map(|it| key.strip_prefix(it)).unwrap_or(key);
        let amount = |text: &str| text.parse().ok().map(if resource == "cpu" { Amount::millis } else { Amount::units });
        let used = used.and_then(|used| amount(&used.get(key)?.0)).unwrap_or(0);
        Some((resource.into(), amount(&hard.0)? - used))
    });
    Quota { namespace: namespace(&quota.metadata), left: left.collect() }
}
