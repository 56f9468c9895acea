//! `make bench-energy`: replays generated clusters, and rewrites the headline tables. docs/benchmarks.md has the method.

mod cases;
mod generate;

use std::{env, fs};

use anyhow::Context;
use rayon::prelude::*;
use wattplan_model::{HOUR, Signal};
use wattplan_sim::Summary;
use wattplan_sim::swf::Trace;

use crate::cases::{CASES, Inputs, Outcome, Work, amount};

const FIRST_SEED: u64 = 1001;
const SEEDS: u64 = 5;
/// A table stands between two of these.
const MARK: &str = "<!-- make bench-energy -->\n";

fn main() -> anyhow::Result<()> {
    let seed = env::var("SEED").map_or(Ok(FIRST_SEED), |seed| seed.parse()).context("SEED must be a whole number")?;
    let inputs = Inputs { trace: read("TRACE", |text| Ok(Trace::parse(text)?))?, carbon: read("CARBON", hourly)? };
    let mut short =
        "| cluster | saving against kube-scheduler's default | mean turnaround of a job |\n|---|--:|--:|\n".to_owned();
    let mut long =
        "| cluster | saving against default (range) | against the best rule | missed deadlines: ours / default's \
        | replica-seconds without a node: ours / the best rule's | evictions: the same |\n|---|--:|--:|--:|--:|--:|\n"
            .to_owned();
    for case in CASES {
        eprintln!("replaying {}", case.name);
        let runs: Vec<Outcome> =
            (seed..seed + SEEDS).into_par_iter().map(|seed| case.run(seed, &inputs)).collect::<Result<_, _>>()?;
        let sum = |of: &dyn Fn(&Outcome) -> f64| runs.iter().map(of).sum::<f64>();
        let saving = |run: &Outcome, other: &Summary| 100.0 * (1.0 - amount(&run.ours) / amount(other));
        let savings = || runs.iter().map(|run| saving(run, &run.default));
        let (mean, least, most) = (
            savings().sum::<f64>() / SEEDS as f64,
            savings().fold(f64::MAX, f64::min),
            savings().fold(f64::MIN, f64::max),
        );
        let minutes = |of: fn(&Outcome) -> &Summary| sum(&|run| of(run).mean_turnaround_seconds) / 60.0 / SEEDS as f64;
        let beside = |other: fn(&Outcome) -> &Summary, of: fn(&Summary) -> f64| {
            format!("{:.0} / {:.0}", sum(&|run| of(&run.ours)), sum(&|run| of(other(run))))
        };
        let (turnaround, cells) = match case.work {
            Work::Services => (
                String::new(),
                format!(
                    "| {} | {}",
                    beside(|run| &run.best, |it| it.short_replica_seconds),
                    beside(|run| &run.best, |it| it.evictions as f64)
                ),
            ),
            _ => (
                format!("{:.0} min, up from {:.0}", minutes(|run| &run.ours), minutes(|run| &run.default)),
                format!("{} | |", beside(|run| &run.default, |it| it.missed as f64)),
            ),
        };
        let against_best = sum(&|run| saving(run, &run.best)) / SEEDS as f64;
        short += &format!("| {} | {mean:.0}% | {turnaround} |\n", case.name);
        long += &format!("| {} | {mean:.1}% ({least:.1} to {most:.1}) | {against_best:.1}% | {cells} |\n", case.name);
    }
    println!("{short}\n{long}");
    if seed == FIRST_SEED && inputs.trace.is_none() && inputs.carbon.is_none() {
        rewrite("README.md", &short)?;
        rewrite("docs/benchmarks.md", &format!("{short}\n{long}"))?;
    }
    Ok(())
}

/// The file that a variable names, if it names one.
fn read<T>(variable: &str, parse: fn(&str) -> anyhow::Result<T>) -> anyhow::Result<Option<T>> {
    let read = |path: String| fs::read_to_string(&path).map_err(Into::into).and_then(|text| parse(&text)).context(path);
    env::var(variable).ok().map(read).transpose()
}

/// A value for each hour, from midnight.
fn hourly(text: &str) -> anyhow::Result<Signal> {
    let point = |(hour, word): (u32, &str)| {
        Ok((f64::from(hour) * HOUR, word.parse().with_context(|| format!("{word:?} is no number"))?))
    };
    Signal::new((0..).zip(text.split_whitespace()).map(point).collect::<anyhow::Result<_>>()?)
        .context("it has no value")
}

fn rewrite(page: &str, table: &str) -> anyhow::Result<()> {
    let path = format!("{}/../../{page}", env!("CARGO_MANIFEST_DIR"));
    let text = fs::read_to_string(&path).with_context(|| format!("cannot read {page}"))?;
    let [before, _, after] = Vec::from_iter(text.split(MARK))[..] else {
        anyhow::bail!("{page} must have {MARK:?} twice")
    };
    fs::write(&path, format!("{before}{MARK}{table}\n{MARK}{after}")).with_context(|| format!("cannot write {page}"))
}
