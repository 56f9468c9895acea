//! What held before a move still holds after it, and the lowest priorities go first.

use wattplan_model::*;

use crate::cluster::{Cluster, HOSTNAME, spec};

/// Node 0 is a little over its threshold, with one replica of `web` on it. The other is on node 1.
fn hot_with(web: PodSpec) -> Cluster {
    let mut cluster = Cluster::new(3, None);
    cluster.add_foreign(0, 2400);
    cluster.add(&[0, 1], web);
    cluster
}

fn add_fixed(cluster: &mut Cluster, node: NodeId, spec: PodSpec) {
    cluster.add_with(node, spec, |pod| pod.mobility = Mobility::Fixed(Refusal::NotOptedIn));
}

#[test]
fn a_higher_priority_moves_only_if_the_lower_ones_will_not_do() {
    let moved = |low, high| {
        let mut cluster = Cluster::new(3, None);
        cluster.add_foreign(0, 3200 - low - high);
        cluster.add(&[0, 1], PodSpec { priority: 100, ..spec("checkout", high) });
        cluster.add(&[0, 1], spec("thumbs", low));
        cluster.moves().into_iter().map(|(app, ..)| app).collect::<Vec<_>>()
    };
    assert_eq!([moved(900, 500), moved(500, 900), moved(100, 900)], [["thumbs"], ["thumbs"], ["checkout"]]);
}

#[test]
fn a_pod_stays_where_another_needs_it() {
    let (selector, namespaces) = (Selector::equal([("app", "web")]), vec!["default".into()]);
    let term = PodAffinity {
        strength: Strength::Required,
        topology_key: HOSTNAME.into(),
        selector,
        namespaces,
        namespace_selector: None,
    };
    let with_client_on = |node| {
        let mut cluster = hot_with(spec("web", 600));
        add_fixed(&mut cluster, node, PodSpec { affinity: vec![term.clone()], ..spec("client", 0) });
        cluster
    };
    assert_eq!((with_client_on(0).moves(), with_client_on(0).refusals()), (vec![], vec![Refusal::Needed]));
    assert_eq!(with_client_on(1).moves().len(), 1);
    let mut served_twice = with_client_on(0);
    add_fixed(&mut served_twice, 0, PodSpec { replica_of: None, ..spec("web", 0) });
    assert_eq!(served_twice.moves().len(), 1);
}

#[test]
fn a_move_widens_no_spread_beyond_its_limit() {
    let moves = |crowd| {
        let (topology_key, selector) = (HOSTNAME.into(), Selector::equal([("app", "web")]));
        let spread = Spread {
            required: true,
            topology_key,
            selector,
            max_skew: 2,
            min_domains: 1,
            honour_affinity: true,
            honour_taints: false,
        };
        let mut cluster = hot_with(PodSpec { spread: vec![spread], ..spec("web", 600) });
        (0..crowd).for_each(|_| add_fixed(&mut cluster, 2, PodSpec { replica_of: None, ..spec("web", 0) }));
        cluster.moves().len()
    };
    assert_eq!([moves(2), moves(3)], [1, 0]);
}

#[test]
fn no_pod_is_moved_to_an_avoided_node_or_past_a_rule_that_is_not_modelled() {
    let mut tolerant = spec("web", 600);
    tolerant.nodes.tolerations.push(Toleration { expires: true, ..Toleration::default() });
    let mut cluster = hot_with(tolerant);
    assert_eq!(cluster.moves().len(), 1);
    cluster.node(1).avoided_until = Some(2000.0);
    cluster.node(2).taints.push(Taint { key: "spot".into(), value: "".into(), effect: TaintEffect::NoExecute });
    assert_eq!(cluster.refusals(), [Refusal::NoDestination]);

    assert_eq!(hot_with(PodSpec { unmodelled: true, ..spec("web", 600) }).refusals(), [Refusal::Unmodelled]);
    let mut over_quota = hot_with(spec("web", 600));
    over_quota.snapshot.quotas =
        [Quota { namespace: "default".into(), left: vec![("cpu".into(), -1)], ..Quota::default() }].into();
    assert_eq!(over_quota.refusals(), [Refusal::OverQuota]);
}
