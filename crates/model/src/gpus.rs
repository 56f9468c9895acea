//! What a node's GPUs draw.

use crate::{Node, Resources, Watts};

/// All of one node's cards. Their idle power is part of the node's curve.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Gpus {
    pub idle: Watts,
    /// What each unit that pods request adds. Where cards are sliced or shared, a unit is a part of one.
    pub per_unit: Watts,
}

impl Gpus {
    /// How many GPUs, or slices of them, these resources hold.
    pub fn units(resources: &Resources) -> i64 {
        let is_gpu =
            |name: &str| ["nvidia.com/gpu", "nvidia.com/mig-", "amd.com/gpu"].iter().any(|it| name.starts_with(it));
        // `nvidia.com/gpumem` and `nvidia.com/gpucores` are measures of a card, not cards.
        let cards = resources
            .other
            .iter()
            .filter(|(name, _)| is_gpu(name) && !name.contains("gpumem") && !name.contains("gpucores"));
        cards.fold(0, |sum, (_, amount)| sum.saturating_add(*amount))
    }

    /// What pods with these requests add to the idle power.
    #[inline]
    pub fn watts(&self, requests: &Resources) -> Watts {
        if self.per_unit == 0.0 { 0.0 } else { self.per_unit * Self::units(requests) as f64 }
    }
}

impl Node {
    /// What its GPUs draw above their idle power: as they report, or else by what its pods request.
    pub fn gpu_watts(&self) -> Watts {
        let gpus = self.profile.gpus;
        self.gpu_reading.map_or_else(|| gpus.watts(self.residents.requested()), |watts| (watts - gpus.idle).max(0.0))
    }

    /// The part of that which is billed to a pod with these requests.
    pub fn billed_gpu_watts(&self, requests: &Resources) -> Watts {
        match Gpus::units(requests) {
            0 => 0.0,
            units => self.gpu_watts() * units as f64 / Gpus::units(self.residents.requested()).max(units) as f64,
        }
    }
}
