use crate::{Name, PodSpec, Selector};

/// What a namespace's ResourceQuota still allows.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Quota {
    pub namespace: Name,
    /// Selects the pods that it counts, by their [`PodSpec::quota_scopes`].
    pub scopes: Selector,
    /// By resource, in the units of [`super::Resources`]. A bound on limits has the prefix `limits.`.
    pub left: Vec<(Name, i64)>,
}

impl Quota {
    pub fn covers(&self, pod: &PodSpec) -> bool {
        self.namespace == pod.namespace && self.scopes.matches(&pod.quota_scopes)
    }

    /// Whether it has room for so many pods of each spec.
    pub fn admits(&self, pods: &[(&PodSpec, usize)]) -> bool {
        self.left.iter().all(|(resource, left)| {
            let covered = pods.iter().filter(|(pod, _)| self.covers(pod));
            let wanted = covered.map(|&(pod, count)| charge(pod, resource).saturating_mul(count as i64));
            wanted.fold(0, i64::saturating_add) <= *left.max(&0)
        })
    }

    /// Whether it is exceeded already, so that it would refuse the pod's replacement.
    pub fn is_exceeded_by(&self, pod: &PodSpec) -> bool {
        self.covers(pod) && self.left.iter().any(|(resource, left)| *left < 0 && charge(pod, resource) > 0)
    }
}

fn charge(pod: &PodSpec, resource: &str) -> i64 {
    let (amounts, resource) =
        resource.strip_prefix("limits.").map_or((&pod.requests, resource), |it| (&pod.limits, it));
    match resource {
        "cpu" => amounts.cpu,
        "memory" => amounts.memory,
        "pods" => amounts.pods,
        other => amounts.amount(other),
    }
}
