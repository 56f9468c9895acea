//! Measures what wattplan learns against public data, and prints Markdown tables. The docs give each method.

mod catalogue;
mod curves;
mod durations;
mod thresholds;

use anyhow::{Context, Result, bail};

const USAGE: &str =
    "usage: catalogue FOLDER | curves SPECPOWER.csv | durations TRACE.swf | thresholds UTILISATION.csv COLUMN";

fn main() -> Result<()> {
    let args: Vec<String> = std::env::args().skip(1).collect();
    match args.iter().map(String::as_str).collect::<Vec<_>>()[..] {
        ["catalogue", folder] => catalogue::run(folder),
        ["curves", path] => curves::run(&read(path)?),
        ["durations", path] => durations::run(&read(path)?),
        ["thresholds", path, name] => thresholds::run(&column(&read(path)?, name)?),
        _ => bail!(USAGE),
    }
}

fn read(path: &str) -> Result<String> {
    std::fs::read_to_string(path).with_context(|| format!("cannot read {path}"))
}

/// One column of a CSV file that has a header.
fn column(text: &str, name: &str) -> Result<Vec<f64>> {
    let mut reader = csv::ReaderBuilder::new().trim(csv::Trim::All).from_reader(text.as_bytes());
    let at = reader.headers()?.iter().position(|title| title == name).with_context(|| format!("no column {name}"))?;
    let values = (2..).zip(reader.records()).map(|(row, record)| {
        let value = record?[at].parse().ok().filter(|value: &f64| value.is_finite() && *value >= 0.0);
        value.with_context(|| format!("row {row}: {name} is not a number of zero or more"))
    });
    let values = values.collect::<Result<Vec<_>>>()?;
    anyhow::ensure!(!values.is_empty(), "the file has no rows");
    Ok(values)
}

/// The value that this share of the values lie below.
fn quantile(values: &mut [f64], share: f64) -> f64 {
    let rank = ((values.len() - 1) as f64 * share).round() as usize;
    *values.select_nth_unstable_by(rank, f64::total_cmp).1
}
