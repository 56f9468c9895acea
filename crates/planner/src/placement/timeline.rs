//! A host's CPU use from now on, which only falls, as its pods end.

use wattplan_model::{Joules, Millicores, Seconds};

use crate::problem::Host;

/// A pod's use of a host from now on.
#[derive(Clone, Copy, Default)]
pub(super) struct Span {
    pub load: Millicores,
    /// Zero for no pod at all.
    pub seconds: Seconds,
}

#[derive(Clone, Copy)]
struct End {
    at: Seconds,
    load: Millicores,
    pods: u32,
}

/// The moments at which pods end, in order.
#[derive(Clone, Default)]
pub(super) struct Timeline(Vec<End>);

impl Timeline {
    pub fn add(&mut self, span: Span) {
        let at = self.0.partition_point(|end| end.at < span.seconds);
        match self.0.get_mut(at) {
            Some(end) if end.at == span.seconds => (end.load, end.pods) = (end.load + span.load, end.pods + 1),
            _ => self.0.insert(at, End { at: span.seconds, load: span.load, pods: 1 }),
        }
    }

    pub fn remove(&mut self, span: Span) {
        let at = self.0.partition_point(|end| end.at < span.seconds);
        let end = &mut self.0[at];
        (end.load, end.pods) = (end.load - span.load, end.pods - 1);
        if end.pods == 0 {
            self.0.remove(at);
        }
    }

    /// The energy that it adds when one pod leaves and another joins a host whose use is now `load`.
    #[inline]
    pub fn change(&self, host: &Host, load: Millicores, leaving: Span, joining: Span) -> Joules {
        let both = leaving.seconds.min(joining.seconds);
        let (longer, alone) = match joining.seconds >= leaving.seconds {
            true => (joining.seconds, joining.load),
            false => (leaving.seconds, -leaving.load),
        };
        let shared = self.integral(host, load, 0.0, both, joining.load - leaving.load);
        shared + self.integral(host, load, both, longer, alone) + self.staying_on(host, leaving, joining)
    }

    /// The energy of `extra` more use between two moments.
    #[inline]
    fn integral(&self, host: &Host, mut load: Millicores, mut from: Seconds, to: Seconds, extra: Millicores) -> Joules {
        let mut joules = 0.0;
        let mut ends = self.0.iter();
        while from < to {
            let (until, ending) = ends.next().map_or((to, 0), |end| (end.at.min(to), end.load));
            if until > from {
                joules += host.joules(load, load + extra, from, until);
                from = until;
            }
            load -= ending;
        }
        joules
    }

    /// The change in what the host spends on being on, where it switches off after its last pod.
    #[inline]
    fn staying_on(&self, host: &Host, leaving: Span, joining: Span) -> Joules {
        if host.on_watts == 0.0 {
            return 0.0;
        }
        let last = self.0.last().map_or(0.0, |end| end.at);
        let staying = self.0.iter().rev().find(|end| end.pods > 1 || end.at != leaving.seconds);
        let joules =
            |until: Seconds| if until > 0.0 { host.on_watts * host.foreseen(until) + host.wake_joules } else { 0.0 };
        joules(staying.map_or(0.0, |end| end.at).max(joining.seconds)) - joules(last)
    }
}
