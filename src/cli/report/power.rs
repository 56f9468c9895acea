//! The whole cluster's power through time, a line for each scheduler, and the signals under it.

use std::sync::Arc;

use maud::{Markup, html};
use wattplan_model::{Node, Signal, SignalKind, Time};
use wattplan_sim::Span;

use super::axes::{SLICES, WIDTH, frame, round_step, sliced};

const HEIGHT: f64 = 300.0;
const SIGNAL_HEIGHT: f64 = 130.0;

pub struct Line<'a> {
    pub name: &'static str,
    pub nodes: &'a [Vec<Span>],
}

type Series<'a> = (&'a str, [f64; SLICES]);

/// The first line lies on top.
pub fn chart(lines: &[Line], horizon: Time) -> Markup {
    let series = Vec::from_iter(lines.iter().map(|line| (line.name, sliced(line.nodes, horizon, |span| span.watts))));
    let label =
        |watts: f64, step: f64| if step < 1000.0 { format!("{watts} W") } else { format!("{} kW", watts / 1000.0) };
    html! {
        ul.key { @for line in lines { li class=(line.name) { (line.name) } } }
        (frame("The cluster's power over time, under each scheduler", HEIGHT, horizon, plot(&series, HEIGHT, label)))
    }
}

/// A chart for each kind of signal that changes with time.
pub fn signals(nodes: &[Arc<Node>], horizon: Time) -> Markup {
    let slice = horizon / SLICES as f64;
    let series =
        |signal: &Signal| ("signal", std::array::from_fn(|at| signal.mean(at as f64 * slice, (at + 1) as f64 * slice)));
    let of_kind = |kind| {
        let mut all = Vec::<&Arc<Signal>>::new();
        for signal in nodes.iter().filter_map(|node| node.signals.get(kind)).filter(|signal| signal.points().len() > 1)
        {
            all.extend((!all.contains(&signal)).then_some(signal));
        }
        let title = format!("{} a kWh", all.first()?.currency.as_deref().unwrap_or("Grams of CO2"));
        let lines = plot(&Vec::from_iter(all.into_iter().map(|signal| series(signal))), SIGNAL_HEIGHT, |value, _| {
            value.to_string()
        });
        Some(html! { h3 { (title) } (frame(&title, SIGNAL_HEIGHT, horizon, lines)) })
    };
    html! { @for chart in [SignalKind::Carbon, SignalKind::Price].into_iter().filter_map(of_kind) { (chart) } }
}

fn plot(series: &[Series], height: f64, label: impl Fn(f64, f64) -> String) -> Markup {
    let values = || series.iter().flat_map(|(_, values)| *values);
    let (least, most) = (values().fold(0.0, f64::min), values().fold(1e-3, f64::max));
    let step = round_step((most - least) * 50.0 / height);
    let (low, high) = ((least / step).floor(), (most / step).ceil());
    let y = |value: f64| height * (high - value / step) / (high - low);
    html! {
        @for value in (low as i32..=high as i32).map(|line| (f64::from(line) * step * 1e6).round() / 1e6) {
            line.grid x1="0" x2=(WIDTH) y1=(y(value).round()) y2=(y(value).round()) {}
            text.beside x="-8" y=(y(value).round()) { (label(value, step)) }
        }
        @for (name, values) in series.iter().rev() {
            @let point = |(at, value): (usize, &f64)| format!("{:.1},{:.1} ", (at as f64 + 0.5) * WIDTH / SLICES as f64, y(*value));
            polyline class=(name) points=(values.iter().enumerate().map(point).collect::<String>()) { title { (name) } }
        }
    }
}
