//! `make fuzz`. No text may cause a panic, and whatever is accepted must make sense.

#![no_main]

use std::sync::LazyLock;

use wattplan::files::Objects;
use wattplan_api::{Deadline, Duration, IndexSet};
use wattplan_cache::convert::quantity::Amount;
use wattplan_planner::{Policy, Stop, cycle};
use wattplan_sim::swf::Trace;

/// Planning more would only slow the fuzzer down.
const MOST_TASKS: usize = 2000;

static TARGET: LazyLock<fn(&str)> = LazyLock::new(|| match std::env::var("TARGET").as_deref() {
    Ok("values") => values,
    Ok("trace") => trace,
    Ok("objects") => objects,
    other => panic!("TARGET must be values, trace or objects, not {other:?}"),
});

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    if let Ok(text) = str::from_utf8(bytes) {
        TARGET(text);
    }
});

fn values(text: &str) {
    if let Ok(Deadline::After(length)) = text.parse() {
        assert!(length.seconds() > 0.0 && text.parse::<Duration>() == Ok(length), "{length:?}");
    }
    if let Ok(indexes) = text.parse::<IndexSet>() {
        assert!(indexes.iter().take(100).all(|index| indexes.contains(index)));
        assert_eq!(indexes.to_string().parse().ok(), Some(indexes));
    }
    if let Ok(amount) = text.parse::<Amount>() {
        assert!((0..=amount.millis()).contains(&amount.units()), "{amount:?}");
    }
}

fn trace(text: &str) {
    let Ok(trace) = Trace::parse(text) else { return };
    for submission in trace.submissions(Some(60.0)) {
        let job = submission.workload;
        assert!(job.deadline.is_some_and(|due| due.is_finite() && due >= job.created), "{job:?}");
        assert!(submission.duration_factor.is_finite() && submission.duration_factor > 0.0);
    }
}

/// From a file's text all the way to a checked plan.
fn objects(text: &str) {
    let mut objects = Objects::default();
    let Ok(snapshot) = objects.add("file", text).and_then(|()| objects.snapshot(objects.moment())) else { return };
    objects.doubts().for_each(drop);
    if snapshot.workloads.iter().flat_map(|job| &job.pod_sets).map(|stage| stage.waiting.len()).sum::<usize>()
        <= MOST_TASKS
    {
        let plan = cycle(&snapshot, &Policy::default(), 0, Stop::evaluations(200));
        assert_eq!(plan.violation, None);
        assert!(plan.outcomes(&snapshot).iter().all(|node| node.watts.is_finite()));
    }
}
