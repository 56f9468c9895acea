//! Signals as a scheduler is told of them.

use std::sync::Arc;

use wattplan_model::{DAY, HOUR, Signal};

use super::World;

impl World<'_> {
    /// Once an hour, shows each node the points of its forecast that begin within a day.
    pub(super) fn publish_forecasts(&mut self) {
        let hour = (self.snapshot.now / HOUR).floor();
        if self.scenario.forecasts.is_empty() || self.forecast_hour.replace(hour) == Some(hour) {
            return;
        }
        // Nodes that share a signal must go on sharing it.
        let mut shown = Vec::<(*const Signal, Option<Arc<Signal>>)>::new();
        let mut show = |whole: &Arc<Signal>| {
            let at = shown.iter().position(|known| known.0 == Arc::as_ptr(whole)).unwrap_or_else(|| {
                shown.push((
                    Arc::as_ptr(whole),
                    whole.edited(|point| (point.0 <= hour * HOUR + DAY).then_some(point)).map(Arc::new),
                ));
                shown.len() - 1
            });
            shown[at].1.clone()
        };
        for (node, forecast) in self.snapshot.nodes.iter_mut().zip(&self.scenario.forecasts) {
            Arc::make_mut(node).signals = forecast.map(&mut show);
        }
    }
}
