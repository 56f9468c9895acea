//! The subcommands, and all wiring.

mod assess;
mod explain;
mod input;
mod live;
pub mod output;
mod past;
mod plan;
mod planning;
mod power;
mod profiles;
mod rates;
mod release;
mod report;
mod run;
mod simulate;
mod words;

use std::process::ExitCode;

use clap::{CommandFactory, Parser};
use clap_complete::Shell;
use wattplan_api as api;

#[derive(Debug, Parser)]
#[command(name = "wattplan", version, about)]
enum Command {
    /// Say what wattplan would save on a cluster, and what stands in the way. Changes nothing
    Assess(Box<assess::Args>),
    /// Print a NodeProfile for each kind of node, from the catalogue or fitted to past power readings
    Profiles(Box<profiles::Args>),
    /// Run the operator and the scheduler extender
    Run(Box<run::Args>),
    /// Show what the next cycle would start, where, and what would wait. Changes nothing
    Plan(plan::Args),
    /// Replay jobs through time, beside the rules that other schedulers follow
    Simulate(simulate::Args),
    /// Say why work waits or runs where it does, or what a node costs
    Explain(explain::Args),
    /// List the nodes that wattplan switches off and on, or start them
    Power(power::Args),
    /// Start all held work, and take wattplan's finalizer off every pod. It needs no operator
    Release(release::Args),
    /// Start all held work and wake all nodes, whenever the operator has been down for a time
    Watchdog(release::WatchdogArgs),
    /// Print the CustomResourceDefinitions
    Crds,
    /// Print a script that completes commands and flags
    Completions {
        /// The shell to complete for
        shell: Shell,
    },
}

/// Every command and flag, from which completions and the reference are made.
pub fn command() -> clap::Command {
    Command::command()
}

pub fn main() -> ExitCode {
    let outcome = match Command::parse() {
        Command::Assess(args) => assess::run(*args),
        Command::Profiles(args) => profiles::run(*args),
        Command::Run(args) => run::run(*args),
        Command::Plan(args) => plan::run(args),
        Command::Simulate(args) => simulate::run(args),
        Command::Explain(args) => explain::run(args),
        Command::Power(args) => power::run(args),
        Command::Release(args) => release::run(args),
        Command::Watchdog(args) => release::watch(args),
        Command::Crds => output::print(&api::crds().iter().map(api::crd_yaml).collect::<String>()),
        Command::Completions { shell } => completions(shell),
    };
    match outcome {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            output::tell("error", causes(&error));
            ExitCode::FAILURE
        }
    }
}

fn completions(shell: Shell) -> anyhow::Result<()> {
    let mut script = Vec::new();
    clap_complete::generate(shell, &mut command(), "wattplan", &mut script);
    output::print(&String::from_utf8(script)?)
}

/// An error and its causes, each once: kube's errors repeat their sources in their own text.
fn causes(error: &anyhow::Error) -> String {
    let told = |text: String, cause: String| if text.contains(&cause) { text } else { format!("{text}: {cause}") };
    error.chain().map(ToString::to_string).reduce(told).unwrap_or_default()
}
