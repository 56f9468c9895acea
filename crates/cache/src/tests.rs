use k8s_openapi::api::core::v1::{Node, PersistentVolume, PersistentVolumeClaim, Pod};
use k8s_openapi::api::storage::v1::CSINode;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};
use wattplan_model::Time;

use crate::*;

fn key(name: &str) -> Key {
    Key { namespace: "default".into(), name: name.into() }
}

fn store<K: Store + DeserializeOwned>(cache: &mut Cache, name: &str, mut object: Value) {
    (object["metadata"]["name"], object["metadata"]["uid"]) = (json!(name), json!(name));
    K::store(cache, &key(name), Some(&serde_json::from_value(object).unwrap()), 0.0).unwrap();
}

fn with_nodes(names: &[&str]) -> Cache {
    let mut cache = Cache::default();
    names
        .iter()
        .for_each(|name| store::<Node>(&mut cache, name, json!({"status": {"allocatable": {"cpu": 8, "pods": 9}}})));
    cache
}

fn pod(status: Value) -> Value {
    json!({"spec": {"schedulerName": "wattplan", "containers": []}, "status": status})
}

/// Whether a pod whose binding began at time 0 still holds its room at each of these times.
fn holds_room(volume: Value, turned_away: bool, times: [Time; 3]) -> [bool; 3] {
    let refusal = json!({"type": "PodScheduled", "status": "False", "reason": "Unschedulable"});
    let (mut cache, mut web) = (Cache::default(), pod(json!({"conditions": turned_away.then_some([refusal])})));
    web["spec"]["volumes"] = json!([volume]);
    store::<Pod>(&mut cache, "web", web);
    cache.apply(Answer::Binding { pod: key("web"), uid: "web".into(), node: "node".into() }, 0.0);
    times.map(|now| {
        cache.expire_reservations(now);
        cache.reservation(&key("web")).is_some()
    })
}

#[test]
fn a_pod_that_was_turned_away_keeps_its_room_longer_if_a_volume_may_be_on_its_way() {
    let (claim, scratch) = (json!({"persistentVolumeClaim": {"claimName": "data"}}), json!({"emptyDir": {}}));
    let times = [19.0, 599.0, 601.0];
    assert_eq!(holds_room(scratch.clone(), true, times), [true, false, false]);
    assert_eq!(holds_room(claim, true, times), [true, true, false]);
    assert_eq!(holds_room(scratch, false, times), [true; 3]);
}

#[test]
fn a_reservation_outlasts_a_nomination_for_its_own_node_only() {
    for (nominated, is_kept) in [("a", true), ("b", false)] {
        let mut cache = with_nodes(&["a", "b"]);
        store::<Pod>(&mut cache, "web", pod(json!({})));
        cache.reserve_for_unplaced(&key("web"), &cache.nodes.all()[0].clone(), "cheap".into(), 0.0).unwrap();
        store::<Pod>(&mut cache, "web", pod(json!({"nominatedNodeName": nominated})));
        assert_eq!(cache.reservation(&key("web")).is_some(), is_kept);
        assert_eq!(cache.nodes.get(nominated).unwrap().residents.iter().len(), 1);
    }
}

#[test]
fn a_nominated_pod_keeps_its_room_from_its_own_priority_and_lower() {
    let is_kept_from = |priority| {
        let mut cache = with_nodes(&["a"]);
        let (mut nominated, mut waiting) = (pod(json!({"nominatedNodeName": "a"})), pod(json!({})));
        (nominated["spec"]["priority"], waiting["spec"]["priority"]) = (json!(5), json!(priority));
        store::<Pod>(&mut cache, "nominated", nominated);
        store::<Pod>(&mut cache, "waiting", waiting);
        !cache.snapshot(0.0, Vec::new()).nodes[0].is_empty()
    };
    assert_eq!([4, 5, 6].map(is_kept_from), [true, true, false]);
}

#[test]
fn a_pod_moves_only_to_a_node_that_can_attach_its_volume_and_has_its_nodes_features() {
    let mut cache = with_nodes(&["roomy", "full", "driverless", "older"]);
    for name in ["home", "roomy", "full", "driverless"] {
        store::<Node>(
            &mut cache,
            name,
            json!({"status": {"allocatable": {"cpu": 8, "pods": 9}, "declaredFeatures": ["New"]}}),
        );
    }
    for (name, driver, count) in [("roomy", "disk", 1), ("full", "disk", 0), ("driverless", "other", 9)] {
        store::<CSINode>(
            &mut cache,
            name,
            json!({"spec": {"drivers": [{"name": driver, "allocatable": {"count": count}}]}}),
        );
    }
    store::<PersistentVolume>(&mut cache, "data", json!({"spec": {"csi": {"driver": "disk"}}}));
    store::<PersistentVolumeClaim>(&mut cache, "data", json!({"spec": {"volumeName": "data"}}));
    let mut db = pod(json!({}));
    db["metadata"] = json!({"ownerReferences": [{"kind": "StatefulSet", "name": "db", "controller": true}]});
    (db["spec"]["nodeName"], db["spec"]["volumes"]) =
        (json!("home"), json!([{"persistentVolumeClaim": {"claimName": "data"}}]));
    store::<Pod>(&mut cache, "db-0", db);
    let mut snapshot = cache.snapshot_of_nodes(0.0);
    cache.prepare_for_moves(&mut snapshot, |_| true);
    let spec = &snapshot.nodes[4].residents.iter().next().unwrap().spec;
    let open = snapshot.nodes.iter().filter(|node| node.could_hold(spec)).map(|node| &*node.name);
    assert_eq!(Vec::from_iter(open), ["roomy", "home"]);
}
