//! The rules between pods. Each becomes a count, per topology domain, of the pods that hold the rule
//! and the pods that it selects.

mod compile;

use rustc_hash::FxHashMap;
use wattplan_model::Obstacle;

use super::Penalty;

/// An index into the nodes that may be given work, which are in order of efficiency.
pub(crate) type HostId = u32;

/// The domain of a node that a rule does not cover.
const NOWHERE: u32 = u32::MAX;

#[derive(Clone, Copy, Debug, PartialEq)]
enum Kind {
    /// No holder may share a domain with a selected pod.
    AntiAffinity,
    HostPort,
    /// Each pair of a holder and a selected pod in one domain costs this. It is negative for an affinity.
    Preference(i64),
    /// A domain should hold no more of a workload's replicas than this.
    Quota(i32),
    /// A holder must join a selected pod, unless it `founds` a series of pods that select each other.
    Affinity {
        founds: bool,
    },
    Spread {
        max_skew: i32,
        min_domains: u32,
        selects_itself: bool,
    },
}

impl Kind {
    /// Whether it binds at the moment of a pod's arrival, so that the order of placements matters.
    fn is_ordered(self) -> bool {
        matches!(self, Self::Affinity { .. } | Self::Spread { .. })
    }
}

struct Rule {
    kind: Kind,
    /// An index into `Topology::maps`.
    map: usize,
}

/// Each host's domain.
struct DomainMap {
    of: Vec<u32>,
    domains: u32,
}

/// One group's part in one rule.
#[derive(Clone, Copy)]
struct Part {
    rule: u32,
    holds: bool,
    selected: bool,
}

#[derive(Default)]
pub(crate) struct Topology {
    rules: Vec<Rule>,
    maps: Vec<DomainMap>,
    /// By group. Empty if there are no rules.
    parts: Vec<Vec<Part>>,
    /// The counts before anything is placed.
    pub resident: Counts,
}

#[derive(Clone, Copy, Default)]
struct Count {
    holders: i32,
    selected: i32,
    /// Holders that are selected too, which are no pair with themselves.
    both: i32,
}

impl Count {
    fn with(self, part: Part, sign: i32) -> Self {
        Self {
            holders: self.holders + sign * i32::from(part.holds),
            selected: self.selected + sign * i32::from(part.selected),
            both: self.both + sign * i32::from(part.holds && part.selected),
        }
    }

    fn penalty(self, kind: Kind) -> Penalty {
        let pairs = i64::from(self.holders) * i64::from(self.selected) - i64::from(self.both);
        match kind {
            Kind::AntiAffinity | Kind::HostPort => Penalty { conflicts: pairs, ..Penalty::NONE },
            Kind::Preference(weight) => Penalty { soft: weight * pairs, ..Penalty::NONE },
            // Squared, so that replicas are shared out evenly where the cluster is too small for the quota.
            Kind::Quota(quota) => Penalty { crowding: i64::from(self.selected - quota).max(0).pow(2), ..Penalty::NONE },
            Kind::Affinity { .. } | Kind::Spread { .. } => Penalty::NONE,
        }
    }
}

#[derive(Clone, Default)]
pub(crate) struct Counts {
    by_domain: FxHashMap<(u32, u32), Count>,
    /// For each ordered rule, how many domains hold 0, 1, 2… selected pods.
    histograms: Vec<Vec<u32>>,
}

impl Counts {
    fn at(&self, rule: u32, domain: u32) -> Count {
        self.by_domain.get(&(rule, domain)).copied().unwrap_or_default()
    }

    fn shift(&mut self, part: Part, kind: Kind, domain: u32, sign: i32) -> Penalty {
        let count = self.by_domain.entry((part.rule, domain)).or_default();
        let (before, after) = (*count, count.with(part, sign));
        *count = after;
        if kind.is_ordered() {
            let histogram = &mut self.histograms[part.rule as usize];
            histogram.resize(histogram.len().max(after.selected as usize + 1), 0);
            histogram[before.selected as usize] -= 1;
            histogram[after.selected as usize] += 1;
        }
        after.penalty(kind) - before.penalty(kind)
    }
}

impl Topology {
    #[inline]
    pub fn involves(&self, group: usize) -> bool {
        self.parts.get(group).is_some_and(|parts| !parts.is_empty())
    }

    /// A group's parts, each with its rule's kind and the host's domain.
    fn on(&self, group: usize, host: HostId) -> impl Iterator<Item = (Part, Kind, u32)> {
        self.parts.get(group).into_iter().flatten().map(move |&part| {
            let rule = &self.rules[part.rule as usize];
            (part, rule.kind, self.maps[rule.map].of[host as usize])
        })
    }

    /// Counts one pod of the group in or out, and returns the change in penalty.
    pub fn shift(&self, counts: &mut Counts, group: usize, host: HostId, sign: i32) -> Penalty {
        let covered = self.on(group, host).filter(|&(.., domain)| domain != NOWHERE);
        covered.fold(Penalty::NONE, |sum, (part, kind, domain)| sum + counts.shift(part, kind, domain, sign))
    }

    /// The penalty that one more pod of the group would add, or the rule that forbids it.
    /// A pod that `arrives` must also meet the ordered rules. One that only changes place has met them.
    pub fn admit(&self, counts: &Counts, group: usize, host: HostId, arrives: bool) -> Result<Penalty, Obstacle> {
        let mut sum = Penalty::NONE;
        for (part, kind, domain) in self.on(group, host) {
            let count = counts.at(part.rule, domain);
            let histogram = &counts.histograms[part.rule as usize];
            let domains = self.maps[self.rules[part.rule as usize].map].domains;
            let added = match kind {
                Kind::Affinity { founds } if part.holds && arrives => {
                    let is_first = founds && histogram[0] == domains;
                    if domain == NOWHERE || (count.selected == 0 && !is_first) {
                        return Err(Obstacle::PodAffinity);
                    }
                    continue;
                }
                Kind::Spread { max_skew, min_domains, selects_itself } if part.holds && arrives => {
                    let fewest = histogram.iter().position(|&found| found > 0).filter(|_| domains >= min_domains);
                    let skew = count.selected + i32::from(selects_itself) - fewest.unwrap_or(0) as i32;
                    if domain == NOWHERE || skew > max_skew {
                        return Err(Obstacle::Spread);
                    }
                    continue;
                }
                _ if domain == NOWHERE => continue,
                _ => count.with(part, 1).penalty(kind) - count.penalty(kind),
            };
            if added.conflicts > 0 {
                return Err(if kind == Kind::HostPort { Obstacle::HostPort } else { Obstacle::PodAntiAffinity });
            }
            sum = sum + added;
        }
        Ok(sum)
    }

    /// Whether moving a pod of the group between two hosts leaves every ordered rule's counts as they are.
    /// Only such a move keeps valid the placements that were made after it.
    pub fn keeps_order(&self, group: usize, from: HostId, to: HostId) -> bool {
        self.on(group, from).zip(self.on(group, to)).all(|((_, kind, old), (.., new))| old == new || !kind.is_ordered())
    }
}
