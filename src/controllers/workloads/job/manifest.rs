//! The pod of one attempt.

use std::mem;

use kube::Resource;
use serde_json::{Value, json};
use wattplan_api::names::{annotation, env, label};
use wattplan_api::{EnergyJob, Invalid, Locality, Split, StageSpec, names};
use wattplan_cache::Key;
use wattplan_cache::convert::{Attempt, JobRef, uid};
use wattplan_model::Name;

const REQUIRED: &str = "requiredDuringSchedulingIgnoredDuringExecution";
const PREFERRED: &str = "preferredDuringSchedulingIgnoredDuringExecution";
const HIGHEST_WEIGHT: u32 = 100;
/// A third of what an object may hold: room for the names of 5,000 nodes.
const MAX_AFFINITY_BYTES: usize = 512 << 10;

/// Where a plan put a task, and why.
#[derive(Clone, Debug)]
pub struct Pin {
    pub node: Name,
    pub reason: String,
}

/// A task's node affinity has a term for each pair of a template's term and a place of its split. A small job could
/// so ask for pods that no memory holds.
pub fn check_size(job: &EnergyJob) -> Result<(), Invalid> {
    let bytes = |terms: &[Value]| terms.iter().map(|term| term.to_string().len()).sum::<usize>();
    let own = &job.spec.map.template.0["spec"]["affinity"]["nodeAffinity"][REQUIRED]["nodeSelectorTerms"];
    let own = own.as_array().map_or(&[][..], Vec::as_slice);
    let own_bytes = bytes(own);
    let too_large = job.spec.map.splits.iter().flatten().position(|split| {
        let places = places(split);
        own_bytes * places.len() + own.len().max(1) * bytes(&places) > MAX_AFFINITY_BYTES
    });
    too_large.map_or(Ok(()), |at| {
        let cause = format!("with the template's node affinity, it makes one of over {MAX_AFFINITY_BYTES} bytes");
        Err(Invalid::new(format_args!("spec.map.splits[{at}]"), cause))
    })
}

/// Of the template's metadata only labels and annotations are used, so it cannot choose a name, namespace or owner.
pub fn manifest(job: &EnergyJob, attempt: Attempt, pin: Option<&Pin>, finalizer: bool) -> Value {
    let owner = JobRef { key: Key::of(&job.metadata), uid: uid(&job.metadata) };
    let stage = job.spec.stages().find(|stage| stage.kind == attempt.stage).expect("an attempt is of a stage");
    let (template, split) = (&stage.template.0, split(stage, attempt.index));

    let mut labels = template["metadata"]["labels"].clone();
    labels[label::JOB] = json!(owner.key.name);
    labels[label::STAGE] = json!(attempt.stage.as_str());
    labels[label::INDEX] = json!(attempt.index.to_string());
    let mut annotations = template["metadata"]["annotations"].as_object().cloned().unwrap_or_default();
    annotations.retain(|key, _| key != annotation::PINNED_TO && key != annotation::REASON);

    let mut spec = template["spec"].clone();
    spec["schedulerName"] = json!(names::SCHEDULER);
    spec["restartPolicy"] = json!("Never");
    spec["nodeName"] = Value::Null;
    set_environment(&mut spec, job, attempt, split);
    if let Some(claim) = split.and_then(|split| split.claim.as_ref()) {
        let volume = json!({"name": names::SPLIT_VOLUME, "persistentVolumeClaim": {"claimName": claim}});
        override_named(&mut spec["volumes"], &[volume]);
    }
    match (pin, split.map(places).filter(|places| !places.is_empty()), job.spec.map.locality) {
        (Some(pin), ..) => {
            require(&mut spec, &[named(&pin.node)]);
            annotations.insert(annotation::PINNED_TO.into(), json!(pin.node));
            annotations.insert(annotation::REASON.into(), json!(pin.reason));
        }
        (None, Some(places), Locality::Required) => require(&mut spec, &places),
        (None, Some(places), Locality::Preferred) => {
            let preferences = places.iter().map(|place| json!({"weight": HIGHEST_WEIGHT, "preference": place}));
            extend(&mut spec["affinity"]["nodeAffinity"][PREFERRED], preferences);
        }
        (None, None, _) => {}
    }

    json!({
        "apiVersion": "v1",
        "kind": "Pod",
        "metadata": {
            "name": attempt.pod(&owner).name,
            "namespace": owner.key.namespace,
            "labels": labels,
            "annotations": annotations,
            "ownerReferences": [job.controller_owner_ref(&())],
            "finalizers": finalizer.then_some([names::FINALIZER]),
        },
        "spec": spec,
    })
}

fn split<'a>(stage: StageSpec<'a>, index: u32) -> Option<&'a Split> {
    let mut end = 0;
    stage.splits.iter().find(|split| {
        end += split.tasks();
        index < end
    })
}

fn set_environment(spec: &mut Value, job: &EnergyJob, attempt: Attempt, split: Option<&Split>) {
    let mut sizes = job.spec.stages().map(|stage| stage.tasks);
    let variables = [
        (env::STAGE, attempt.stage.to_string()),
        (env::INDEX, attempt.index.to_string()),
        // The kubelet expands $(NAME) in a value, and reads $$ as $.
        (env::SPLIT, split.and_then(|split| split.name.as_deref()).unwrap_or_default().replace('$', "$$")),
        (env::ATTEMPT, attempt.number.to_string()),
        (env::MAP_TASKS, sizes.next().unwrap_or(0).to_string()),
        (env::REDUCE_TASKS, sizes.next().unwrap_or(0).to_string()),
    ];
    let variables = variables.map(|(name, value)| json!({"name": name, "value": value}));
    for list in ["containers", "initContainers"] {
        for container in spec.get_mut(list).and_then(Value::as_array_mut).into_iter().flatten() {
            override_named(&mut container["env"], &variables);
        }
    }
}

/// Puts `ours` first in a list, in place of any entries of their names. A variable can refer only to earlier ones.
fn override_named(list: &mut Value, ours: &[Value]) {
    let theirs = take(list).into_iter().filter(|theirs| ours.iter().all(|ours| ours["name"] != theirs["name"]));
    *list = ours.iter().cloned().chain(theirs).collect();
}

/// Node selector terms, one of which holds where the split is.
fn places(split: &Split) -> Vec<Value> {
    let selected = split.node_selector.iter().filter_map(|selector| {
        let pairs = selector.match_labels.iter().flatten();
        let pairs = pairs.map(|(key, value)| json!({"key": key, "operator": "In", "values": [value]}));
        let all: Vec<_> = pairs.chain(selector.match_expressions.iter().flatten().map(|it| json!(it))).collect();
        // An empty label selector matches every node, but an empty term matches none.
        (!all.is_empty()).then(|| json!({"matchExpressions": all}))
    });
    split.nodes.iter().flatten().map(|node| named(node)).chain(selected).collect()
}

/// kube-scheduler looks at no other node for such a term. It takes one name only.
fn named(node: &str) -> Value {
    json!({"matchFields": [{"key": "metadata.name", "operator": "In", "values": [node]}]})
}

/// Requires one of `terms`, as well as whatever the template requires.
fn require(spec: &mut Value, terms: &[Value]) {
    let required = &mut spec["affinity"]["nodeAffinity"][REQUIRED]["nodeSelectorTerms"];
    let own = take(required);
    let both = |own: &Value, term: &Value| {
        let mut both = term.clone();
        for list in ["matchExpressions", "matchFields"] {
            extend(&mut both[list], own[list].as_array().into_iter().flatten().cloned());
        }
        both
    };
    *required = if own.is_empty() {
        terms.into()
    } else {
        own.iter().flat_map(|own| terms.iter().map(|term| both(own, term))).collect()
    };
}

fn extend(list: &mut Value, more: impl Iterator<Item = Value>) {
    *list = take(list).into_iter().chain(more).collect();
}

fn take(list: &mut Value) -> Vec<Value> {
    list.as_array_mut().map(mem::take).unwrap_or_default()
}

#[cfg(test)]
mod tests {
    use wattplan_api::StageKind;

    use super::*;

    fn pod(map: Value, index: u32, pin: Option<&str>) -> Value {
        let job = json!({"metadata": {"name": "j", "namespace": "team", "uid": "u"}, "spec": {"map": map}});
        let pin = pin.map(|node| Pin { node: node.into(), reason: "cheap".into() });
        let attempt = Attempt { stage: StageKind::Map, index, number: 2 };
        manifest(&serde_json::from_value(job).unwrap(), attempt, pin.as_ref(), true)
    }

    #[test]
    fn locality_and_pins_add_to_each_of_the_templates_terms() {
        let zone = |zone| json!([{"key": "zone", "operator": "In", "values": [zone]}]);
        let terms = json!([{"matchExpressions": zone("a")}, {"matchExpressions": zone("b")}]);
        let spec = json!({"containers": [{}], "affinity": {"nodeAffinity": {REQUIRED: {"nodeSelectorTerms": terms}}}});
        let map = json!({"splits": [{"count": 2}, {"nodes": ["n1", "n2"]}], "template": {"spec": spec}});
        let required = |index, pin| {
            pod(map.clone(), index, pin)["spec"]["affinity"]["nodeAffinity"][REQUIRED]["nodeSelectorTerms"].clone()
        };
        let term = |name, node| json!({"matchExpressions": zone(name), "matchFields": named(node)["matchFields"]});
        assert_eq!(required(1, None), terms);
        assert_eq!(required(2, None), json!([term("a", "n1"), term("a", "n2"), term("b", "n1"), term("b", "n2")]));
        assert_eq!(required(2, Some("n2")), json!([term("a", "n2"), term("b", "n2")]));
    }

    #[test]
    fn a_job_whose_pods_would_be_huge_is_refused() {
        let check = |terms: usize, nodes: usize| {
            let terms = vec![json!({"matchExpressions": [{"key": "zone", "operator": "Exists"}]}); terms];
            let spec = json!({"affinity": {"nodeAffinity": {REQUIRED: {"nodeSelectorTerms": terms}}}});
            let map = json!({"splits": [{}, {"nodes": vec!["worker-1234"; nodes]}], "template": {"spec": spec}});
            check_size(&serde_json::from_value(json!({"metadata": {}, "spec": {"map": map}})).unwrap())
        };
        assert_eq!((check(0, 5_000), check(10, 100)), (Ok(()), Ok(())));
        assert_eq!(check(2_000, 20_000).unwrap_err().field, "spec.map.splits[1]");
    }

    #[test]
    fn a_split_gives_its_name_as_text_and_its_claim_as_a_volume() {
        let container =
            json!({"env": [{"name": "OUT", "value": "$(WATTPLAN_INDEX)"}, {"name": env::INDEX, "value": "x"}]});
        let spec = json!({"containers": [container], "volumes": [{"name": "split", "emptyDir": {}}], "newField": 1});
        let pod = pod(json!({"splits": [{"name": "$(HOME)", "claim": "c"}], "template": {"spec": spec}}), 0, None);
        let values = pod["spec"]["containers"][0]["env"].as_array().unwrap().iter().map(|it| it["value"].clone());
        assert_eq!(values.collect::<Value>(), json!(["map", "0", "$$(HOME)", "2", "1", "0", "$(WATTPLAN_INDEX)"]));
        assert_eq!(pod["spec"]["volumes"], json!([{"name": "split", "persistentVolumeClaim": {"claimName": "c"}}]));
        assert_eq!(pod["spec"]["newField"], 1);
    }
}
