//! `wattplan assess`: what a cluster would save. It only reads.

mod answer;
mod page;
mod past;
mod present;
mod text;

use std::fs;
use std::path::PathBuf;
use std::sync::Arc;

use anyhow::Context;
use wattplan_model::{DAY, Signal};
use wattplan_sim::assess::assess;

use self::answer::Answer;
use self::present::Present;
use super::output::{Format, progress};
use super::past::Past;
use super::rates::Rates;

/// About what European business users pay, and what the world's grids emit.
const USUAL_PRICE: f64 = 0.15;
const USUAL_CARBON: f64 = 400.0;
const STEPS: f64 = 1e6;

#[derive(Debug, clap::Args)]
pub struct Args {
    /// Write a self-contained HTML page here, to hand to others
    #[arg(long, value_name = "FILE")]
    report: Option<PathBuf>,
    /// How to print the assessment
    #[arg(short, long, value_name = "FORMAT", default_value = "table")]
    output: Format,
    #[command(flatten)]
    past: Past,
    #[command(flatten)]
    rates: Rates,
}

pub fn run(Args { report, output, past, rates }: Args) -> anyhow::Result<()> {
    let (prometheus, runtime) =
        (past.prometheus.client()?, tokio::runtime::Builder::new_current_thread().enable_all().build()?);
    let bar = progress("reading", STEPS as u64);
    let (state, history) = past.open(prometheus.as_ref(), &runtime)?;
    let present = Present::of(state)?;
    let (has_history, mut notes) = (history.is_some(), present.notes.clone());
    let (mut observation, origin) = match history {
        Some(history) => runtime.block_on(past::observe(present, history, &mut notes))?,
        None => present.observe(&mut notes)?,
    };
    let rates =
        Rates { price: rates.price.or(Some(USUAL_PRICE)), carbon: rates.carbon.or(Some(USUAL_CARBON)), ..rates };
    let usual = rates.signals();
    for node in observation.cluster.nodes.iter_mut().map(Arc::make_mut) {
        // A signal that is not of the assessed time still says what is usual there.
        let usual_of = |signal: &Signal| {
            Signal::flat(signal.mean(signal.points()[0].0, signal.until().min(signal.points()[0].0 + 7.0 * DAY)))
        };
        let own = node.signals.map(|signal| {
            let mut assessed = signal.at(origin).and_then(|_| signal.since(origin)).unwrap_or_else(|| usual_of(signal));
            assessed.currency = signal.currency.clone();
            Some(Arc::new(assessed))
        });
        node.signals = own.current_or(&usual, 0.0);
    }
    bar.set_prefix("replaying");
    let assessment = assess(observation, &|share| bar.inc((share * STEPS).round() as u64));
    bar.finish_and_clear();

    let answer = Answer::new(&assessment, has_history, &rates, notes);
    let reported = report.map_or(Ok(()), |path| {
        fs::write(&path, page::render(&answer, &assessment).into_string())
            .with_context(|| format!("cannot write {}", path.display()))
    });
    reported.and(output.print(&answer, || text::render(&answer, output == Format::Wide)))
}
