//! What the last round of samples found, and how a NodeProfile's status shows it.

use rustc_hash::FxHashMap;
use wattplan_api::names::condition::{CURVE_DRIFTED, POWER_MEASURED, USAGE_MEASURED};
use wattplan_api::{FittedCurve, NodeProfileStatus, PowerPoint};
use wattplan_cache::convert::SelectedProfile;
use wattplan_forecast::Fit;
use wattplan_model::{Name, Time};

use crate::controllers::conditions;
use crate::sources::{Scope, UsageSource};

/// Meters and a vendor's tuning easily account for less.
const MOST_DRIFT_PERCENT: f64 = 10.0;
/// A curve in use is replaced only by one that differs by this share of its full power, since every node that
/// has it must then be planned afresh.
const LEAST_CHANGE: f64 = 0.01;

pub struct Measurements {
    /// The error says why there is none.
    pub source: Result<UsageSource, String>,
    /// If power is measured: what the meters cover, and why the query failed if it did.
    pub power: Option<(Scope, Option<String>)>,
    pub all: Tally,
    pub by_profile: FxHashMap<Name, Tally>,
    pub fits: FxHashMap<Name, Fit>,
}

/// Counts of some nodes.
#[derive(Clone, Copy)]
pub struct Tally {
    pub nodes: u32,
    pub sampled: u32,
    pub metered: u32,
    /// Their lowest threshold in each hour.
    pub percents: [u8; 24],
}

/// A condition.
pub struct Finding {
    kind: &'static str,
    holds: bool,
    reason: &'static str,
    pub message: String,
}

impl Default for Measurements {
    fn default() -> Self {
        let (by_profile, fits) = Default::default();
        Self { source: Err(String::new()), power: None, all: Tally::NONE, by_profile, fits }
    }
}

impl Tally {
    const NONE: Self = Self { nodes: 0, sampled: 0, metered: 0, percents: [u8::MAX; 24] };

    fn add(&mut self, more: Self) {
        (self.nodes, self.sampled, self.metered) =
            (self.nodes + more.nodes, self.sampled + more.sampled, self.metered + more.metered);
        self.percents = std::array::from_fn(|hour| self.percents[hour].min(more.percents[hour]));
    }
}

impl Measurements {
    pub fn count(&mut self, profile: Option<&Name>, node: Tally) {
        self.all.add(node);
        profile.into_iter().for_each(|name| self.by_profile.entry(name.clone()).or_insert(Tally::NONE).add(node));
    }

    /// Whether the usage and the power of these nodes are measured.
    pub fn findings(&self, tally: &Tally) -> impl Iterator<Item = Finding> {
        let finding = |kind, matched: u32, subject: Result<String, String>, rest: &str| match subject {
            Ok(subject) => Finding {
                kind,
                holds: matched > 0,
                reason: if matched > 0 { "Matched" } else { "NoSamples" },
                message: format!(
                    "{subject}: {matched} of {} nodes matched{}",
                    tally.nodes,
                    if matched < tally.nodes { rest } else { "" }
                ),
            },
            Err(message) => Finding { kind, holds: false, reason: "NoSource", message },
        };
        let usage = match &self.source {
            Ok(source) => Ok(format!("usage from {}", source.name())),
            Err(cause) => Err(format!("load is by requests, and no pod is moved: {cause}")),
        };
        let power = self.power.as_ref().map(|(scope, fault)| match fault {
            None => Ok(format!("{} power", scope.name())),
            Some(cause) => Err(format!("power is not measured: {cause}")),
        });
        let power = power.map(|subject| finding(POWER_MEASURED, tally.metered, subject, "; the rest have no meter"));
        [finding(USAGE_MEASURED, tally.sampled, usage, "; the rest go by requests")].into_iter().chain(power)
    }

    /// `all_fitted` says that every node's profile has a fit and states no curve.
    pub fn describe(&self, profile: &SelectedProfile, all_fitted: bool, status: &mut NodeProfileStatus, now: Time) {
        let tally = self.by_profile.get(&profile.name).copied().unwrap_or(Tally::NONE);
        for Finding { kind, holds, reason, message } in self.findings(&tally) {
            conditions::set(&mut status.conditions, kind, holds, reason, &message, now);
        }
        if self.power.is_none() {
            conditions::clear(&mut status.conditions, POWER_MEASURED, "NoSource", now);
        }
        status.threshold_percents = (tally.nodes > 0).then(|| tally.percents.map(i32::from).to_vec());

        let fit = self.fits.get(&profile.name).zip(self.power.as_ref());
        let shown = status.fit.take();
        status.fit = fit.map(|(fit, &(scope, _))| {
            let stated = profile.stated_curve();
            let drift = stated.filter(|_| scope == Scope::Wall).map(|stated| rounded(100.0 * fit.drift(stated)));
            // Stated and generic curves are of whole nodes, and a plan compares all nodes' watts.
            let in_use = stated.is_none() && (scope == Scope::Wall || all_fitted);
            let curve = shown.filter(|shown| is_near(shown, fit, scope)).unwrap_or_else(|| fitted(fit, scope));
            FittedCurve { in_use, drift_percent: drift, ..curve }
        });
        match status.fit.as_ref().and_then(|fit| fit.drift_percent).filter(|drift| drift.abs() > MOST_DRIFT_PERCENT) {
            Some(drift) => {
                let (gap, way) = (drift.abs(), if drift > 0.0 { "more" } else { "less" });
                let message = format!("its nodes draw {way} than powerCurve states, by up to {gap:.0}% of full power");
                conditions::set(&mut status.conditions, CURVE_DRIFTED, true, "Measured", &message, now);
            }
            None => conditions::clear(&mut status.conditions, CURVE_DRIFTED, "NoDrift", now),
        }
    }
}

/// Whether the fit that is shown may stand for the latest.
fn is_near(shown: &FittedCurve, fit: &Fit, scope: Scope) -> bool {
    let ends = [(shown.from_cpu_percent, fit.covered.0), (shown.to_cpu_percent, fit.covered.1)];
    shown.scope == scope.name()
        && (shown.samples..=shown.samples.saturating_mul(2)).contains(&fit.samples.into())
        && ends.iter().all(|(shown, latest)| (shown / 100.0 - latest).abs() < LEAST_CHANGE)
        && shown.curve().is_ok_and(|curve| fit.drift(&curve).abs() < LEAST_CHANGE)
}

fn fitted(fit: &Fit, scope: Scope) -> FittedCurve {
    let point = |&(load, watts): &(f64, f64)| PowerPoint { cpu_percent: rounded(100.0 * load), watts: rounded(watts) };
    let mut power_curve: Vec<_> = fit.curve.points().iter().map(point).collect();
    power_curve.dedup_by_key(|point| point.cpu_percent);
    FittedCurve {
        scope: scope.name().into(),
        in_use: false,
        power_curve,
        optimal_cpu_percent: rounded(100.0 * fit.curve.most_efficient_load()),
        from_cpu_percent: rounded(100.0 * fit.covered.0),
        to_cpu_percent: rounded(100.0 * fit.covered.1),
        error_watts: rounded(fit.error),
        samples: fit.samples.into(),
        drift_percent: None,
    }
}

fn rounded(figure: f64) -> f64 {
    (figure * 10.0).round() / 10.0
}
