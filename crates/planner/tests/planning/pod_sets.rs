//! Sets that wait for other sets, and pods that must start together.

use wattplan_planner::{Fault, Wait, check};

use crate::build::{Case, node, set, spec, three, workload};

#[test]
fn a_set_waits_only_for_those_that_it_names() {
    let mut diamond = workload("first", 0, 1000, None, None);
    let named = |name: &str| set(name, spec(name, 1000), 1, None);
    diamond.pod_sets.extend([named("left").after(0), named("right").after(0), named("last").after(1).after(2)]);
    assert_eq!(diamond.followers(0), [1, 2, 3]);
    let case = Case::on(three()).workload(diamond);
    assert_eq!(case.placed(), ["left on a", "right on a"]);
    assert_eq!(case.waits(), [(Wait::EarlierSet("left".into()), 1)]);
}

#[test]
fn pods_that_must_start_together_leave_their_room_to_others_until_they_can() {
    let case = |min_count| {
        let mut gang = workload("gang", 3, 3000, Some(60.0), Some(100.0));
        gang.pod_sets[0].min_count = min_count;
        Case::on([node("only", 8, 2.0)]).workload(gang).workload(workload("lone", 1, 4000, None, None))
    };
    assert_eq!(case(2).placed(), ["gang on only"; 2]);
    assert_eq!((case(3).placed(), case(3).waits()), (vec!["lone on only".into()], vec![(Wait::TooFewFit, 3)]));
    let violation = check(&case(3).snapshot, &case(3).policy, &case(2).plan()).unwrap_err();
    assert_eq!(violation.fault, Fault::MustWait(Wait::TooFewFit));
}
