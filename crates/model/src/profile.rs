use crate::{Control, Gpus, Load, Millicores, Name, PowerCurve, Seconds, Watts};

/// How an empty node switches off.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct PowerOff {
    pub after_idle: Seconds,
    pub boot_time: Seconds,
    pub watts: Watts,
}

/// Where a power curve comes from.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum CurveSource {
    Stated,
    /// To measured power.
    Fitted,
    /// It is that of alike hardware.
    Catalogue,
    /// A generic curve stands in.
    Unknown,
}

impl CurveSource {
    pub const ALL: [Self; 4] = [Self::Stated, Self::Fitted, Self::Catalogue, Self::Unknown];

    pub fn name(self) -> &'static str {
        ["stated", "fitted", "catalogue", "unknown"][self as usize]
    }
}

/// What one kind of node draws, and how fast it works.
#[derive(Clone, Debug, PartialEq)]
pub struct Profile {
    /// The NodeProfile's name, if there is one.
    pub name: Option<Name>,
    pub source: CurveSource,
    pub gpus: Gpus,
    /// A stated optimal point, which placement stays under where it can.
    pub optimal: Option<Load>,
    /// Work per core-second, against the reference.
    pub speed: f64,
    /// Set if it is wattplan that switches the nodes.
    pub control: Option<Control>,
    curve: PowerCurve,
    hull: PowerCurve,
    most_efficient: Load,
    power_off: Option<PowerOff>,
}

/// The generic curve is that of a mediocre server, so that a node of unknown cost is no magnet for work.
const GENERIC_IDLE_WATTS_PER_CORE: Watts = 3.0;
const GENERIC_PEAK_WATTS_PER_CORE: Watts = 10.0;

impl Profile {
    /// An unnamed profile at speed 1.
    pub fn new(curve: PowerCurve, power_off: Option<PowerOff>) -> Self {
        let hull = curve.hull(power_off.map_or(curve.idle(), |off| off.watts));
        let most_efficient = curve.most_efficient_load();
        Self {
            name: None,
            source: CurveSource::Stated,
            gpus: Gpus::default(),
            optimal: None,
            speed: 1.0,
            control: None,
            curve,
            hull,
            most_efficient,
            power_off,
        }
    }

    /// For a node whose curve nobody has stated or measured.
    pub fn generic(cpu: Millicores, power_off: Option<PowerOff>) -> Self {
        let cores = cpu.max(1) as f64 / 1000.0;
        let points = vec![(0.0, cores * GENERIC_IDLE_WATTS_PER_CORE), (1.0, cores * GENERIC_PEAK_WATTS_PER_CORE)];
        let curve = PowerCurve::new(points).expect("two rising, positive points make a curve");
        Self { source: CurveSource::Unknown, ..Self::new(curve, power_off) }
    }

    pub fn is_unknown(&self) -> bool {
        self.source == CurveSource::Unknown
    }

    /// The same hardware, switched in another way. It draws no more when off than when idle.
    pub fn switched(&self, power_off: Option<PowerOff>, control: Option<Control>) -> Self {
        let power_off = power_off.map(|off| PowerOff { watts: off.watts.min(self.curve.idle()), ..off });
        Self { hull: Self::new(self.curve.clone(), power_off).hull, power_off, control, ..self.clone() }
    }

    pub fn curve(&self) -> &PowerCurve {
        &self.curve
    }

    /// The curve's lower convex hull, from what the node draws when left empty.
    pub fn hull(&self) -> &PowerCurve {
        &self.hull
    }

    pub fn power_off(&self) -> Option<PowerOff> {
        self.power_off
    }

    /// The stated optimal point, or else the load that does the most work per joule.
    pub fn optimal_point(&self) -> Load {
        self.optimal.unwrap_or(self.most_efficient)
    }

    /// What the node draws once it has settled at this load, with or without work of its own.
    pub fn settled_watts(&self, load: Load, occupied: bool) -> Watts {
        match self.power_off {
            Some(off) if !occupied => off.watts,
            _ => self.curve.watts(load),
        }
    }
}
