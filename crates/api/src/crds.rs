//! The CustomResourceDefinitions: the types' schemas, with their rules added.

use k8s_openapi::apiextensions_apiserver::pkg::apis::apiextensions::v1::{
    CustomResourceDefinition, JSON, JSONSchemaProps, JSONSchemaPropsOrArray, ValidationRule,
};
use kube::CustomResourceExt;

use super::rules::{MAX_EXPRESSIONS, NAME_PATTERN, Rule, job_rules, profile_rules};
use super::{EnergyJob, NodeProfile};
use crate::EnergySignal;
use crate::rules::signal_rules;

const OPERATORS: [&str; 4] = ["In", "NotIn", "Exists", "DoesNotExist"];

/// One YAML document, as crds/ holds it.
pub fn crd_yaml(crd: &CustomResourceDefinition) -> String {
    let yaml = serde_saphyr::to_string(crd).expect("a definition is plain data");
    format!("---\n# Generated from crates/api by `make generate`.\n{yaml}")
}

pub fn crds() -> [CustomResourceDefinition; 3] {
    let (mut jobs, mut profiles) = (EnergyJob::crd(), NodeProfile::crd());
    for name in ["spec.map.splits.[].nodes.[]", "spec.map.splits.[].claim"] {
        schema(&mut jobs, name).pattern = Some(NAME_PATTERN.into());
    }
    bound_selector(&mut jobs, "spec.map.splits.[].nodeSelector");
    schema(&mut profiles, "spec.powerOff.control.credentialsSecret").pattern = Some(NAME_PATTERN.into());
    bound_selector(&mut profiles, "spec.nodeSelector");
    let mut signals = EnergySignal::crd();
    schema(&mut signals, "spec.provider.credentialsSecret").pattern = Some(NAME_PATTERN.into());
    bound_selector(&mut signals, "spec.nodeSelector");
    [with_rules(jobs, job_rules()), with_rules(profiles, profile_rules()), with_rules(signals, signal_rules())]
}

fn bound_selector(crd: &mut CustomResourceDefinition, path: &str) {
    schema(crd, &format!("{path}.matchExpressions")).max_items = Some(MAX_EXPRESSIONS as i64);
    let operator = schema(crd, &format!("{path}.matchExpressions.[].operator"));
    operator.enum_ = Some(OPERATORS.map(|name| JSON(name.into())).into());
}

fn with_rules(mut crd: CustomResourceDefinition, rules: Vec<Rule>) -> CustomResourceDefinition {
    for Rule { path, field, cel, message } in rules {
        let rule = ValidationRule {
            rule: cel,
            message: Some(message),
            field_path: field.map(String::from),
            ..Default::default()
        };
        schema(&mut crd, &path).x_kubernetes_validations.get_or_insert_default().push(rule);
    }
    crd
}

fn schema<'a>(crd: &'a mut CustomResourceDefinition, path: &str) -> &'a mut JSONSchemaProps {
    let root = crd.spec.versions[0].schema.as_mut().and_then(|schema| schema.open_api_v3_schema.as_mut());
    let found = path.split_terminator('.').fold(root, |schema, step| match (schema?, step) {
        (JSONSchemaProps { items: Some(JSONSchemaPropsOrArray::Schema(item)), .. }, "[]") => Some(item),
        (schema, field) => schema.properties.as_mut()?.get_mut(field),
    });
    found.unwrap_or_else(|| panic!("the schema has no {path}"))
}
