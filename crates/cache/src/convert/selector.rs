use k8s_openapi::api::core::v1 as core;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::LabelSelector;
use wattplan_api::Invalid;
use wattplan_model::{NodeSelector, NodeTerm, Operator, Requirement, Selector};

use super::{each, names, not_one_of};

/// Faults name fields from the selector's root.
pub fn selector(selector: &LabelSelector) -> Result<Selector, Invalid> {
    let mut all = Selector::equal(selector.match_labels.iter().flatten().map(|(key, value)| (&**key, &**value)));
    all.0.extend(each("matchExpressions", &selector.match_expressions, |expression| {
        Ok(Requirement {
            key: expression.key[..].into(),
            operator: operator(&expression.operator, &expression.values)?,
        })
    })?);
    Ok(all)
}

pub(super) fn node_selector(selector: &core::NodeSelector) -> Result<NodeSelector, Invalid> {
    let terms = selector.node_selector_terms.iter().enumerate();
    let terms =
        terms.map(|(at, term)| node_term(term).map_err(|fault| fault.within(format_args!("nodeSelectorTerms[{at}]"))));
    terms.collect::<Result<_, _>>().map(NodeSelector)
}

pub(super) fn node_term(term: &core::NodeSelectorTerm) -> Result<NodeTerm, Invalid> {
    let labels = each("matchExpressions", &term.match_expressions, |expression| {
        Ok(Requirement { key: expression.key[..].into(), operator: node_operator(expression)? })
    })?;
    let name = each("matchFields", &term.match_fields, |field| match &*field.key {
        "metadata.name" => operator(&field.operator, &field.values),
        other => Err(not_one_of("key", other, "metadata.name")),
    })?;
    let labels = if labels.is_empty() && name.is_empty() { Selector::nothing() } else { Selector(labels) };
    Ok(NodeTerm { labels, name })
}

fn operator(name: &str, values: &Option<Vec<String>>) -> Result<Operator, Invalid> {
    let values = names(values);
    match (name, values.is_empty()) {
        ("In", false) => Ok(Operator::In(values)),
        ("NotIn", false) => Ok(Operator::NotIn(values)),
        ("Exists", true) => Ok(Operator::Exists),
        ("DoesNotExist", true) => Ok(Operator::DoesNotExist),
        ("In" | "NotIn" | "Exists" | "DoesNotExist", _) => Err(Invalid::new("values", wattplan_api::VALUES_RULE)),
        _ => Err(not_one_of("operator", name, "In, NotIn, Exists or DoesNotExist")),
    }
}

fn node_operator(expression: &core::NodeSelectorRequirement) -> Result<Operator, Invalid> {
    let compare = match &*expression.operator {
        "Gt" => Operator::Gt,
        "Lt" => Operator::Lt,
        other => return operator(other, &expression.values),
    };
    match expression.values.as_deref() {
        // The API server admits a bound that is no integer, and kube-scheduler then matches no node.
        Some([bound]) => Ok(bound.parse().map_or(Operator::In(Vec::new()), compare)),
        _ => Err(Invalid::new("values", "must hold one value for Gt and Lt")),
    }
}
