//! Typical power curves, for nodes that have no stated or fitted one. `make catalogue` derives the tables.

mod processors;

use std::sync::LazyLock;

use wattplan_model::{Gpus, Labels, Load, Millicores, PowerCurve, Resources, Watts};

pub use self::processors::architecture;

pub const INSTANCE_TYPE: &str = "node.kubernetes.io/instance-type";
pub const VENDOR: &str = "feature.node.kubernetes.io/cpu-model.vendor_id";
pub const FAMILY: &str = "feature.node.kubernetes.io/cpu-model.family";
pub const MODEL: &str = "feature.node.kubernetes.io/cpu-model.id";
pub const THREADS: &str = "feature.node.kubernetes.io/cpu-hardware_multithreading";
pub const GPU_PRODUCT: &str = "nvidia.com/gpu.product";
pub const GPU_COUNT: &str = "nvidia.com/gpu.count";
/// All the labels by which hardware is known.
pub const LABELS: [&str; 7] = [INSTANCE_TYPE, VENDOR, FAMILY, MODEL, THREADS, GPU_PRODUCT, GPU_COUNT];

/// The loads at which the tables give watts. Finer detail differs between alike servers, and following it costs energy.
pub const SERVER_LOADS: [Load; 5] = [0.0, 0.2, 0.5, 0.7, 1.0];
pub const INSTANCE_LOADS: [Load; 4] = [0.0, 0.1, 0.5, 1.0];
/// No node has more.
const MOST_GPUS: i64 = 64;

/// A name and its figures.
type Row = (&'static str, Vec<f64>);

fn rows(table: &'static str) -> Vec<Row> {
    let row = |line: &'static str| {
        let (name, figures) = line.split_once(',').expect("a row has figures");
        (name, figures.split(',').map(|figure| figure.parse().expect("a table holds numbers")).collect())
    };
    table.lines().filter(|line| !line.starts_with('#')).map(row).collect()
}

static SERVERS: LazyLock<Vec<Row>> = LazyLock::new(|| rows(include_str!("servers.csv")));
static INSTANCES: LazyLock<Vec<Row>> = LazyLock::new(|| rows(include_str!("instances.csv")));
static CARDS: LazyLock<Vec<Row>> = LazyLock::new(|| rows(include_str!("gpus.csv")));

/// What a node's labels and size say of it. Nodes that are alike in this draw alike.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Hardware {
    pub cpu: Millicores,
    processor: Option<Processor>,
    /// The row of its GPUs, how many it has, and how many units pods can request.
    gpus: Option<(usize, i64, i64)>,
}

/// A row of one of the tables.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
enum Processor {
    Server { row: usize, threads: i64 },
    Instance { row: usize },
}

impl Hardware {
    /// `cpu` is the node's capacity.
    pub fn of(labels: &Labels, cpu: Millicores, allocatable: &Resources) -> Self {
        let instance = || {
            let (family, _size) = labels.get(INSTANCE_TYPE)?.split_once('.')?;
            Some(Processor::Instance { row: INSTANCES.iter().position(|row| row.0 == family)? })
        };
        let server = || {
            let number = |key| labels.get(key)?.parse().ok();
            let architecture = architecture(labels.get(VENDOR)?, number(FAMILY)?, number(MODEL)?)?;
            let threads = if labels.get(THREADS).is_some_and(|it| &**it == "false") { 1 } else { 2 };
            let gap = |row: usize| (SERVERS[row].1[0] * (1000 * threads) as f64 / cpu.max(1) as f64).ln().abs();
            let rows = (0..SERVERS.len()).filter(|&row| SERVERS[row].0 == architecture);
            Some(Processor::Server { row: rows.min_by(|&a, &b| gap(a).total_cmp(&gap(b)))?, threads })
        };
        Self { cpu, processor: instance().or_else(server).filter(|_| cpu > 0), gpus: cards(labels, allocatable) }
    }

    /// What it is taken for.
    pub fn description(&self) -> Option<String> {
        let processor = match self.processor? {
            Processor::Server { row, .. } => format!("{} servers of about {} cores", SERVERS[row].0, SERVERS[row].1[0]),
            Processor::Instance { row } => format!("{} instances", INSTANCES[row].0),
        };
        Some(
            processor
                + &self.gpus.map_or_else(String::new, |(row, count, _)| format!(", with {count} × {}", CARDS[row].0)),
        )
    }

    /// Whole-node watts, idle GPUs included.
    pub fn curve(&self) -> Option<PowerCurve> {
        let (loads, watts, threads): (&[Load], &[Watts], _) = match self.processor? {
            Processor::Server { row, threads } => (&SERVER_LOADS, &SERVERS[row].1[1..], threads),
            Processor::Instance { row } => (&INSTANCE_LOADS, &INSTANCES[row].1, 1),
        };
        let (size, idle_gpus) = (self.cpu as f64 / (1000 * threads) as f64, self.gpus().idle);
        PowerCurve::new(loads.iter().zip(watts).map(|(&load, each)| (load, size * each + idle_gpus)).collect()).ok()
    }

    pub fn gpus(&self) -> Gpus {
        self.gpus.map_or_else(Gpus::default, |(row, count, units)| {
            let [idle, busy] = [0, 1].map(|at| CARDS[row].1[at] * count as f64);
            Gpus { idle, per_unit: (busy - idle) / units as f64 }
        })
    }
}

/// A card that is not listed counts as the first, which draws least.
fn cards(labels: &Labels, allocatable: &Resources) -> Option<(usize, i64, i64)> {
    let units = Gpus::units(allocatable);
    let stated = labels.get(GPU_COUNT).and_then(|count| count.parse::<i64>().ok());
    let product = labels.get(GPU_PRODUCT).map(|product| product.to_uppercase()).unwrap_or_default();
    let words = Vec::from_iter(product.split(['-', '_']));
    let is_named = |row: &usize| CARDS[*row].0.split(' ').all(|word| words.contains(&word));
    let row = (0..CARDS.len()).filter(is_named).max_by_key(|&row| CARDS[row].0.len()).unwrap_or(0);
    // Under MIG the label counts slices, and a card has seven at most.
    let count = stated.unwrap_or(units).min(7 * MOST_GPUS);
    let count = if words.contains(&"MIG") { (count + 6) / 7 } else { count.min(MOST_GPUS) };
    (count > 0).then_some((row, count, units.max(count)))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn hardware(labels: &[(&str, &str)], cores: i64, gpus: i64) -> Hardware {
        let allocatable = Resources { other: vec![("nvidia.com/gpu".into(), gpus)], ..Resources::default() };
        Hardware::of(&labels.iter().copied().collect(), cores * 1000, &allocatable)
    }

    const ROME: [(&str, &str); 3] = [(VENDOR, "AMD"), (FAMILY, "23"), (MODEL, "49")];

    #[test]
    fn a_server_is_known_by_its_processor_and_its_cores_whatever_its_threads() {
        let curve = hardware(&ROME, 128, 0).curve().unwrap();
        assert!((40.0..90.0).contains(&curve.idle()) && (150.0..300.0).contains(&curve.peak()), "{curve:?}");
        assert_eq!(hardware(&[&ROME[..], &[(THREADS, "false")]].concat(), 64, 0).curve(), Some(curve));
        assert_eq!(hardware(&[(VENDOR, "AMD"), (FAMILY, "99"), (MODEL, "49")], 64, 0).curve(), None);
        assert_eq!(hardware(&[], 64, 0).curve(), None);
    }

    #[test]
    fn an_instance_type_counts_before_its_hosts_processor() {
        let peak =
            |name, cores| hardware(&[&ROME[..], &[(INSTANCE_TYPE, name)]].concat(), cores, 0).curve().unwrap().peak();
        assert_eq!(4.0 * peak("m5.large", 2), peak("m5.2xlarge", 8));
        assert_eq!(peak("rack.new", 128), hardware(&ROME, 128, 0).curve().unwrap().peak());
    }

    #[test]
    fn cards_count_once_however_they_are_shared() {
        let gpus = |product, count, units| hardware(&[(GPU_PRODUCT, product), (GPU_COUNT, count)], 8, units).gpus();
        let whole = gpus("NVIDIA-A100-SXM4-40GB", "2", 2);
        assert!((80.0..100.0).contains(&whole.idle) && (340.0..380.0).contains(&whole.per_unit), "{whole:?}");
        assert_eq!(gpus("NVIDIA-A100-SXM4-40GB-SHARED", "2", 8), Gpus { per_unit: whole.per_unit / 4.0, ..whole });
        assert_eq!(gpus("NVIDIA-A100-SXM4-40GB-MIG-1g.5gb", "14", 14).idle, whole.idle);
        assert!(
            gpus("NVIDIA-A100-PCIE-40GB", "2", 2).idle < whole.idle
                && gpus("NVIDIA-A10", "2", 2).idle < whole.idle / 2.0
        );
        assert_eq!(gpus("Unheard-Of", "1", 1), gpus("Tesla-T4", "1", 1));
        let with_cards = hardware(&[&ROME[..], &[(GPU_PRODUCT, "NVIDIA-A100-SXM4-40GB")]].concat(), 128, 2);
        assert_eq!(with_cards.curve().unwrap().idle(), hardware(&ROME, 128, 0).curve().unwrap().idle() + whole.idle);
    }
}
