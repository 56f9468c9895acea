use std::fmt;

use k8s_openapi::apimachinery::pkg::apis::meta::v1::ObjectMeta;
use wattplan_model::{Name, Resident};

use crate::convert;

/// Names an object of a known kind.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, serde::Serialize, serde::Deserialize)]
pub struct Key {
    pub namespace: Name,
    pub name: Name,
}

impl Key {
    pub fn of(metadata: &ObjectMeta) -> Self {
        Self { namespace: convert::namespace(metadata), name: convert::name(metadata) }
    }

    pub fn of_resident(pod: &Resident) -> Self {
        Self { namespace: pod.spec.namespace.clone(), name: pod.name.clone() }
    }
}

impl fmt::Display for Key {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}/{}", self.namespace, self.name)
    }
}

/// The namespaces that wattplan serves. With none listed, it serves all.
#[derive(Clone, Debug, Default)]
pub struct Scope(pub Vec<String>);

impl Scope {
    pub fn includes(&self, namespace: &str) -> bool {
        self.0.is_empty() || self.0.iter().any(|allowed| allowed == namespace)
    }
}
