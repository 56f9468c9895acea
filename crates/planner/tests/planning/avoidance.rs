//! Nodes that kube-scheduler allows, and that work should still keep away from.

use wattplan_model::*;

use crate::build::*;

#[test]
fn an_avoided_node_is_used_only_by_work_that_no_other_could_take() {
    let case = |until, cpu, tasks| {
        let bad = Node { avoided_until: Some(until), ..node("cheap", 8, 2.0) };
        Case::on([bad, node("dear", 4, 9.0)]).workload(workload("sum", tasks, cpu, None, None))
    };
    assert_eq!(
        [case(60.0, 1000, 6).counts(), case(0.0, 1000, 6).counts(), case(60.0, 6000, 1).counts()],
        [[0, 4], [6, 0], [1, 0]]
    );
    assert_eq!(case(60.0, 1000, 6).obstacles(), [(Obstacle::Insufficient("cpu".into()), 1), (Obstacle::Avoided, 1)]);
}

#[test]
fn a_toleration_that_runs_out_keeps_a_pod_off_its_taint() {
    let counts = |expires: &[bool]| {
        let taints = vec![Taint { key: "spot".into(), value: "".into(), effect: TaintEffect::NoExecute }];
        let mut web = spec("web", 1000);
        web.nodes.tolerations =
            expires.iter().map(|&expires| Toleration { expires, ..Toleration::default() }).collect();
        Case::on([Node { taints, ..node("cheap", 8, 2.0) }, node("dear", 8, 9.0)]).pods(1, web).counts()
    };
    assert_eq!([counts(&[true]), counts(&[false]), counts(&[true, false])], [[0, 1], [1, 0], [0, 1]]);
}

#[test]
fn a_retry_prefers_the_nodes_on_which_it_has_failed_least() {
    let counts = |failed_on: &[&str]| {
        let mut sum = workload("sum", 2, 1000, None, None);
        sum.pod_sets[0].waiting[0].failed_on = Some(failed_on.iter().map(|&node| node.into()).collect());
        Case::on(three()).workload(sum).counts()
    };
    assert_eq!(
        [counts(&["a"]), counts(&["a", "b", "c"]), counts(&["a", "b", "c", "a", "b"])],
        [[1, 1, 0], [2, 0, 0], [1, 0, 1]]
    );
}
