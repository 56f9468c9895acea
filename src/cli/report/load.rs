//! Each node's load through time, as a heat map.

use std::sync::Arc;

use maud::{Markup, html};
use wattplan_model::{Node, Time};
use wattplan_sim::Span;

use super::axes::{SLICES, WIDTH, frame, sliced};

/// A larger fleet shows the mean of several nodes in each row.
const MOST_ROWS: usize = 100;
const LABEL_HEIGHT: f64 = 14.0;
const LABEL_CHARS: usize = 18;
/// From idle to full, in fifths.
const SHADES: [(&str, &str); 6] = [
    ("idle", "#eef2f4"),
    ("to 20%", "#c6e5d5"),
    ("to 40%", "#86ccb4"),
    ("to 60%", "#3fa69c"),
    ("to 80%", "#1d7584"),
    ("to 100%", "#15405f"),
];
const OFF: (&str, &str) = ("off", "#ffffff");

pub fn key(switches_off: bool) -> Markup {
    html! {
        ul.key {
            @for (label, colour) in switches_off.then_some(OFF).into_iter().chain(SHADES) {
                li style={ "--colour: " (colour) } { (label) }
            }
        }
    }
}

pub fn chart(nodes: &[Arc<Node>], metered: &[Vec<Span>], horizon: Time) -> Markup {
    let mut nodes: Vec<_> = nodes.iter().zip(metered).collect();
    nodes.sort_by(|(a, _), (b, _)| work_per_joule(b).total_cmp(&work_per_joule(a)));
    let rows: Vec<_> = nodes.chunks(nodes.len().div_ceil(MOST_ROWS)).collect();
    let row_height = (300.0 / rows.len() as f64).clamp(3.0, 24.0).floor();
    let rows_per_label = (LABEL_HEIGHT / row_height).ceil() as usize;

    let plot = html! {
        @for (at, row) in rows.iter().enumerate() {
            @let (name, top) = (&row[0].0.name, at as f64 * row_height);
            @if at % rows_per_label == 0 {
                text.beside.minor x="-8" y=(top + row_height / 2.0) { (shortened(name)) }
            }
            g {
                title { (name) @if row.len() > 1 { " and " (row.len() - 1) " more" } }
                (strip(&colours(row.iter().map(|(_, spans)| *spans), horizon), top, row_height))
            }
        }
    };
    frame("Each node's CPU load over time", rows.len() as f64 * row_height, horizon, plot)
}

/// At the node's most efficient load.
fn work_per_joule(node: &Node) -> f64 {
    let curve = node.profile.curve();
    let load = curve.most_efficient_load();
    load * node.allocatable.cpu as f64 * node.profile.speed / curve.watts(load)
}

/// Names in one fleet tend to differ at their ends.
fn shortened(name: &str) -> String {
    match name.chars().count() {
        ..=LABEL_CHARS => name.to_owned(),
        chars => std::iter::once('…').chain(name.chars().skip(chars + 1 - LABEL_CHARS)).collect(),
    }
}

fn colours<'a>(nodes: impl Iterator<Item = &'a Vec<Span>> + Clone, horizon: Time) -> [&'static str; SLICES] {
    let count = nodes.clone().count() as f64;
    let loads = sliced(nodes.clone(), horizon, |span| span.load.unwrap_or(0.0) / count);
    let on = sliced(nodes, horizon, |span| f64::from(span.load.is_some()));
    std::array::from_fn(|slice| {
        // Rounding must not lift a load of exactly 40% into the next shade.
        let fifths = (loads[slice] * 5.0 - 1e-6).ceil() as usize;
        if on[slice] > 0.0 { SHADES[fifths.min(5)].1 } else { OFF.1 }
    })
}

/// One rectangle for each stretch of one colour.
fn strip(colours: &[&str], top: f64, height: f64) -> Markup {
    let stretches = colours.chunk_by(|a, b| a == b).scan(0.0, |right, stretch| {
        let width = stretch.len() as f64 * WIDTH / SLICES as f64;
        *right += width;
        Some((*right - width, width, stretch[0]))
    });
    html! { @for (x, width, colour) in stretches { rect x=(x) y=(top) width=(width) height=(height) fill=(colour) {} } }
}
