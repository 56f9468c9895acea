//! The whole cluster's power through time, a line for each scheduler.

use maud::{Markup, html};
use wattplan_model::Time;
use wattplan_sim::Span;

use super::axes::{SLICES, WIDTH, frame, round_step, sliced};
use crate::cli::simulate::comparison::Outcome;

const HEIGHT: f64 = 300.0;

pub fn chart<'a>(outcomes: impl Iterator<Item = (&'a Outcome, &'a [Vec<Span>])>, horizon: Time) -> Markup {
    let watts = |outcome: &Outcome, nodes| sliced(nodes, outcome.summary.horizon_seconds, |span| span.watts);
    let lines: Vec<_> = outcomes.map(|(outcome, nodes)| (outcome, watts(outcome, nodes))).collect();
    let peak = lines.iter().flat_map(|(_, watts)| *watts).fold(5.0, f64::max);
    let step = round_step(peak / 6.0);
    let steps = (peak / step).ceil();
    let y = |watts: f64| HEIGHT * (1.0 - watts / (steps * step));
    let label = |watts: f64| if step < 1000.0 { format!("{watts} W") } else { format!("{} kW", watts / 1000.0) };

    let plot = html! {
        @for watts in (0..=steps as u32).map(|line| f64::from(line) * step) {
            line.grid x1="0" x2=(WIDTH) y1=(y(watts).round()) y2=(y(watts).round()) {}
            text.beside x="-8" y=(y(watts).round()) { (label(watts)) }
        }
        // wattplan's line comes last, to lie on top.
        @for (outcome, watts) in lines.iter().rev() {
            @let slice = WIDTH * outcome.summary.horizon_seconds / horizon / SLICES as f64;
            @let point = |(at, watts): (usize, &f64)| format!("{:.1},{:.1} ", (at as f64 + 0.5) * slice, y(*watts));
            polyline class=(outcome.scheduler) points=(watts.iter().enumerate().map(point).collect::<String>()) {
                title { (outcome.scheduler) }
            }
        }
    };
    html! {
        ul.key { @for (outcome, _) in &lines { li class=(outcome.scheduler) { (outcome.scheduler) } } }
        (frame("The cluster's power over time, under each scheduler", HEIGHT, horizon, plot))
    }
}
