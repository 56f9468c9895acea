//! The nodes that the stand-in registers.

use k8s_openapi::jiff::Timestamp;
use serde_json::{Value, json};

/// A node to join. Unless changed, it has 4 cores, 16 GiB, room for 110 pods, and speed 1.
#[derive(Clone)]
pub struct Node {
    pub(super) name: String,
    pub(super) speed: f64,
    labels: Value,
    annotations: Value,
    allocatable: Value,
    taints: Vec<Value>,
}

impl Node {
    pub fn new(name: impl Into<String>) -> Self {
        let name = name.into();
        Self {
            labels: json!({"kubernetes.io/hostname": name, "kubernetes.io/os": "linux"}),
            annotations: json!({}),
            allocatable: json!({"cpu": "4", "memory": "16Gi", "ephemeral-storage": "100Gi", "pods": "110"}),
            taints: Vec::new(),
            speed: 1.0,
            name,
        }
    }

    pub fn cpu(self, quantity: &str) -> Self {
        self.resource("cpu", quantity)
    }

    /// Sets any allocatable resource, such as `memory`, `pods` or `nvidia.com/gpu`.
    pub fn resource(mut self, name: &str, quantity: &str) -> Self {
        self.allocatable[name] = json!(quantity);
        self
    }

    pub fn label(mut self, key: &str, value: &str) -> Self {
        self.labels[key] = json!(value);
        self
    }

    pub fn annotation(mut self, key: &str, value: &str) -> Self {
        self.annotations[key] = json!(value);
        self
    }

    pub fn taint(mut self, key: &str, value: &str, effect: &str) -> Self {
        self.taints.push(json!({"key": key, "value": value, "effect": effect}));
        self
    }

    /// How fast pods really run here. wattplan learns of it only through a NodeProfile.
    pub fn speed(mut self, speed: f64) -> Self {
        self.speed = speed;
        self
    }

    pub(super) fn cores(&self) -> f64 {
        super::cores(self.allocatable["cpu"].as_str().unwrap())
    }

    pub fn object(&self) -> Value {
        json!({
            "apiVersion": "v1",
            "kind": "Node",
            "metadata": {"name": self.name, "labels": self.labels, "annotations": self.annotations},
            "spec": {"taints": self.taints},
            "status": {"capacity": self.allocatable, "allocatable": self.allocatable, "conditions": [ready(true)]},
        })
    }
}

/// The Ready condition, as a kubelet writes it, or as the controller manager does for a silent one.
pub(super) fn ready(reachable: bool) -> Value {
    let (status, reason) = if reachable { ("True", "KubeletReady") } else { ("Unknown", "NodeStatusUnknown") };
    let now = Timestamp::now();
    json!({"type": "Ready", "status": status, "reason": reason, "lastHeartbeatTime": now, "lastTransitionTime": now})
}
