//! Each hard rule keeps pods off the cheapest node, and is named when it leaves a pod waiting.

use std::sync::Arc;

use wattplan_model::Obstacle;
use wattplan_model::*;
use wattplan_planner::{Placement, Plan, Start, Wait, Work, check};

use crate::build::*;

fn requiring(nodes: NodeRules) -> PodSpec {
    PodSpec { nodes, ..spec("web", 1000) }
}

fn zoned() -> [Node; 3] {
    let [a, b, c] = three();
    [labelled(a, ZONE, "east"), labelled(b, ZONE, "east"), labelled(c, ZONE, "west")]
}

/// The checker must refuse the case's first pod on node `a`.
fn assert_refused(case: &Case, obstacle: Obstacle) {
    let placements = vec![Placement { work: Work::Pod { pod: 0 }, node: 0, reason: Start::AtOnce }];
    let violation = check(&case.snapshot, &case.policy, &Plan { placements, ..Plan::default() }).unwrap_err();
    assert_eq!(violation.to_string(), format!("default/pod-0: on a: {obstacle}"));
}

#[test]
fn unready_cordoned_and_tainted_nodes_are_named() {
    let taint = Taint { key: "gpu".into(), value: "yes".into(), effect: TaintEffect::NoSchedule };
    let [a, b, c] = three();
    let nodes = [Node { ready: false, ..a }, Node { cordoned: true, ..b }, Node { taints: vec![taint], ..c }];
    let case = Case::on(nodes.clone()).pods(1, spec("web", 1000));
    assert_eq!(
        case.obstacles(),
        [(Obstacle::NotReady, 1), (Obstacle::Cordoned, 1), (Obstacle::Taint("gpu".into()), 1)]
    );
    assert_refused(&case, Obstacle::NotReady);

    let tolerating = |key: Option<&str>, value: Option<&str>| {
        let tolerations = vec![Toleration {
            key: key.map(Into::into),
            value: value.map(|value| Operator::In(vec![value.into()])),
            ..Toleration::default()
        }];
        Case::on(nodes.clone()).pods(1, requiring(NodeRules { tolerations, ..NodeRules::default() })).counts()
    };
    assert_eq!(tolerating(Some("gpu"), Some("yes")), [0, 0, 1]);
    assert_eq!(tolerating(Some("gpu"), Some("no")), [0, 0, 0]);
    assert_eq!(tolerating(None, None), [0, 1, 0]);
}

#[test]
fn node_affinity_and_volumes_bind() {
    let zone = |name| vec![NodeSelector::from(Selector::equal([(ZONE, name)]))];
    let case = |required, volumes| {
        Case::on(zoned()).pods(1, requiring(NodeRules { required, volumes, ..NodeRules::default() }))
    };
    assert_eq!(case(zone("west"), vec![]).counts(), [0, 0, 1]);
    assert_eq!(case(vec![], zone("west")).counts(), [0, 0, 1]);
    assert_eq!(case(zone("east"), zone("west")).obstacles(), [(Obstacle::NodeAffinity, 1), (Obstacle::Volume, 2)]);
    assert_refused(&case(zone("west"), vec![]), Obstacle::NodeAffinity);
    let by_name = NodeTerm { name: vec![Operator::NotIn(vec!["a".into()])], ..NodeTerm::default() };
    assert_eq!(case(vec![NodeSelector(vec![by_name])], vec![]).counts(), [0, 1, 0]);
}

#[test]
fn every_resource_counts() {
    let [mut a, mut b, mut c] = three();
    a.allocatable.pods = 0;
    b.allocatable.other = vec![("example.com/gpu".into(), 2)];
    c.allocatable.memory = 1;
    let requests = Resources { other: vec![("example.com/gpu".into(), 1)], ..Resources::pod(100, 2) };
    let case = Case::on([a, b, c]).pods(3, PodSpec { requests, ..spec("train", 0) });
    assert_eq!(case.counts(), [0, 2, 0]);
    assert_eq!(
        case.obstacles(),
        ["example.com/gpu", "memory", "pods"].map(|name| (Obstacle::Insufficient(name.into()), 1))
    );
    assert_refused(&case, Obstacle::Insufficient("pods".into()));
}

#[test]
fn host_ports_clash_by_protocol_and_address() {
    let with = |protocol: &str, address: Option<&str>| {
        let port = HostPort { port: 80, protocol: protocol.into(), address: address.map(Into::into) };
        PodSpec { host_ports: vec![port], ..spec("web", 100) }
    };
    let beside =
        |spec| Case::on([hosting(node("a", 8, 2.0), with("TCP", Some("10.0.0.1")), Role::Daemon)]).pods(1, spec);
    assert_eq!(beside(with("UDP", None)).counts(), [1]);
    assert_eq!(beside(with("TCP", Some("10.0.0.2"))).counts(), [1]);
    assert_eq!(beside(with("TCP", None)).obstacles(), [(Obstacle::HostPort, 1)]);
    assert_refused(&beside(with("TCP", None)), Obstacle::HostPort);
    assert_eq!(Case::on(three()).pods(4, with("TCP", None)).counts(), [1, 1, 1]);
}

#[test]
fn anti_affinity_binds_both_ways() {
    let shunning =
        |app, other, key| PodSpec { anti_affinity: vec![term(other, key, Strength::Required)], ..spec(app, 100) };
    let replicas = Case::on(zoned()).pods(3, shunning("web", "web", ZONE));
    assert_eq!(replicas.counts(), [1, 0, 1]);
    assert_eq!(replicas.obstacles(), [(Obstacle::PodAntiAffinity, 3)]);

    for (resident, pod) in
        [(shunning("db", "web", HOSTNAME), spec("web", 100)), (spec("db", 100), shunning("web", "db", HOSTNAME))]
    {
        let [a, b, c] = three();
        let nodes = [hosting(a, resident, Role::Service), b, c];
        let case = Case::on(nodes.clone()).pods(1, pod.clone());
        assert_eq!(case.counts(), [0, 1, 0]);
        assert_refused(&case, Obstacle::PodAntiAffinity);
    }
}

#[test]
fn terms_select_namespaces_by_their_labels() {
    let [a, b, c] = three();
    let nodes = [hosting(a, PodSpec { namespace: "shop".into(), ..spec("db", 100) }, Role::Service), b, c];
    let counts = |team: &str| {
        let term = PodAffinity {
            namespace_selector: Some(Selector::equal([("team", team)])),
            ..term("db", HOSTNAME, Strength::Required)
        };
        let mut case = Case::on(nodes.clone()).pods(1, PodSpec { anti_affinity: vec![term], ..spec("web", 100) });
        Arc::make_mut(&mut case.snapshot.namespaces).insert("shop".into(), [("team", "sales")].into_iter().collect());
        case.counts()
    };
    assert_eq!(counts("sales"), [0, 1, 0]);
    assert_eq!(counts("other"), [1, 0, 0]);
}

#[test]
fn affinity_follows_a_pod_of_the_same_batch() {
    let near = |app, other| PodSpec { affinity: vec![term(other, HOSTNAME, Strength::Required)], ..spec(app, 2000) };
    let alone = Case::on(zoned()).pods(1, near("web", "db"));
    assert_eq!(alone.obstacles(), [(Obstacle::PodAffinity, 3)]);
    assert_refused(&alone, Obstacle::PodAffinity);
    assert_eq!(alone.pods(1, spec("db", 100)).placed(), ["db on a", "web on a"]);
    // The first of a series founds it, and the rest must join it even when its node is full.
    assert_eq!(Case::on(zoned()).pods(5, near("web", "web")).counts(), [4, 0, 0]);
}

#[test]
fn hard_spread_counts_the_domains_that_the_pod_could_use() {
    let spreading = |spread| PodSpec { spread: vec![spread], ..spec("web", 1000) };
    let even = spread("web", ZONE, true);
    assert_eq!(Case::on(zoned()).pods(5, spreading(even.clone())).counts(), [3, 0, 2]);
    let too_few_zones = Case::on(zoned()).pods(5, spreading(Spread { min_domains: 3, ..even.clone() }));
    assert_eq!(too_few_zones.counts(), [1, 0, 1]);
    assert_eq!(too_few_zones.obstacles(), [(Obstacle::Spread, 3)]);

    let east = NodeRules { required: vec![Selector::equal([(ZONE, "east")]).into()], ..NodeRules::default() };
    let in_east = |spread| Case::on(zoned()).pods(5, PodSpec { nodes: east.clone(), ..spreading(spread) }).counts();
    assert_eq!(in_east(even.clone()), [5, 0, 0]);
    assert_eq!(in_east(Spread { honour_affinity: false, ..even.clone() }), [1, 0, 0]);

    let [a, b, c] = zoned();
    assert_refused(
        &Case::on([hosting(a, spec("web", 1), Role::Service), b, c]).pods(1, spreading(even)),
        Obstacle::Spread,
    );
}

#[test]
fn locality_binds_or_yields() {
    let case = |locality, nodes: &[&str]| {
        let mut workload = workload("scan", 3, 4000, None, None);
        workload.pod_sets[0].locality = locality;
        workload.pod_sets[0].waiting.iter_mut().for_each(|task| task.data = on_nodes(nodes));
        Case::on(three()).workload(workload)
    };
    assert_eq!(case(Locality::Required, &["c", "gone"]).counts(), [0, 0, 2]);
    assert_eq!(
        case(Locality::Required, &["c"]).obstacles(),
        [(Obstacle::Locality, 2), (Obstacle::Insufficient("cpu".into()), 1)]
    );
    assert_eq!(case(Locality::Preferred, &["c"]).counts(), [1, 0, 2]);
    assert_eq!(case(Locality::Preferred, &["gone"]).counts(), [2, 1, 0]);
}

#[test]
fn priority_decides_who_starts() {
    let mut urgent = workload("high", 1, 6000, None, None);
    urgent.pod_sets[0].spec = Arc::new(PodSpec { priority: 10, ..spec("high", 6000) });
    assert_eq!(Case::on([node("a", 8, 2.0)]).pods(1, spec("low", 7000)).workload(urgent).placed(), ["high on a"]);
}

#[test]
fn flexible_work_makes_way_for_work_with_one_place_to_go() {
    let mut local = workload("local", 1, 8000, None, None);
    local.pod_sets[0].waiting[0].data = on_nodes(&["a"]);
    let case = Case::on([node("a", 8, 2.0), node("b", 8, 5.0)]).pods(2, spec("web", 3000)).workload(local);
    assert_eq!(case.placed(), ["local on a", "web on b", "web on b"]);
}

#[test]
fn jobs_obey_their_stages_parallelism_and_suspension() {
    let mut two_stages = workload("count", 5, 1000, None, None);
    two_stages.pod_sets.push(set("reduce", spec("sum", 1000), 2, None));
    let with = |workload: Workload| Case::on(three()).workload(workload);
    assert_eq!(with(two_stages.clone()).waits(), [(Wait::EarlierSet("map".into()), 2)]);
    assert_eq!(
        with(Workload { suspended: true, ..two_stages.clone() }).waits(),
        [(Wait::Suspended, 5), (Wait::Suspended, 2)]
    );

    let mut capped = Workload { parallelism: Some(3), ..two_stages.clone() };
    capped.pod_sets[0].active = 1;
    assert_eq!(with(capped.clone()).waits(), [(Wait::Parallelism, 3), (Wait::EarlierSet("map".into()), 2)]);
    let no_nodes =
        [(Wait::NoRoom { obstacles: vec![] }, 2), (Wait::Parallelism, 3), (Wait::EarlierSet("map".into()), 2)];
    assert_eq!(Case::on([]).workload(capped).waits(), no_nodes);

    let mut together = with(two_stages);
    together.policy.all_at_once = true;
    assert_eq!(together.counts(), [7, 0, 0]);
}
