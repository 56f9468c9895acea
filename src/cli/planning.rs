//! The flags that `run`, `plan` and `simulate` share.

use std::str::FromStr;
use std::time::Duration;

use clap::builder::{PossibleValuesParser, TypedValueParser};
use wattplan_api as api;
use wattplan_planner::{MoveLimits, Objective, Policy, Queue, Rebalance, Solver, Stop, UnknownChoice};

#[derive(Clone, Debug, clap::Args)]
#[command(next_help_heading = "Planning")]
pub struct Planning {
    /// The order in which waiting work is served
    #[arg(long, default_value_t, value_parser = one_of::<Queue>(Queue::NAMES))]
    queue: Queue,
    /// The search that decides where work runs
    #[arg(long, default_value_t, value_parser = one_of::<Solver>(Solver::NAMES))]
    solver: Solver,
    /// What the search minimises
    #[arg(long, default_value_t, value_parser = one_of::<Objective>(Objective::NAMES))]
    objective: Objective,
    /// What running pods may be moved for
    #[arg(long, default_value_t, value_parser = one_of::<Rebalance>(Rebalance::NAMES))]
    rebalance: Rebalance,
    /// How many moves may be under way in the cluster
    #[arg(long, value_name = "COUNT", default_value_t = MoveLimits::default().in_cluster)]
    max_moves: usize,
    /// How many moves may be under way from or to one node
    #[arg(long, value_name = "COUNT", default_value_t = MoveLimits::default().per_node)]
    max_moves_per_node: usize,
    /// How often one task may be moved
    #[arg(long, value_name = "COUNT", default_value_t = MoveLimits::default().per_task)]
    max_moves_per_task: u32,
    /// How long a workload rests after a move
    #[arg(long, value_name = "DURATION", default_value_t = api::Duration::from_secs(MoveLimits::default().cooldown as u32))]
    move_cooldown: api::Duration,
    /// Start all work as soon as it fits, even if its deadline would let it wait for cheaper room
    #[arg(long)]
    no_hold: bool,
    /// Let each search take this long, such as 500ms or 10s [default: an effort that grows with the batch]
    #[arg(long, value_name = "DURATION", value_parser = duration)]
    time_limit: Option<Duration>,
    /// Let each search price this many changes; with a seed, that fixes the result
    #[arg(long, value_name = "COUNT")]
    evaluations: Option<u64>,
    /// Seeds the searches
    #[arg(long, default_value_t = 0)]
    pub seed: u64,
}

impl Planning {
    pub fn policy(&self) -> Policy {
        let Self { queue, solver, objective, rebalance, .. } = *self;
        let moves = MoveLimits {
            in_cluster: self.max_moves,
            per_node: self.max_moves_per_node,
            per_task: self.max_moves_per_task,
            cooldown: self.move_cooldown.seconds(),
        };
        Policy { queue, solver, objective, rebalance, moves, hold: !self.no_hold, all_at_once: false }
    }

    /// The limits of a search that starts now: the user's, or else the command's `usual` ones.
    pub fn stop(&self, usual: Stop) -> Stop {
        let counted = Stop { deadline: None, evaluations: self.evaluations, evaluations_per_task: None };
        match (self.time_limit, self.evaluations) {
            (Some(limit), _) => counted.within(limit),
            (None, Some(_)) => counted,
            (None, None) => usual,
        }
    }
}

fn one_of<T>(names: &'static [&'static str]) -> impl TypedValueParser<Value = T>
where
    T: FromStr<Err = UnknownChoice> + Clone + Send + Sync + 'static,
{
    PossibleValuesParser::new(names).try_map(|name| name.parse::<T>())
}

pub fn duration(text: &str) -> anyhow::Result<Duration> {
    Ok(text.parse::<jiff::SignedDuration>()?.try_into()?)
}
