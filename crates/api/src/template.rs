use std::borrow::Cow;

use k8s_openapi::api::core::v1::PodTemplateSpec;
use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::{Invalid, names};

/// A PodTemplateSpec, kept as JSON so that fields newer than this build reach the pod.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct PodTemplate(pub Value);

impl PodTemplate {
    /// The fields that this build knows. Build pods from the JSON, and not from this.
    pub fn parse(&self) -> Result<PodTemplateSpec, Invalid> {
        Ok(serde_path_to_error::deserialize(&self.0)?)
    }
}

impl JsonSchema for PodTemplate {
    fn schema_name() -> Cow<'static, str> {
        "PodTemplate".into()
    }

    fn json_schema(_: &mut SchemaGenerator) -> Schema {
        let text = |description: &str| json!({"type": "string", "description": description});
        let pairs = |description: &str| json!({"type": "object", "additionalProperties": {"type": "string"}, "description": description});
        json_schema!({
            "type": "object",
            "required": ["spec"],
            "properties": {
                "metadata": {
                    "type": "object",
                    "description": "Metadata of each pod. Its name, namespace and owner are set for it.",
                    "x-kubernetes-preserve-unknown-fields": true,
                    "properties": {
                        "labels": pairs("Labels of each pod."),
                        "annotations": pairs("Annotations of each pod."),
                    },
                },
                "spec": {
                    "type": "object",
                    "description": "A PodSpec, with any of its fields. The API server checks it when it creates a pod.",
                    "x-kubernetes-preserve-unknown-fields": true,
                    "required": ["containers"],
                    "properties": {
                        "containers": {
                            "type": "array",
                            "description": "The task's containers. Their requests decide where it fits.",
                            "minItems": 1,
                            "items": {"type": "object", "x-kubernetes-preserve-unknown-fields": true},
                        },
                        "nodeName": text("Not allowed: wattplan chooses the node."),
                        "restartPolicy": text("Never, if set: wattplan retries a task in a new pod."),
                        "schedulerName": text(&format!("Always replaced by {}.", names::SCHEDULER)),
                    },
                },
            },
        })
    }
}
