//! The flags that turn kWh into money and CO2.

use std::sync::Arc;

use anyhow::ensure;
use wattplan_model::{Signal, Signals};

#[derive(Clone, Copy, Debug, clap::Args)]
#[command(next_help_heading = "Money and carbon")]
pub struct Rates {
    /// What a kWh costs, where no EnergySignal says
    #[arg(long, value_name = "PRICE", value_parser = at_least::<0>)]
    pub price: Option<f64>,
    /// The grams of CO2 that a kWh emits, where no EnergySignal says
    #[arg(long, value_name = "GRAMS", value_parser = at_least::<0>)]
    pub carbon: Option<f64>,
    /// The site's energy over its servers', for cooling and the like
    #[arg(long, value_name = "FACTOR", default_value_t = 1.0, value_parser = at_least::<1>)]
    pub pue: f64,
}

fn at_least<const LEAST: u8>(text: &str) -> anyhow::Result<f64> {
    let number: f64 = text.trim().parse()?;
    ensure!((f64::from(LEAST)..=1e6).contains(&number), "must be from {LEAST} to 1000000");
    Ok(number)
}

impl Rates {
    pub fn signals(&self) -> Signals {
        let flat = |value| Arc::new(Signal::flat(value));
        Signals { carbon: self.carbon.map(flat), price: self.price.map(flat) }
    }
}
