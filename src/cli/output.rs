//! What the commands print.

use std::fmt::Display;
use std::io;
use std::io::{IsTerminal, Write};

use comfy_table::{CellAlignment, Table, presets};
use indicatif::{HumanCount, ProgressBar, ProgressFinish, ProgressStyle};
use jiff::SignedDuration;
use serde::Serialize;
use tracing_subscriber::EnvFilter;
use wattplan_model::Seconds;

#[derive(Clone, Copy, Debug, Default, PartialEq, clap::ValueEnum)]
pub enum Format {
    #[default]
    Table,
    /// The table, with every detail
    Wide,
    Json,
    Yaml,
}

impl Format {
    /// Prints `data`, or the text that `table` makes for people.
    pub fn print(self, data: &impl Serialize, table: impl FnOnce() -> String) -> anyhow::Result<()> {
        print(&match self {
            Self::Table | Self::Wide => table(),
            Self::Json => serde_json::to_string_pretty(data)?,
            Self::Yaml => serde_saphyr::to_string(data)?,
        })
    }
}

/// Prints whole lines. A reader that has seen enough, such as `head`, is no error.
pub fn print(text: &str) -> anyhow::Result<()> {
    match writeln!(io::stdout().lock(), "{}", text.trim_end_matches('\n')) {
        Err(error) if error.kind() != io::ErrorKind::BrokenPipe => Err(error.into()),
        _ => Ok(()),
    }
}

/// Tells the user something on standard error, as a `warning` or an `error`.
pub fn tell(level: &str, message: impl Display) {
    // If standard error is closed, there is nobody to tell.
    let _ = writeln!(io::stderr(), "{level}: {}", plain(&message.to_string()));
}

/// One line that a terminal shows and does not obey, whatever a name or a message holds.
pub fn plain(text: &str) -> String {
    let reorders = |c| matches!(c, '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}');
    let mut line = String::with_capacity(text.len());
    for c in text.chars() {
        if c.is_control() || reorders(c) { line.extend(c.escape_default()) } else { line.push(c) }
    }
    line
}

/// Columns in kubectl's style. Those numbered in `numeric` are aligned to the right.
pub fn table<const N: usize>(
    header: [&str; N],
    numeric: impl IntoIterator<Item = usize>,
    rows: impl IntoIterator<Item = [String; N]>,
) -> String {
    let mut table = Table::new();
    table.load_style(presets::NOTHING).set_header(header);
    table.add_rows(rows.into_iter().map(|row| row.map(|cell| plain(&cell))));
    let numeric: Vec<_> = numeric.into_iter().collect();
    for (at, column) in table.column_iter_mut().enumerate() {
        column.set_padding((0, 3));
        if numeric.contains(&at) {
            column.set_cell_alignment(CellAlignment::Right);
        }
    }
    table.trim_fmt()
}

/// `1 task`, `2 tasks`.
pub fn count(number: usize, noun: &str) -> String {
    format!("{number} {noun}{}", if number == 1 { "" } else { "s" })
}

/// To the second: `1h 40m 5s`.
pub fn span(seconds: Seconds) -> String {
    format!("{:#}", SignedDuration::from_secs(seconds.max(0.0).round() as i64))
}

/// For the commands that run until they are stopped.
pub fn start_log() {
    let filter = EnvFilter::builder().with_default_directive(tracing::Level::INFO.into()).from_env_lossy();
    let log = tracing_subscriber::fmt().with_env_filter(filter).with_writer(io::stderr);
    log.with_ansi(io::stderr().is_terminal()).init();
}

pub fn percent(share: f64) -> String {
    // Adding zero turns -0 into 0.
    format!("{:.1}%", (share * 1000.0).round() / 10.0 + 0.0)
}

/// The first rows of a table, and how many more there are.
pub fn first_rows<const N: usize>(
    header: [&str; N],
    numeric: impl IntoIterator<Item = usize>,
    mut rows: impl Iterator<Item = [String; N]>,
    most: usize,
) -> String {
    let shown = table(header, numeric, rows.by_ref().take(most));
    match rows.count() {
        0 => shown,
        more => format!("{shown}\nand {more} more, which -o wide lists"),
    }
}

/// To three significant digits, which is all that a model earns: `12,300` and `0.0456`.
pub fn figure(number: f64) -> String {
    let decimals = if number == 0.0 { 0 } else { (2 - number.abs().log10().floor() as i32).min(4) };
    let rounded = (number * 10f64.powi(decimals)).round() / 10f64.powi(decimals) + 0.0;
    match decimals {
        1.. => format!("{rounded:.*}", decimals as usize),
        _ => format!("{}{}", if rounded < 0.0 { "-" } else { "" }, HumanCount(rounded.abs().round() as u64)),
    }
}

/// A bar on standard error, if that is a terminal. It moves by itself, so that a long wait shows as one.
pub fn progress(doing: &'static str, steps: u64) -> ProgressBar {
    let style = ProgressStyle::with_template("{spinner} {prefix:10} {wide_bar} {elapsed}").expect("valid");
    let bar = ProgressBar::new(steps).with_style(style).with_prefix(doing).with_finish(ProgressFinish::AndClear);
    bar.enable_steady_tick(std::time::Duration::from_millis(200));
    bar
}
