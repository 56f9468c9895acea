//! Plans and replays under an EnergySignal.

use serde_json::{Value, json};

use crate::objects::{FLEET, job, list};
use crate::wattplan;

const NOW: &str = "2026-03-02T00:00:00Z";

/// Each point is an hour of that day, and a value.
fn signal(kind: &str, points: &[(u32, f64)]) -> Value {
    let point = |&(hour, value): &(u32, f64)| json!({"time": format!("2026-03-02T{hour:02}:00:00Z"), "value": value});
    let spec = json!({"type": kind, "currency": (kind == "Price").then_some("EUR"), "points": Vec::from_iter(points.iter().map(point))});
    json!({"apiVersion": "wattplan.dev/v1alpha1", "kind": "EnergySignal", "metadata": {"name": "grid"}, "spec": spec})
}

fn clean_morning() -> Value {
    signal("Carbon", &[(0, 600.0), (6, 100.0), (12, 600.0), (23, 600.0)])
}

/// The node and the start in hours of each of two tasks, and wattplan's figures.
#[track_caller]
fn replay(args: &[&str], deadline: &str, signals: &[Value]) -> (Vec<(String, f64)>, Value) {
    let (folder, mut job) = (tempfile::tempdir().unwrap(), job("sum", 2));
    (job["spec"]["deadline"], job["metadata"]["creationTimestamp"]) = (json!(deadline), json!(NOW));
    let path = folder.path().join("schedule.csv");
    let command = ["simulate", "-f", FLEET, "-f-", "-ojson", "--against=none", "--schedule", path.to_str().unwrap()];
    let printed = wattplan(&[&command, args].concat(), list([&[job], signals].concat())).unwrap();
    let start = |row: &str| {
        let cells = Vec::from_iter(row.split(','));
        (cells[1].into(), cells[2].parse::<f64>().unwrap() / 3600.0)
    };
    let starts = std::fs::read_to_string(path).unwrap().lines().skip(1).map(start).collect();
    (starts, serde_json::from_str::<Value>(&printed).unwrap()["results"][0].take())
}

#[test]
fn work_waits_for_the_clean_hours_and_no_longer() {
    let (starts, _) = replay(&[], "20h", &[clean_morning()]);
    assert!(starts.iter().all(|(node, start)| node == "frugal" && (5.7..6.3).contains(start)), "{starts:?}");
}

#[test]
fn work_waits_for_no_signal_that_is_flat_stale_or_not_the_objective() {
    let mut stale = clean_morning();
    stale["spec"]["points"]
        .as_array_mut()
        .unwrap()
        .iter_mut()
        .for_each(|it| it["time"] = json!(it["time"].as_str().unwrap().replace("2026", "2025")));
    for (args, signal) in
        [(&[][..], signal("Carbon", &[(0, 300.0)])), (&[], stale), (&["--objective=energy"], clean_morning())]
    {
        assert_eq!(replay(args, "20h", &[signal]).0, vec![("frugal".to_owned(), 0.0); 2], "{args:?}");
    }
}

#[test]
fn a_signal_costs_no_deadline() {
    assert_eq!(replay(&[], "3h", &[clean_morning()]).1["missed"], 0);
}

#[test]
fn a_negative_price_does_not_make_waste_pay() {
    let (starts, _) = replay(&[], "20h", &[signal("Price", &[(0, 0.3), (6, -0.2), (12, 0.3), (23, 0.3)])]);
    assert!(starts.iter().all(|(node, start)| node == "frugal" && (5.7..12.0).contains(start)), "{starts:?}");
}

#[test]
fn work_moves_to_a_site_whose_grid_makes_up_for_its_servers() {
    let site = |model: &str, grams| {
        let mut site = signal("Carbon", &[(0, grams)]);
        (site["metadata"]["name"], site["spec"]["nodeSelector"]) =
            (json!(model), json!({"matchLabels": {"model": model}}));
        site
    };
    // A core takes four times the energy on `hungry`.
    for (grams, expected) in [(200.0, "frugal"), (100.0, "hungry")] {
        let (starts, _) = replay(&[], "20h", &[site("frugal", 600.0), site("hungry", grams)]);
        assert!(starts.iter().all(|(node, _)| node == expected), "{grams}: {starts:?}");
    }
}

#[test]
fn explain_says_when_a_held_job_is_expected_to_start() {
    let mut job = job("sum", 2);
    job["spec"]["deadline"] = json!("20h");
    let printed =
        wattplan(&["explain", "ejob/sum", "-f", FLEET, "-f-", "--now", NOW], list([job, clean_morning()])).unwrap();
    assert!(printed.contains("less carbon") && printed.contains("likely 6h"), "{printed}");
}
