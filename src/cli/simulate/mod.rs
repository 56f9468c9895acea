//! `wattplan simulate`: replays jobs under the planner and under baseline rules, and compares the results.

mod comparison;
mod input;
mod page;
mod schedule;
mod signals;
mod workloads;

use std::path::PathBuf;
use std::{fs, panic, thread};

use anyhow::Context;
use clap::builder::PossibleValuesParser;
use indicatif::{MultiProgress, ProgressBar, ProgressFinish, ProgressStyle};
use wattplan_planner::Stop;
use wattplan_sim::{Autoscaler, Rule, Scenario, Scheduler, Stuck, Summary, replay};

use self::comparison::{Comparison, Outcome};
use self::input::Input;
use super::output;
use super::output::Format;
use super::planning::Planning;

#[derive(Debug, clap::Args)]
pub struct Args {
    #[command(flatten)]
    input: Input,
    /// The baseline rules to replay too, with commas between them
    #[arg(long, value_name = "RULES", value_delimiter = ',', default_value = "all", value_parser = rule_names())]
    against: Vec<String>,
    /// Write wattplan's schedule here, as CSV: task,node,start,end
    #[arg(long, value_name = "FILE")]
    schedule: Option<PathBuf>,
    /// Write here when wattplan had each node off, as CSV: node,off,on
    #[arg(long, value_name = "FILE")]
    power_log: Option<PathBuf>,
    /// Write a self-contained HTML page here, with the comparison, power over time and load by node
    #[arg(long, value_name = "FILE")]
    report: Option<PathBuf>,
    /// How to print the comparison
    #[arg(short, long, value_name = "FORMAT", default_value = "table")]
    output: Format,
    #[command(flatten)]
    planning: Planning,
}

fn rule_names() -> PossibleValuesParser {
    PossibleValuesParser::new(
        ["all", "none"].into_iter().chain(Rule::ALL.map(Rule::name)).chain(Autoscaler::ALL.map(Autoscaler::name)),
    )
}

pub fn run(args: Args) -> anyhow::Result<()> {
    let scenario = args.input.scenario()?;
    let (policy, stop) = (args.planning.policy(), || args.planning.stop(Stop::QUICK));
    let mut schedulers = vec![Scheduler::Planner { policy: &policy, seed: args.planning.seed, stop: &stop }];
    let is_chosen = |it: &Scheduler| args.against.iter().any(|name| name == "all" || name == it.name());
    let autoscalers = Autoscaler::ALL.into_iter().filter(|_| scenario.has_control()).map(Scheduler::Autoscaler);
    schedulers.extend(Rule::ALL.into_iter().map(Scheduler::Rule).chain(autoscalers).filter(is_chosen));
    let comparison = Comparison::new(&scenario, replay_all(&scenario, &schedulers)?);

    // Each is tried before any fault is reported, so that a bad path loses no other result.
    let cannot_write = |path: &PathBuf| format!("cannot write {}", path.display());
    let scheduled = args.schedule.as_ref().map_or(Ok(()), |path| {
        schedule::write(path, &scenario, &comparison.ours().schedule).with_context(|| cannot_write(path))
    });
    let logged = args.power_log.as_ref().map_or(Ok(()), |path| {
        schedule::write_power_log(path, &scenario, &comparison.ours().schedule).with_context(|| cannot_write(path))
    });
    let reported = args.report.as_ref().map_or(Ok(()), |path| {
        fs::write(path, page::render(&scenario, &comparison).into_string()).with_context(|| cannot_write(path))
    });
    scheduled.and(logged).and(reported).and(args.output.print(&comparison, || table(&scenario, &comparison)))
}

/// Each on a thread of its own, which leaves rayon's pool to the planner's searches.
fn replay_all(scenario: &Scenario, schedulers: &[Scheduler]) -> Result<Vec<Outcome>, Stuck> {
    let bars = MultiProgress::new();
    let style = ProgressStyle::with_template("{prefix:15} {wide_bar} {human_pos}/{human_len} tasks").expect("valid");
    let schedules: Result<Vec<_>, _> = thread::scope(|scope| {
        let threads = schedulers.iter().map(|&scheduler| {
            let bar = ProgressBar::new(scenario.tasks() as u64).with_style(style.clone()).with_prefix(scheduler.name());
            let bar = bars.add(bar.with_finish(ProgressFinish::AndClear));
            scope.spawn(move || replay(scenario, scheduler, |ended| bar.inc(ended as u64)))
        });
        let threads: Vec<_> = threads.collect();
        threads.into_iter().map(|thread| thread.join().unwrap_or_else(|cause| panic::resume_unwind(cause))).collect()
    });
    let schedules = schedules?;
    let results = Summary::of_all(scenario, &schedules).into_iter().zip(schedules).zip(schedulers);
    Ok(results.map(|((summary, schedule), it)| Outcome { scheduler: it.name(), summary, schedule }).collect())
}

fn table(scenario: &Scenario, comparison: &Comparison) -> String {
    let rows = comparison.results.iter().map(|outcome| comparison.cells(outcome));
    let table = output::table(Comparison::HEADINGS, 1..Comparison::HEADINGS.len(), rows);
    let rows = comparison.results.iter().map(Comparison::service_cells);
    let services =
        comparison.has_services().then(|| format!("\n\n{}", output::table(Comparison::SERVICE_HEADINGS, 1..4, rows)));
    let rows = comparison.results.iter().map(|outcome| comparison.signal_cells(outcome));
    let signals =
        comparison.has_signals().then(|| format!("\n\n{}", output::table(Comparison::SIGNAL_HEADINGS, 1..5, rows)));
    let table = table + &services.unwrap_or_default() + &signals.unwrap_or_default();
    let notes = [comparison.verdicts(), comparison.caveats(scenario)].concat();
    format!("{}\n{}\n\n{table}\n\n{}", output::plain(&comparison.headline()), comparison.subject(), notes.join("\n"))
}
