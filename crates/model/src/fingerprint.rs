//! Tells, without visiting a pod's spec, that it cannot matter to another pod.

use std::hash::{BuildHasher, Hash};
use std::ops::BitOr;

use rustc_hash::FxBuildHasher;

use crate::{Operator, PodSpec, Selector};

/// With ten facts about a pod, one in two hundred pods seems to have a fact that it has not.
const BITS_PER_FACT: u32 = 4;

/// A Bloom filter of facts about a pod. Every pod has the default.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Fingerprint(u128);

#[derive(Hash)]
enum Fact<'a> {
    Label(&'a str, &'a str),
    Workload(&'a str),
    HostPort,
    Repels,
}

impl From<Fact<'_>> for Fingerprint {
    fn from(fact: Fact) -> Self {
        let hash = FxBuildHasher.hash_one(fact);
        Self((0..BITS_PER_FACT).fold(0, |bits, part| bits | 1 << ((hash >> (7 * part)) % 128)))
    }
}

impl BitOr for Fingerprint {
    type Output = Self;
    fn bitor(self, other: Self) -> Self {
        Self(self.0 | other.0)
    }
}

impl Fingerprint {
    pub fn of(spec: &PodSpec) -> Self {
        let labels = spec.labels.iter().map(|(key, value)| Fact::Label(key, value));
        Self::all(labels.chain(shared(spec)).chain(spec.repels().then_some(Fact::Repels)))
    }

    /// Any pod that has a say in where this one goes has one of these.
    pub fn sought_by(spec: &PodSpec) -> impl Iterator<Item = Self> {
        let terms = spec.affinity.iter().chain(&spec.anti_affinity).map(|term| &term.selector);
        let selectors = terms.chain(spec.spread.iter().map(|spread| &spread.selector));
        selectors.map(Self::selected_by).chain(shared(spec).chain([Fact::Repels]).map(Self::from))
    }

    /// Any pod that the selector matches has this.
    pub fn selected_by(selector: &Selector) -> Self {
        Self::all(selector.0.iter().filter_map(|requirement| match &requirement.operator {
            Operator::In(values) if values.len() == 1 => Some(Fact::Label(&requirement.key, &values[0])),
            _ => None,
        }))
    }

    fn all<'a>(facts: impl Iterator<Item = Fact<'a>>) -> Self {
        facts.map(Self::from).fold(Self::default(), BitOr::bitor)
    }

    #[inline]
    pub fn include(self, other: Self) -> bool {
        self.0 & other.0 == other.0
    }
}

/// The facts that make pods matter to each other if both have them.
fn shared(spec: &PodSpec) -> impl Iterator<Item = Fact<'_>> {
    spec.replica_of.as_deref().map(Fact::Workload).into_iter().chain(spec.host_ports.first().map(|_| Fact::HostPort))
}
