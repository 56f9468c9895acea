//! Stands in for metrics-server. The API server itself serves the samples, as custom resources of the same names.

use std::collections::HashMap;
use std::sync::Mutex;
use std::thread;
use std::time::Duration;

use k8s_openapi::jiff::Timestamp;
use kube::api::{ApiResource, DynamicObject, GroupVersionKind, Patch, PatchParams};
use serde_json::{Value, json};
use wattplan_e2e::{Cluster, eventually, wait_until};

pub struct MetricsApi<'a> {
    cluster: &'a Cluster,
    /// The cores that each node uses beyond its pods, which use what they request. `None` once the test has ended.
    outside: Mutex<Option<HashMap<String, f64>>>,
}

impl<'a> MetricsApi<'a> {
    pub fn install(cluster: &'a Cluster) -> Self {
        for (plural, kind, scope) in [("nodes", "NodeMetrics", "Cluster"), ("pods", "PodMetrics", "Namespaced")] {
            let schema = json!({"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": true}});
            let annotations = json!({"api-approved.kubernetes.io": "unapproved, for tests"});
            cluster.apply(json!({
                "apiVersion": "apiextensions.k8s.io/v1", "kind": "CustomResourceDefinition",
                "metadata": {"name": format!("{plural}.metrics.k8s.io"), "annotations": annotations},
                "spec": {
                    "group": "metrics.k8s.io", "scope": scope, "names": {"plural": plural, "kind": kind},
                    "versions": [{"name": "v1beta1", "served": true, "storage": true, "schema": schema}],
                },
            }));
            let path = format!("--raw=/apis/metrics.k8s.io/v1beta1/{plural}");
            wait_until("the samples to be served", || cluster.try_kubectl(&["get", &path], "").is_ok());
        }
        Self { cluster, outside: Mutex::new(Some(HashMap::new())) }
    }

    /// Writes one sample, of the second that ends `at`.
    pub fn put_node(&self, node: &str, cpu: &str, at: Timestamp) {
        self.put("nodes", "NodeMetrics", node, at, json!({"usage": {"cpu": cpu}}));
    }

    /// The same for a pod, which is named as `namespace/name`.
    pub fn put_pod(&self, pod: &str, cpu: &str, at: Timestamp) {
        self.put("pods", "PodMetrics", pod, at, json!({"containers": [{"name": "main", "usage": {"cpu": cpu}}]}));
    }

    fn put(&self, plural: &str, kind: &str, name: &str, at: Timestamp, mut sample: Value) {
        let resource =
            ApiResource::from_gvk_with_plural(&GroupVersionKind::gvk("metrics.k8s.io", "v1beta1", kind), plural);
        let (api, name) = match (self.cluster.client.clone(), name.split_once('/')) {
            (client, Some((namespace, name))) => (kube::Api::namespaced_with(client, namespace, &resource), name),
            (client, None) => (kube::Api::<DynamicObject>::all_with(client, &resource), name),
        };
        (sample["apiVersion"], sample["kind"]) = (json!(resource.api_version), json!(kind));
        sample["metadata"] = json!({"name": name});
        (sample["timestamp"], sample["window"]) = (json!(at), json!("1s"));
        let (params, sample) = (PatchParams::apply("metrics"), Patch::Apply(sample));
        // The API server may be restarting.
        eventually("a sample to be taken", || self.cluster.block_on(api.patch(name, &params, &sample)), Result::is_ok)
            .unwrap();
    }

    /// From now on, [`Self::sampling`] covers this node, which uses these cores beyond its pods.
    pub fn set_outside(&self, node: &str, cores: f64) {
        self.outside.lock().unwrap().as_mut().unwrap().insert(node.to_owned(), cores);
    }

    /// Keeps the samples fresh while `test` runs.
    pub fn sampling(&self, test: impl FnOnce()) {
        struct Stop<'a>(&'a MetricsApi<'a>);
        impl Drop for Stop<'_> {
            fn drop(&mut self) {
                self.0.outside.lock().unwrap().take();
            }
        }
        let outside = || self.outside.lock().unwrap().clone();
        thread::scope(|scope| {
            let _stop = Stop(self);
            scope.spawn(|| {
                while let Some(mut cores) = outside() {
                    let now = Timestamp::now();
                    for run in self.cluster.kubelets.running() {
                        self.put_pod(&run.pod, &run.cores.to_string(), now);
                        cores.entry(run.node).and_modify(|cores| *cores += run.cores);
                    }
                    cores.iter().for_each(|(node, cores)| self.put_node(node, &cores.to_string(), now));
                    thread::sleep(Duration::from_millis(500));
                }
            });
            test();
        });
    }
}
