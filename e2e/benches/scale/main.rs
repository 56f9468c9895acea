//! `make bench`: wattplan's speed and size on large clusters. docs/performance.md has the method and the results.

mod cost;
mod full;
mod growth;
mod held;
mod objects;
mod planner;
mod race;
mod rig;
mod server;
mod switched;

use std::env;
use std::process::ExitCode;

const BENCHMARKS: [(&str, fn()); 10] = [
    ("tasks", race::tasks),
    ("pods", race::pods),
    ("lone", race::lone),
    ("planner", planner::cpu),
    ("files", growth::files),
    ("shapes", growth::shapes),
    ("tenants", growth::tenants),
    ("held", held::jobs),
    ("switched", switched::cluster),
    ("full", full::cluster),
];

fn main() -> ExitCode {
    // cargo adds `--bench`.
    let wanted: Vec<_> = env::args().skip(1).filter(|arg| !arg.starts_with('-')).collect();
    let names = BENCHMARKS.map(|(name, _)| name);
    if let Some(unknown) = wanted.iter().find(|name| !names.contains(&name.as_str())) {
        eprintln!("no benchmark is called {unknown}; choose from {}", names.join(", "));
        return ExitCode::FAILURE;
    }
    for (name, run) in BENCHMARKS {
        if wanted.is_empty() || wanted.iter().any(|wanted| wanted == name) {
            println!("\n## {name}\n");
            run();
        }
    }
    ExitCode::SUCCESS
}

/// The value that this share of the values do not exceed.
fn quantile(values: impl IntoIterator<Item = f64>, share: f64) -> f64 {
    let mut values = Vec::from_iter(values);
    values.sort_by(f64::total_cmp);
    values[((values.len() as f64 * share).ceil() as usize).saturating_sub(1)]
}
