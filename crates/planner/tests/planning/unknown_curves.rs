//! A curve that nobody has stated or measured earns nothing.

use wattplan_model::*;

use crate::build::*;

fn unknown(name: &str, cores: i64) -> Node {
    Node { profile: Profile::generic(cores * 1000, None).into(), ..node(name, cores, 0.0) }
}

#[test]
fn work_is_spread_by_size_and_not_held() {
    let nodes = || ["a", "b", "c", "d"].map(|name| unknown(name, 32));
    assert_eq!(Case::on(nodes()).workload(workload("convert", 28, 2000, None, None)).counts(), [7; 4]);
    assert_eq!(
        Case::on(nodes()).workload(workload("patient", 28, 2000, Some(60.0), Some(9.0 * HOUR))).counts(),
        [7; 4]
    );
    assert_eq!(Case::on([unknown("small", 16), unknown("large", 48)]).pods(16, spec("web", 2000)).counts(), [4, 12]);
}

#[test]
fn an_unknown_node_attracts_no_work_from_a_known_one_however_dear() {
    let case = |tasks| {
        Case::on([unknown("unknown", 8), node("hungry", 8, 60.0)]).workload(workload("sum", tasks, 1000, None, None))
    };
    assert_eq!([case(6).counts(), case(10).counts()], [[0, 6], [2, 8]]);
}

#[test]
fn work_is_held_only_against_a_known_node() {
    let full = hosting(node("good", 8, 2.0), spec("old", 8000), Role::Task { expected_end: 600.0 });
    let patient = || workload("patient", 2, 1000, Some(600.0), Some(9.0 * HOUR));
    assert_eq!(Case::on([full.clone(), unknown("unknown", 8)]).workload(patient()).counts(), [0, 2]);
    assert_eq!(Case::on([full, unknown("unknown", 8), node("bad", 8, 9.0)]).workload(patient()).counts(), [0, 0, 0]);
}

#[test]
fn nodes_that_switch_off_are_packed() {
    let off = PowerOff { after_idle: 600.0, boot_time: 0.0, watts: 0.0 };
    let node = |name| Node { profile: Profile::generic(8000, Some(off)).into(), ..node(name, 8, 0.0) };
    assert!(Case::on(["a", "b"].map(node)).pods(4, spec("web", 1000)).counts().contains(&0));
}
