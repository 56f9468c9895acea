use std::sync::Arc;

use serde::de::DeserializeOwned;
use serde_json::{Value, json};
use wattplan_api::StageKind;
use wattplan_model::{Data, HostPort, Node, Progress, Resources, Role, Strength, Taint, TaintEffect};

use super::*;
use crate::Key;

fn typed<T: DeserializeOwned>(value: Value) -> T {
    serde_json::from_value(value).unwrap()
}

fn key(name: &str) -> Key {
    Key { namespace: "default".into(), name: name.into() }
}

fn container(name: &str, cpu: &str) -> Value {
    json!({"name": name, "resources": {"requests": {"cpu": cpu}}})
}

fn pod_of(object: Value) -> Pod {
    pod(&typed(object), &Catalog::default()).unwrap()
}

fn pod_with(spec: Value) -> Pod {
    pod_of(json!({"metadata": {"name": "p", "labels": {"app": "web", "hash": "1"}}, "spec": spec}))
}

fn node_with(labels: Value, profiles: &Profiles) -> Node {
    let object = json!({"metadata": {"name": "n1", "labels": labels}, "status": {"allocatable": {"cpu": 8}}});
    node(&typed(object), profiles).unwrap()
}

#[test]
fn init_containers_count_beside_the_sidecars_declared_before_them() {
    let mut sidecar = container("sidecar", "1");
    sidecar["restartPolicy"] = json!("Always");
    let cpu = |init: Value, app| {
        let spec = json!({"initContainers": init, "containers": [container("app", app)], "overhead": {"cpu": "10m"}});
        pod_with(spec).spec.requests.cpu
    };
    assert_eq!(cpu(json!([container("init", "6"), sidecar]), "100m"), 6010);
    assert_eq!(cpu(json!([sidecar, container("init", "6")]), "100m"), 7010);
    assert_eq!(cpu(json!([sidecar, container("init", "6")]), "8"), 9010);
}

#[test]
fn limits_stand_in_for_requests_and_the_pods_own_come_first() {
    let resources = json!({"requests": {"cpu": 0.5}, "limits": {"cpu": 2, "memory": "1Ki", "nvidia.com/gpu": 1}});
    let mut spec = json!({"containers": [{"name": "app", "resources": resources}]});
    let other = vec![("nvidia.com/gpu".into(), 1)];
    assert_eq!(pod_with(spec.clone()).spec.requests, Resources { other, ..Resources::pod(500, 1024) });

    spec["resources"] = json!({"requests": {"cpu": "3"}, "limits": {"memory": "1Mi"}});
    let requests = &pod_with(spec).spec.requests;
    assert_eq!((requests.cpu, requests.memory), (3000, 1024));
}

#[test]
fn a_resize_holds_the_larger_request_unless_it_is_infeasible() {
    let cpu = |asked, conditions: Value| {
        let status = json!({"conditions": conditions, "containerStatuses": [container("app", "2")]});
        pod_of(json!({"spec": {"containers": [container("app", asked)]}, "status": status})).spec.requests.cpu
    };
    assert_eq!((cpu("1", json!([])), cpu("4", json!([]))), (2000, 4000));
    assert_eq!(cpu("4", json!([{"type": "PodResizePending", "status": "True", "reason": "Infeasible"}])), 2000);
}

#[test]
fn on_the_hosts_network_every_port_is_a_host_port() {
    let ports =
        json!([{"containerPort": 53, "protocol": "UDP"}, {"containerPort": 80, "hostPort": 80, "hostIP": "0.0.0.0"}]);
    let held =
        |host: bool| pod_with(json!({"hostNetwork": host, "containers": [{"ports": ports}]})).spec.host_ports.clone();
    let port = |port, protocol: &str| HostPort { port, protocol: protocol.into(), address: None };
    assert_eq!(held(false), [port(80, "TCP")]);
    assert_eq!(held(true), [port(53, "UDP"), port(80, "TCP")]);
}

#[test]
fn label_keys_compare_with_the_pods_own_labels() {
    let web = json!({"matchLabels": {"app": "web"}});
    let term = json!({"topologyKey": "zone", "labelSelector": web, "mismatchLabelKeys": ["hash", "absent"]});
    let spread = json!({
        "topologyKey": "zone", "maxSkew": 1, "whenUnsatisfiable": "DoNotSchedule", "labelSelector": web, "matchLabelKeys": ["hash"],
    });
    let affinity = json!({"podAntiAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": [term]}});
    let spec = pod_with(json!({"affinity": affinity, "topologySpreadConstraints": [spread]})).spec;
    let (term, spread) = (&spec.anti_affinity[0], &spec.spread[0]);
    let other = [("app", "web"), ("hash", "2")].into_iter().collect();
    assert!(term.selector.matches(&other) && !term.selector.matches(&spec.labels));
    assert!(!spread.selector.matches(&other) && spread.selector.matches(&spec.labels));
    assert_eq!((term.strength, &term.namespaces[..]), (Strength::Required, &["default".into()][..]));
}

#[test]
fn node_terms_match_as_in_kube_scheduler() {
    let node = node_with(json!({"cores": "8"}), &Profiles::default());
    let matches = |term: Value| {
        let required = json!({"requiredDuringSchedulingIgnoredDuringExecution": {"nodeSelectorTerms": [term]}});
        pod_with(json!({"affinity": {"nodeAffinity": required}})).spec.nodes.required[0].matches(&node)
    };
    let above = |bound| json!({"matchExpressions": [{"key": "cores", "operator": "Gt", "values": [bound]}]});
    let named = |name| json!({"matchFields": [{"key": "metadata.name", "operator": "In", "values": [name]}]});
    assert!(matches(above("4")) && matches(named("n1")));
    assert!(!matches(above("8")) && !matches(above("four")) && !matches(named("n2")) && !matches(json!({})));
}

#[test]
fn alike_pods_share_a_spec_which_goes_with_the_last_of_them() {
    let catalog = Catalog::default();
    let owned = |kind: &str, index: u32| {
        let owner =
            json!({"apiVersion": "wattplan.dev/v1alpha1", "kind": kind, "name": "j", "uid": "u", "controller": true});
        let labels = json!({"wattplan.dev/stage": "reduce", "wattplan.dev/index": index.to_string()});
        pod(&typed(json!({"metadata": {"labels": labels, "ownerReferences": [owner]}, "spec": {}})), &catalog).unwrap()
    };
    let (first, second) = (owned("EnergyJob", 1), owned("EnergyJob", 2));
    assert!(Arc::ptr_eq(&first.spec, &second.spec));
    assert_eq!(second.task, Some(TaskRef { job: "u".into(), stage: StageKind::Reduce, index: 2 }));
    assert_eq!(owned("ReplicaSet", 1).task, None, "labels alone make no task");
    assert_eq!(owned("ReplicaSet", 1).spec.replica_of.as_deref(), Some("ReplicaSet/j"));
    assert_eq!(owned("DaemonSet", 1).resident(None).role, Role::Daemon);

    let shared = Arc::downgrade(&first.spec);
    drop((first, second));
    (0..10).for_each(|index| drop(owned("Job", index)));
    assert_eq!(shared.strong_count(), 0);
}

#[test]
fn the_longest_selector_wins_and_then_the_first_name() {
    let selected = [
        ("all", json!({})),
        ("b", json!({"model": "x"})),
        ("a", json!({"rack": "1"})),
        ("z", json!({"model": "x", "gpu": "1"})),
    ];
    let profiles = selected.map(|(name, labels)| {
        let spec = json!({"nodeSelector": {"matchLabels": labels}, "speed": 2, "overload": {"cpuPercent": 80}});
        profile(&typed(json!({"metadata": {"name": name}, "spec": spec}))).unwrap()
    });
    let profiles: Profiles = profiles.into_iter().collect();
    let winner = |labels| node_with(labels, &profiles).profile.name.clone().unwrap();
    assert_eq!(&*winner(json!({"model": "x", "rack": "1", "gpu": "1"})), "z");
    assert_eq!(&*winner(json!({"model": "x", "rack": "1"})), "a");

    let node = node_with(json!({}), &profiles);
    assert!(node.profile.is_unknown() && node.watts() > 0.0, "a profile with no curve is not free");
    assert_eq!((node.profile.name.as_deref(), node.profile.speed, node.threshold), (Some("all"), 2.0, 0.8));
}

fn job_with(splits: Value, pod: Value) -> wattplan_api::EnergyJob {
    typed(json!({
        "metadata": {"name": "j", "creationTimestamp": "1970-01-01T01:00:00Z"},
        "spec": {"deadline": "1h", "map": {"splits": splits, "template": {"spec": pod}}},
        "status": {"map": {"succeededIndexes": "0,2-3,99"}},
    }))
}

#[test]
fn splits_become_tasks_near_their_data() {
    let mut catalog = Catalog::default();
    let on_n1 =
        json!({"nodeSelectorTerms": [{"matchFields": [{"key": "metadata.name", "operator": "In", "values": ["n1"]}]}]});
    catalog.set_volume(&"pv".into(), Some(&typed(json!({"spec": {"nodeAffinity": {"required": on_n1}}})))).unwrap();
    catalog.set_claim(&key("bound"), Some(&typed(json!({"spec": {"volumeName": "pv"}}))));
    catalog.set_priority_class(&"usual".into(), Some(&typed(json!({"value": 7, "globalDefault": true}))));
    let splits = json!([{"nodes": ["n1"], "count": 2}, {"claim": "bound"}, {"claim": "unbound"}, {"nodes": ["n1"]}]);
    let volumes = json!([{"name": "shared", "persistentVolumeClaim": {"claimName": "bound"}}]);
    let object = job_with(splits, json!({"containers": [container("app", "1")], "volumes": volumes}));

    let model = job(&object, &catalog, 0.0).unwrap();
    let stage = &model.pod_sets[0];
    let data = |task: usize| stage.waiting[task].data.as_ref();
    assert!([1, 4].into_iter().all(|task| Arc::ptr_eq(data(0).unwrap(), data(task).unwrap())));
    assert_eq!((&**data(2).unwrap(), data(3)), (&Data::Volume(stage.spec.nodes.volumes[0].clone()), None));
    assert_eq!((model.deadline, stage.spec.priority, stage.size), (Some(7200.0), 7, 5));

    let model = model.remaining(|set, task| {
        if has_succeeded(&object, set, task.index) { Progress::Done } else { Progress::Waiting(task.clone()) }
    });
    assert_eq!(model.pod_sets[0].waiting.iter().map(|task| task.index).collect::<Vec<_>>(), [1, 4]);
}

#[test]
fn a_fault_names_its_field_from_the_objects_root() {
    let field = |pod| job(&job_with(json!([{}]), pod), &Catalog::default(), 0.0).unwrap_err().field;
    let quantity = json!({"containers": [container("a", "1"), container("b", "two")]});
    assert_eq!(field(quantity), "spec.map.template.spec.containers[1].resources.requests.cpu");
    let toleration = json!({"containers": [{}], "tolerations": [{"effect": "Never"}]});
    assert_eq!(field(toleration), "spec.map.template.spec.tolerations[0].effect");
    assert_eq!(field(json!({"containers": [{"args": "-v"}]})), "spec.map.template.spec.containers[0].args");
}

#[test]
fn a_resize_counts_whole_pods_and_sums_containers_first() {
    let cpu = |spec: Value, status: Value| pod_of(json!({"spec": spec, "status": status})).spec.requests.cpu;
    let swapped = json!({"containerStatuses": [container("a", "3"), container("b", "1")]});
    assert_eq!(cpu(json!({"containers": [container("a", "1"), container("b", "3")]}), swapped), 4000);
    let shrunk = json!({"containers": [{"name": "a"}], "resources": {"requests": {"cpu": "1"}}});
    assert_eq!(cpu(shrunk.clone(), json!({"resources": {"requests": {"cpu": "4"}}})), 4000);
    assert_eq!(cpu(shrunk, json!({"resources": {}, "allocatedResources": {"cpu": "3"}})), 3000);
}

#[test]
fn tolerations_compare_integers() {
    let tolerates = |operator, bound| {
        let spec = pod_with(json!({"tolerations": [{"key": "sla", "operator": operator, "value": bound}]})).spec;
        spec.nodes.tolerations[0].tolerates(&Taint {
            key: "sla".into(),
            value: "950".into(),
            effect: TaintEffect::NoSchedule,
        })
    };
    assert_eq!(
        [tolerates("Gt", "900"), tolerates("Gt", "950"), tolerates("Lt", "990"), tolerates("Lt", "x")],
        [true, false, true, false]
    );
}

#[test]
fn a_volumes_labels_keep_its_pods_in_its_zones() {
    const ZONE: &str = "topology.kubernetes.io/zone";
    const OLD_ZONE: &str = "failure-domain.beta.kubernetes.io/zone";
    const REGION: &str = "topology.kubernetes.io/region";
    for (of_volume, of_node, allowed) in [
        (json!({ZONE: "a"}), json!({ZONE: "b"}), false),
        (json!({ZONE: "a__b"}), json!({ZONE: "b"}), true),
        (json!({OLD_ZONE: "a"}), json!({ZONE: "a"}), true),
        (json!({OLD_ZONE: "a"}), json!({OLD_ZONE: "b", ZONE: "a"}), false),
        (json!({ZONE: "a", REGION: "east"}), json!({ZONE: "a", REGION: "west"}), false),
        (json!({ZONE: "a"}), json!({REGION: "east"}), false),
        (json!({ZONE: "a"}), json!({}), true),
    ] {
        let nodes = Volume::of(&typed(json!({"metadata": {"labels": of_volume}}))).unwrap().nodes.unwrap();
        assert_eq!(nodes.matches(&node_with(of_node.clone(), &Profiles::default())), allowed, "{of_volume} {of_node}");
    }
}

#[test]
fn a_limit_range_fills_in_what_a_template_leaves_out() {
    let admitted = |mut limits: Value, resources: Value| {
        let mut catalog = Catalog::default();
        limits["type"] = json!("Container");
        catalog.set_limit_range(&key("range"), Some(&typed(json!({"spec": {"limits": [limits]}}))));
        let model =
            job(&job_with(json!([{}]), json!({"containers": [{"resources": resources}]})), &catalog, 0.0).unwrap();
        (model.pod_sets[0].spec.requests.cpu, model.pod_sets[0].spec.limits.cpu)
    };
    assert_eq!(admitted(json!({"defaultRequest": {"cpu": 2}}), json!({})), (2000, 0));
    assert_eq!(admitted(json!({"default": {"cpu": 3}}), json!({})), (3000, 3000));
    assert_eq!(admitted(json!({"max": {"cpu": 4}, "min": {"cpu": 1}}), json!({"requests": {"cpu": 2}})), (2000, 4000));
    assert_eq!(admitted(json!({"defaultRequest": {"cpu": 2}}), json!({"limits": {"cpu": 1}})), (1000, 1000));
}

#[test]
fn only_work_whose_every_limit_is_known_may_be_held() {
    let mut catalog = Catalog::default();
    for (name, source, mode) in
        [("nfs", "nfs", "ReadWriteMany"), ("disk", "csi", "ReadWriteOnce"), ("solo", "local", "ReadWriteOncePod")]
    {
        catalog.set_volume(&name.into(), Some(&typed(json!({"spec": {source: {}}})))).unwrap();
        catalog.set_claim(&key(name), Some(&typed(json!({"spec": {"volumeName": name, "accessModes": [mode]}}))));
    }
    let holdable = |split: Value, mut pod: Value| {
        pod["containers"] = json!([{}]);
        job(&job_with(json!([split]), pod), &catalog, 0.0).unwrap().pod_sets[0].holdable
    };
    for (claim, expected) in [("nfs", true), ("disk", false), ("solo", false), ("unbound", false)] {
        assert_eq!(holdable(json!({"claim": claim}), json!({})), expected, "{claim}");
        assert_eq!(
            holdable(json!({}), json!({"volumes": [{"persistentVolumeClaim": {"claimName": claim}}]})),
            expected
        );
    }
    for pod in [
        json!({"volumes": [{"ephemeral": {}}]}),
        json!({"schedulingGates": [{"name": "x"}]}),
        json!({"runtimeClassName": "absent"}),
    ] {
        assert!(!holdable(json!({}), pod.clone()), "{pod}");
    }
}

#[test]
fn gangs_and_managed_evictions_are_left_alone() {
    assert!(pod_with(json!({"schedulingGroup": {"podGroupName": "gang"}})).spec.unmodelled);
    let managed = pod_with(json!({"schedulerName": "wattplan", "evictionResponders": [{"name": "example.com/drain"}]}));
    assert_eq!(managed.refusal, Some(wattplan_model::Refusal::Unmodelled));
}
