//! What the charts share: their frame, and time along the bottom.

use maud::{Markup, html};
use wattplan_model::{DAY, Seconds, Time};
use wattplan_sim::Span;

use crate::cli::output::span;

/// The plot's size across, in the picture's units. Its top left corner is at 0, 0.
pub const WIDTH: f64 = 840.0;
/// Time is averaged over this many equal slices.
pub const SLICES: usize = 168;
const LEFT: f64 = 130.0;
const MARGIN: f64 = 36.0;

pub fn frame(description: &str, height: f64, horizon: Time, plot: Markup) -> Markup {
    let step = time_step(horizon);
    let ticks = (0..).map(|tick| f64::from(tick) * step).take_while(|time| *time <= horizon);
    let view = format!("{} -10 {} {}", -LEFT, LEFT + WIDTH + MARGIN, 10.0 + height + MARGIN);
    html! {
        div.wide { svg viewBox=(view) role="img" aria-label=(description) {
            (plot)
            @for (at, time) in ticks.enumerate() {
                @let x = (WIDTH * time / horizon).round();
                line.tick x1=(x) x2=(x) y1=(height) y2=(height + 5.0) {}
                text.below.minor[at % 2 == 1] x=(x) y=(height + 18.0) { @if step >= DAY { "day " (time / DAY) } @else { (span(time)) } }
            }
        } }
    }
}

/// A round step that gives at most ten ticks.
fn time_step(horizon: Time) -> Seconds {
    let steps = [1.0, 5.0, 15.0, 60.0, 300.0, 900.0, 3600.0, 10_800.0, 21_600.0, DAY];
    steps.into_iter().find(|step| horizon / step <= 10.0).unwrap_or_else(|| round_step(horizon / DAY / 10.0) * DAY)
}

/// The first of ..., 1, 2, 5, 10, 20, ... that is at least `least`.
pub fn round_step(least: f64) -> f64 {
    let power = 10f64.powf(least.log10().floor());
    [1.0, 2.0, 5.0].into_iter().map(|step| step * power).find(|step| *step >= least).unwrap_or(10.0 * power)
}

/// For each slice of the time until `horizon`, the mean of `value`, summed over the nodes.
pub fn sliced<'a>(
    nodes: impl IntoIterator<Item = &'a Vec<Span>>,
    horizon: Time,
    value: impl Fn(&Span) -> f64,
) -> [f64; SLICES] {
    let mut means = [0.0; SLICES];
    for span in nodes.into_iter().flatten() {
        let [from, until] = [span.from, span.until].map(|time| time / horizon * SLICES as f64);
        for (slice, mean) in means.iter_mut().enumerate().take(until.ceil() as usize).skip(from as usize) {
            *mean += value(span) * (until.min(slice as f64 + 1.0) - from.max(slice as f64));
        }
    }
    means
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn slices_keep_the_energy_of_spans_that_cross_them() {
        let span = |from, until, watts| Span { from, until, watts, load: None };
        let nodes = [vec![span(0.0, 15.0, 100.0), span(15.0, 1680.0, 200.0)], vec![span(0.0, 1680.0, 1.0)]];
        let watts = sliced(&nodes, 1680.0, |span| span.watts).map(f64::round);
        assert_eq!((&watts[..3], watts[SLICES - 1]), (&[101.0, 151.0, 201.0][..], 201.0));
    }
}
