use std::cmp::Reverse;
use std::sync::Arc;

use parking_lot::Mutex;
use rustc_hash::FxHashMap;
use wattplan_api::{Invalid, NodeProfile, NodeProfileSpec, PowerControl, PowerPoint, names};
use wattplan_forecast::Overload;
use wattplan_forecast::catalogue::Hardware;
use wattplan_model::{
    Control, CurveSource, Labels, Load, Millicores, Name, Node, PowerCurve, PowerOff, Profile, Resources, Selector,
};

use super::{name, selector};

/// A valid NodeProfile.
#[derive(Clone, Debug, PartialEq)]
pub struct SelectedProfile {
    pub name: Name,
    pub selector: Selector,
    /// The stated curve, or else the fitted one that its status has in use.
    pub curve: Option<PowerCurve>,
    /// Where that comes from.
    source: CurveSource,
    pub spec: NodeProfileSpec,
}

pub fn profile(profile: &NodeProfile) -> Result<SelectedProfile, Invalid> {
    profile.validate()?;
    let spec = profile.spec.clone();
    let selector = selector(&spec.node_selector).map_err(|fault| fault.within("spec.nodeSelector"))?;
    let stated = spec.power_curve.as_deref().map(PowerPoint::curve).transpose();
    let stated = stated.map_err(|cause| Invalid::new("spec.powerCurve", cause))?;
    let fitted = || profile.status.as_ref()?.fit.as_ref().filter(|fit| fit.in_use)?.curve().ok();
    let source = match super::annotation(&profile.metadata, names::annotation::CURVE_SOURCE) {
        _ if stated.is_none() => CurveSource::Fitted,
        Some("fitted") => CurveSource::Fitted,
        Some("catalogue") => CurveSource::Catalogue,
        _ => CurveSource::Stated,
    };
    Ok(SelectedProfile { name: name(&profile.metadata), selector, curve: stated.or_else(fitted), source, spec })
}

impl SelectedProfile {
    pub fn stated_curve(&self) -> Option<&PowerCurve> {
        self.spec.power_curve.as_ref().and(self.curve.as_ref())
    }

    pub fn control(&self) -> Option<&PowerControl> {
        self.spec.power_off.as_ref()?.control.as_ref()
    }

    pub fn overload(&self) -> Overload {
        let stated = &self.spec.overload;
        Overload {
            ceiling: stated.cpu_percent / 100.0,
            floor: stated.floor_percent() / 100.0,
            sustained_for: stated.sustained_for.seconds(),
            days: stated.history.days as usize,
            percentile: stated.history.percentile,
        }
    }

    /// The stated optimal point, or else the curve's, if there is a curve.
    pub fn optimal_percent(&self) -> Option<f64> {
        // Rounded, because a percentage does not survive division by 100 exactly.
        let derived = || self.curve.as_ref().map(|curve| (curve.most_efficient_load() * 1e6).round() / 1e4);
        self.spec.optimal_cpu_percent.or_else(derived)
    }

    fn model(&self, hardware: &Hardware) -> Profile {
        let power_off = self.spec.power_off.as_ref().map(|off| PowerOff {
            after_idle: off.after_idle.seconds(),
            boot_time: off.boot_time.seconds(),
            watts: off.watts,
        });
        let mut model = model(self.curve.clone().map(|curve| (curve, self.source)), hardware, power_off);
        model.name = Some(self.name.clone());
        model.optimal = self.spec.optimal_cpu_percent.map(|percent| percent / 100.0);
        model.speed = self.spec.speed;
        model.control =
            self.control().map(|&PowerControl { max_cycles_per_day, min_nodes_on, spare_nodes, .. }| Control {
                max_cycles_per_day,
                min_nodes_on,
                spare_nodes,
            });
        model
    }
}

/// With the curve that is given, or else the catalogue's, or else the generic one.
fn model(given: Option<(PowerCurve, CurveSource)>, hardware: &Hardware, power_off: Option<PowerOff>) -> Profile {
    let mut model = match given.or_else(|| Some((hardware.curve()?, CurveSource::Catalogue))) {
        Some((curve, source)) => {
            let mut known = Profile::new(curve, None).switched(power_off, None);
            known.source = source;
            known
        }
        None => Profile::generic(hardware.cpu, power_off),
    };
    model.gpus = hardware.gpus();
    model
}

/// All of a cluster's profiles. Of several that select a node, the one with the most requirements applies,
/// and of those the first by name.
#[derive(Debug, Default)]
pub struct Profiles {
    by_precedence: Vec<SelectedProfile>,
    /// So that alike nodes share one model.
    models: Mutex<FxHashMap<ModelKey, Arc<Profile>>>,
}

/// A profile's place in the order, and what a node is made of.
type ModelKey = (Option<usize>, Hardware);

impl FromIterator<SelectedProfile> for Profiles {
    fn from_iter<I: IntoIterator<Item = SelectedProfile>>(profiles: I) -> Self {
        let mut by_precedence: Vec<_> = profiles.into_iter().collect();
        by_precedence.sort_by_key(|profile| (Reverse(profile.selector.0.len()), profile.name.clone()));
        Self { by_precedence, models: Mutex::default() }
    }
}

impl Profiles {
    pub fn iter(&self) -> impl Iterator<Item = &SelectedProfile> {
        self.by_precedence.iter()
    }

    /// The profiles that select a node. The first applies, and overrides the others.
    pub fn selecting<'a>(&'a self, node: &'a Labels) -> impl Iterator<Item = &'a SelectedProfile> {
        self.iter().filter(|profile| profile.selector.matches(node))
    }

    /// The model and the overload ceiling of a node with these labels and this room, and this much more CPU capacity.
    pub fn resolve(&self, node: &Labels, allocatable: &Resources, reserved_cpu: Millicores) -> (Arc<Profile>, Load) {
        let place = self.by_precedence.iter().position(|profile| profile.selector.matches(node));
        let (profile, hardware) = (
            place.map(|place| &self.by_precedence[place]),
            Hardware::of(node, allocatable.cpu + reserved_cpu, allocatable),
        );
        let build =
            || Arc::new(profile.map_or_else(|| model(None, &hardware, None), |profile| profile.model(&hardware)));
        let model = self.models.lock().entry((place, hardware)).or_insert_with(build).clone();
        (model, profile.map_or(Node::DEFAULT_THRESHOLD, |profile| profile.spec.overload.cpu_percent / 100.0))
    }
}
