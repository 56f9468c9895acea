use wattplan_cache::Samples;
use wattplan_forecast::Sample;

use super::*;
use crate::sources::UsageSource;

fn replica(node: Option<&str>) -> Value {
    let owner = json!({"apiVersion": "apps/v1", "kind": "ReplicaSet", "name": "web", "uid": "web", "controller": true});
    let spec = json!({"schedulerName": "wattplan", "nodeName": node, "containers": stage(1)["template"]["spec"]["containers"]});
    json!({"metadata": {"ownerReferences": [owner]}, "spec": spec, "status": {"phase": if node.is_some() { "Running" } else { "Pending" }}})
}

fn with_replicas() -> Rig {
    let mut rig = Rig::new();
    ["cheap", "dear"].into_iter().for_each(|node| rig.put_pod(&format!("on-{node}"), replica(Some(node))));
    rig.pass(60);
    rig
}

/// Has `cheap` stay half a core over its threshold.
fn overload(rig: &mut Rig) {
    for _ in 0..3 {
        let nodes = [("cheap", 8500), ("dear", 1000)]
            .map(|(node, cpu)| (node.into(), Sample { at: rig.now, window: 1.0, cpu }));
        let pods = [(key("on-cheap"), 1000)].into_iter().collect();
        let usage =
            Ok((UsageSource::MetricsApi, Samples { nodes: nodes.into_iter().collect(), pods, ..Samples::default() }));
        rig.handle(Input::Measured(Round {
            usage,
            meter: None,
            watts: Ok(Default::default()),
            stale_watts: Default::default(),
        }));
        rig.pass(2);
    }
}

fn replace(rig: &mut Rig) {
    Pod::store(rig.controllers.cache(), &key("on-cheap"), None, rig.now).unwrap();
    rig.put_pod("new", replica(None));
    rig.pass(1);
    rig.run("new");
    rig.pass(1);
    assert_eq!(
        (&rig.pods["new"]["spec"]["nodeName"], rig.logged("cheap", "Moved: "), &rig.moves),
        (&json!("dear"), 1, &vec![])
    );
}

#[test]
fn a_replacement_is_given_the_room_that_its_move_reserved() {
    let mut rig = with_replicas();
    overload(&mut rig);
    assert_eq!((rig.logged("on-cheap", "Evict"), rig.moves.len()), (1, 1));
    replace(&mut rig);
}

#[test]
fn the_next_operator_follows_a_move_to_its_end() {
    let (mut first, mut second) = (with_replicas(), with_replicas());
    overload(&mut first);
    second.now = first.now;
    second.handle(Input::Loaded(first.controllers.history().clone(), first.moves, Vec::new()));
    replace(&mut second);
}

#[test]
fn a_stopping_operator_evicts_nothing() {
    let mut rig = with_replicas();
    rig.controllers.stop();
    overload(&mut rig);
    assert_eq!(rig.logged("on-cheap", "Evict"), 0);
}
