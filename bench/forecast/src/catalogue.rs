//! Derives the catalogue's tables from public data, and measures their error with each server left out in turn.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt::Write;

use anyhow::{Context, Result};
use wattplan_forecast::catalogue::{INSTANCE_LOADS, SERVER_LOADS};
use wattplan_model::PowerCurve;

use crate::{column, quantile, read};

const TABLES: &str = "crates/forecast/src/catalogue";
/// A row is the median of at least this many servers, so that it is no one vendor's result.
const LEAST_SERVERS: usize = 3;
/// Servers of this year and later are the ones that clusters have.
const RECENT: f64 = 2017.0;
/// Their makers' rated watts, the least first.
const RATED: [(&str, f64); 22] = [
    ("T4", 70.0),
    ("L4", 72.0),
    ("P4", 75.0),
    ("A10", 150.0),
    ("A10G", 150.0),
    ("A30", 165.0),
    ("P40", 250.0),
    ("P100 PCIE", 250.0),
    ("V100 PCIE", 250.0),
    ("A100 PCIE", 250.0),
    ("K80", 150.0),
    ("M60", 150.0),
    ("P100", 300.0),
    ("V100", 300.0),
    ("A40", 300.0),
    ("L40", 300.0),
    ("L40S", 350.0),
    ("H100 PCIE", 350.0),
    ("A100", 400.0),
    ("H100", 700.0),
    ("H200", 700.0),
    ("B200", 1000.0),
];

struct Server {
    architecture: String,
    cores: f64,
    year: f64,
    /// At each tenth of full load.
    watts: Vec<f64>,
}

pub fn run(folder: &str) -> Result<()> {
    let servers = servers(&read(&format!("{folder}/specpower.csv"))?)?;
    write(
        "servers",
        "architecture, cores, and watts a core at 0, 20, 50, 70 and 100% load",
        SERVER_CREDIT,
        server_rows(&servers),
    )?;
    let instances = instance_rows(&read(&format!("{folder}/aws-teads.csv"))?)?;
    write(
        "instances",
        "EC2 family, and watts a vCPU at 0, 10, 50 and 100% load, without GPUs",
        INSTANCE_CREDIT,
        instances,
    )?;
    write(
        "gpus",
        "words of a card's name, and its idle and busy watts",
        GPU_CREDIT,
        gpu_rows(&read(&format!("{folder}/gpu.csv"))?)?,
    )?;
    report_error(&servers)
}

const SERVER_CREDIT: &str = "Medians of SPECpower_ssj2008 results, as gathered in Green Coding Solutions' cloud-energy. \
    They are estimates, and no SPEC results. SPECpower is SPEC's trademark";
const INSTANCE_CREDIT: &str =
    "Medians of the estimates of Teads (Benjamin Davy), as gathered by Cloud Carbon Footprint";
const GPU_CREDIT: &str = "Rated power, with the share of it that Cloud Carbon Footprint's methodology takes for idle";

fn write(name: &str, columns: &str, credit: &str, rows: Vec<(String, Vec<f64>)>) -> Result<()> {
    let mut text = format!("# Made by `make catalogue`: {columns}.\n# {credit}.\n");
    for (name, figures) in rows {
        let figures = Vec::from_iter(figures.iter().map(|figure| ((figure * 1000.0).round() / 1000.0).to_string()));
        writeln!(text, "{name},{}", figures.join(","))?;
    }
    let path = format!("{TABLES}/{name}.csv");
    std::fs::write(&path, text).with_context(|| format!("cannot write {path}"))
}

fn words(table: &str, name: &str) -> Result<Vec<String>> {
    let mut reader = csv::ReaderBuilder::new().trim(csv::Trim::All).from_reader(table.as_bytes());
    let at = reader.headers()?.iter().position(|title| title == name).with_context(|| format!("no column {name}"))?;
    reader.records().map(|record| Ok(record?[at].to_owned())).collect()
}

fn median(values: impl Iterator<Item = f64>) -> f64 {
    quantile(&mut Vec::from_iter(values), 0.5)
}

fn servers(table: &str) -> Result<Vec<Server>> {
    let watts = (0..=10).map(|step| column(table, &format!("w{}", step * 10))).collect::<Result<Vec<_>>>()?;
    let (cores, years) = (column(table, "cores")?, column(table, "year")?);
    let server = |(row, architecture): (usize, &String)| {
        // A node's labels cannot tell these apart.
        let architecture = match &**architecture {
            "" => return None,
            "cascadelake" | "cooperlake" => "skylake",
            "kabylabe" => "coffeelake",
            "epyc" => "epyc-gen3",
            other => other,
        };
        let watts = watts.iter().map(|column| column[row]).collect();
        Some(Server { architecture: architecture.into(), cores: cores[row], year: years[row], watts })
    };
    Ok(words(table, "architecture")?.iter().enumerate().filter_map(server).collect())
}

/// Watts a core, from the servers of an architecture that are nearest in size.
fn typical<'a>(servers: impl Iterator<Item = &'a Server>, architecture: &str, cores: f64) -> [f64; 5] {
    let gap = |server: &Server| (server.cores / cores).ln().abs();
    let mut alike = Vec::from_iter(servers.filter(|server| server.architecture == architecture));
    alike.sort_by(|a, b| gap(a).total_cmp(&gap(b)));
    let widest = gap(alike[LEAST_SERVERS.min(alike.len()) - 1]);
    alike.retain(|server| gap(server) <= widest);
    SERVER_LOADS
        .map(|load| median(alike.iter().map(|server| server.watts[(load * 10.0).round() as usize] / server.cores)))
}

fn server_rows(servers: &[Server]) -> Vec<(String, Vec<f64>)> {
    let kinds = BTreeSet::from_iter(servers.iter().map(|server| (&server.architecture, server.cores as u32)));
    let row = |(architecture, cores): (&String, u32)| {
        (architecture.clone(), [&[f64::from(cores)][..], &typical(servers.iter(), architecture, cores.into())].concat())
    };
    kinds.into_iter().map(row).collect()
}

fn instance_rows(table: &str) -> Result<Vec<(String, Vec<f64>)>> {
    let (vcpus, mut families) = (column(table, "vcpus")?, BTreeMap::<String, Vec<usize>>::new());
    for (row, name) in words(table, "instance_type")?.iter().enumerate() {
        families.entry(name.split('.').next().unwrap_or(name).into()).or_default().push(row);
    }
    let both = |load: &f64| {
        Ok([column(table, &format!("w{}", load * 100.0))?, column(table, &format!("gpu_w{}", load * 100.0))?])
    };
    let watts = INSTANCE_LOADS.iter().map(both).collect::<Result<Vec<_>>>()?;
    let curve = |rows: &[usize]| {
        watts.iter().map(|[all, gpus]| median(rows.iter().map(|&row| (all[row] - gpus[row]) / vcpus[row]))).collect()
    };
    Ok(families.into_iter().map(|(family, rows)| (family, curve(&rows))).collect())
}

fn gpu_rows(table: &str) -> Result<Vec<(String, Vec<f64>)>> {
    let idle_share =
        median(column(table, "idle_watts")?.iter().zip(column(table, "max_watts")?).map(|(idle, busy)| idle / busy));
    Ok(RATED.iter().map(|&(name, rated)| (name.into(), vec![(rated * idle_share).round(), rated])).collect())
}

fn report_error(servers: &[Server]) -> Result<()> {
    println!(
        "| servers | count | all loads: median | 90th percentile | idle: median | 90th percentile |\n|---|--:|--:|--:|--:|--:|"
    );
    for (name, since) in [("all", 0.0), ("since 2017", RECENT)] {
        let (mut overall, mut idle) = (Vec::new(), Vec::new());
        for server in servers.iter().filter(|server| server.year >= since) {
            let others = servers.iter().filter(|other| !std::ptr::eq(*other, server));
            let per_core = typical(others, &server.architecture, server.cores);
            let curve = PowerCurve::new(SERVER_LOADS.into_iter().zip(per_core).collect())?;
            let error = |step: usize| (curve.watts(step as f64 / 10.0) * server.cores / server.watts[step] - 1.0).abs();
            overall.push((0..=10).map(error).sum::<f64>() / 11.0);
            idle.push(error(0));
        }
        let count = idle.len();
        let [overall, idle] = [overall, idle].map(|mut errors| {
            [0.5, 0.9].map(|share| format!("{:.0}%", 100.0 * quantile(&mut errors, share))).join(" | ")
        });
        println!("| {name} | {count} | {overall} | {idle} |");
    }
    Ok(())
}
