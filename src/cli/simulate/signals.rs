//! From EnergySignals to what a replay meters by, and what its planner is told.

use std::sync::Arc;

use wattplan_api::names::annotation::SIMULATED_ACTUAL;
use wattplan_api::{EnergySignal, Invalid};
use wattplan_cache::convert::{self, SelectedSignal, SignalSet};
use wattplan_model::{DAY, Node, Seconds, Signals, Time};

use crate::files::{Error, Objects};

/// Gives the nodes the signals as they turned out, and returns their forecasts if those differ.
pub fn apply(objects: &Objects, nodes: &mut [Arc<Node>], origin: Time, span: Seconds) -> Result<Vec<Signals>, Error> {
    let shifted = |object: &EnergySignal| {
        let mut selected = convert::signal(object, origin - DAY..origin + span)?;
        selected.signal = selected.signal.and_then(|signal| signal.since(origin)).map(Arc::new);
        Ok::<SelectedSignal, Invalid>(selected)
    };
    let all = |read: &dyn Fn(&EnergySignal) -> Result<SelectedSignal, Invalid>| {
        objects
            .signals
            .iter()
            .map(|it| read(&it.object).map_err(|fault| it.error(fault)))
            .collect::<Result<SignalSet, _>>()
    };
    let (forecast, actual) = (all(&shifted)?, all(&|object| shifted(&as_it_turned_out(object)?))?);
    nodes.iter_mut().map(Arc::make_mut).for_each(|node| node.signals = actual.resolve(&node.labels));
    let is_forecast =
        objects.signals.iter().any(|it| convert::annotation(&it.object.metadata, SIMULATED_ACTUAL).is_some());
    Ok(nodes.iter().filter(|_| is_forecast).map(|node| forecast.resolve(&node.labels)).collect())
}

fn as_it_turned_out(object: &EnergySignal) -> Result<EnergySignal, Invalid> {
    let mut actual = object.clone();
    let Some(text) = convert::annotation(&object.metadata, SIMULATED_ACTUAL) else { return Ok(actual) };
    let points = actual.spec.points.as_deref_mut().unwrap_or_default();
    let values: Option<Vec<f64>> =
        text.trim().trim_end_matches(',').split(',').map(|value| value.trim().parse().ok()).collect();
    let fault = || {
        Invalid::new(
            format_args!("metadata.annotations[{SIMULATED_ACTUAL}]"),
            "must have a number for each of spec.points",
        )
    };
    let values = values.filter(|values| values.len() == points.len()).ok_or_else(fault)?;
    points.iter_mut().zip(values).for_each(|(point, value)| point.value = value);
    Ok(actual)
}
