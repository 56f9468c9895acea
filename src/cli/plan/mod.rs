//! `wattplan plan`: one cycle, beside kube-scheduler's default rule.

mod report;
mod text;

use report::Report;
use wattplan_planner::{Policy, cycle};

use super::input::{Input, usual_stop};
use super::output::{Format, progress, tell};
use super::planning::Planning;

#[derive(Debug, clap::Args)]
pub struct Args {
    #[command(flatten)]
    input: Input,
    /// How to print the plan
    #[arg(short, long, value_name = "FORMAT", value_enum, default_value_t)]
    output: Format,
    /// Hold nothing, and place the map and reduce tasks of each job together
    #[arg(long)]
    all_at_once: bool,
    #[command(flatten)]
    planning: Planning,
}

pub fn run(Args { input, output, all_at_once, planning }: Args) -> anyhow::Result<()> {
    let bar = progress("planning", 1);
    let state = input.open()?.everything()?;
    let snapshot = state.snapshot()?;
    state.objects.unmatched_profiles(&snapshot).for_each(|doubt| tell("warning", doubt));
    let policy = Policy { all_at_once, ..planning.policy() };
    let plan = cycle(&snapshot, &policy, planning.seed, planning.stop(usual_stop()));
    if let Some(violation) = &plan.violation {
        tell("warning", format_args!("part of the plan is dropped, through a fault in wattplan: {violation}"));
    }
    let report = Report::new(&snapshot, &plan, all_at_once, &state.objects.node_profiles());
    bar.finish_and_clear();
    output.print(&report, || text::render(&report, &snapshot, &plan, output == Format::Wide))
}
