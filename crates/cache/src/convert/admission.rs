//! What Kubernetes' own admission adds to a pod that has yet to be created.

use std::collections::BTreeMap;

use k8s_openapi::api::core::v1::{PodSpec, ResourceRequirements};
use k8s_openapi::apimachinery::pkg::api::resource::Quantity;

use super::{Catalog, set};

type Amounts = Option<BTreeMap<String, Quantity>>;

impl Catalog {
    /// Applies the namespace's LimitRanges and the pod's RuntimeClass.
    pub fn admit(&self, namespace: &str, pod: &mut PodSpec) {
        let ranges = self.limit_ranges.get(namespace).into_iter().flat_map(BTreeMap::values);
        // Of one range's entries, the last that names a resource counts.
        for item in ranges.flat_map(|range| range.limits.iter().rev()).filter(|item| item.type_ == "Container") {
            for container in pod.containers.iter_mut().chain(pod.init_containers.iter_mut().flatten()) {
                let ResourceRequirements { requests, limits, .. } = container.resources.get_or_insert_default();
                // The API server has already made a stated limit the request, and filled in the range in this order.
                [&*limits, &item.default_request, &item.default, &item.max, &item.min]
                    .into_iter()
                    .for_each(|from| fill(requests, from));
                [&item.default, &item.max].into_iter().for_each(|from| fill(limits, from));
            }
        }
        let Some(class) = set(&pod.runtime_class_name).and_then(|name| self.runtime_classes.get(name)) else { return };
        if let Some(overhead) = &class.overhead {
            fill(&mut pod.overhead, &overhead.pod_fixed);
        }
        if let Some(scheduling) = class.scheduling.clone() {
            pod.node_selector.get_or_insert_default().extend(scheduling.node_selector.into_iter().flatten());
            pod.tolerations.get_or_insert_default().extend(scheduling.tolerations.into_iter().flatten());
        }
    }
}

/// Adds the resources that `amounts` does not name.
fn fill(amounts: &mut Amounts, defaults: &Amounts) {
    for (resource, amount) in defaults.iter().flatten() {
        amounts.get_or_insert_default().entry(resource.clone()).or_insert_with(|| amount.clone());
    }
}
