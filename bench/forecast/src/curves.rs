//! How near a curve fitted to noisy samples comes to a SPECpower server's own.

use anyhow::{Context, Result};
use rand::{RngExt, SeedableRng};
use rand_xoshiro::Xoshiro256PlusPlus;
use wattplan_forecast::PowerSamples;
use wattplan_model::PowerCurve;

use crate::{column, quantile};

/// The standard deviation of a meter, as a share of its reading.
const METER_NOISE: f64 = 0.05;
/// That of a sample of load, which is not taken at quite the same moment.
const LOAD_NOISE: f64 = 0.01;
const GOAL: f64 = 0.03;

pub fn run(table: &str) -> Result<()> {
    let columns = (0..=10).map(|step| column(table, &format!("w{}", step * 10))).collect::<Result<Vec<_>>>()?;
    let curve = |row: usize| PowerCurve::new((0..=10).map(|step| (step as f64 / 10.0, columns[step][row])).collect());
    let servers = (0..columns[0].len()).map(curve).collect::<Result<Vec<_>, _>>()?;
    let mut rng = Xoshiro256PlusPlus::seed_from_u64(1);

    println!("| loads | samples | median gap | worst gap | servers within 3% |\n|---|--:|--:|--:|--:|");
    for (low, high) in [(0.0, 1.0), (0.15, 0.65)] {
        for count in [300, 3000, 30_000] {
            let gap = |server: &PowerCurve| {
                let mut samples = PowerSamples::default();
                for _ in 0..count {
                    let load = rng.random_range(low..high);
                    let watts = server.watts(load) * (1.0 + METER_NOISE * normal(&mut rng));
                    samples.add(load + LOAD_NOISE * normal(&mut rng), watts);
                }
                Ok(samples.fit().context("no curve was fitted")?.drift(server).abs())
            };
            let mut gaps = servers.iter().map(gap).collect::<Result<Vec<_>>>()?;
            let within = gaps.iter().filter(|&&gap| gap <= GOAL).count();
            let [low, high, median, worst] =
                [low, high, quantile(&mut gaps, 0.5), quantile(&mut gaps, 1.0)].map(|share| share * 100.0);
            println!("| {low:.0}–{high:.0}% | {count} | {median:.1}% | {worst:.1}% | {within} of {} |", gaps.len());
        }
    }
    Ok(())
}

/// By the Box-Muller transform.
fn normal(rng: &mut Xoshiro256PlusPlus) -> f64 {
    let (radius, angle) = (1.0 - rng.random::<f64>(), rng.random::<f64>());
    (-2.0 * radius.ln()).sqrt() * (std::f64::consts::TAU * angle).cos()
}
