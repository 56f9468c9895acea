//! A node, with what every pricing of it needs worked out once.

use wattplan_model::{Joules, Load, Millicores, Node, NodeId, Resident, Resources, Role, Seconds, Time, Watts};

use super::SignalId;

/// Joules per millicore-second of work at speed 1.
pub(crate) type Price = f64;

/// Above zero, so that unknown curves spread work even beside level ones.
const LEAST_ASSUMED_PRICE: Price = 1e-6;
/// No running task is taken to end sooner than this.
const LEAST_REMAINING: Seconds = 1.0;

pub(crate) struct Host<'a> {
    pub id: NodeId,
    pub node: &'a Node,
    /// What would be free if all its tasks had ended.
    pub room: Resources,
    /// Load per millicore.
    pub share: f64,
    /// Seconds per second of work at speed 1.
    pub slowness: f64,
    /// The CPU use above which it is overloaded.
    pub threshold: Millicores,
    /// The CPU use at its stated optimal point, or else no limit.
    pub optimal: Millicores,
    /// The most CPU use that costs no penalty.
    pub ceiling: Millicores,
    /// Its optimal point, stated or not.
    pub optimal_point: Load,
    /// How long new work waits for it to boot.
    pub delay: Seconds,
    pub signal: SignalId,
    /// What a joule counts here now. All its watts and prices include that.
    pub weight: f64,
    /// What work costs here at best, over time.
    pub best_price: Price,
    /// What it draws merely for being on, if it would otherwise switch off.
    pub on_watts: Watts,
    /// What the first pod costs it in booting, and in idling afterwards.
    pub wake_joules: Joules,
    /// Set where demand is expected to fill whatever room falls free.
    pub refill: Option<Refill>,
    /// Set where the curve is unknown: the watts per millicore that work is charged in its place.
    assumed_slope: Option<f64>,
}

/// Held work will top this host up whenever its use falls below a level. So as time passes, a task's cost there
/// owes less to today's neighbours, and more to the room that it denies to other work, at the going price.
#[derive(Clone, Copy)]
pub(crate) struct Refill {
    pub price: Price,
    /// Today's neighbours count for this long in all, and most at first.
    after: Seconds,
    level: Millicores,
    watts_at_level: Watts,
}

impl<'a> Host<'a> {
    pub fn new(id: NodeId, node: &'a Node, now: Time, (signal, weight): (SignalId, f64)) -> Self {
        let (profile, cpu) = (&*node.profile, node.full_load() as f64);
        let off = profile.power_off().filter(|_| !node.residents.has_services() && node.goes_off_when_empty());
        let on_watts = off.map_or(0.0, |off| weight * (profile.curve().idle() - off.watts));
        let delay = node.start_time(now) - now;
        let idled = node.empty_since.filter(|_| node.is_empty()).map_or(0.0, |since| now - since);
        let wake_seconds = off.filter(|_| node.is_empty()).map_or(0.0, |off| idled.min(off.after_idle) + delay);

        let mut room = node.allocatable.clone();
        room.subtract(node.residents.requested());
        tasks(node, now).for_each(|(_, task)| room.add(&task.spec.requests));
        Self {
            id,
            node,
            room,
            share: 1.0 / cpu,
            slowness: 1.0 / profile.speed,
            threshold: node.threshold_cpu(),
            optimal: node.optimal_cpu(),
            ceiling: node.ceiling(),
            optimal_point: profile.optimal_point(),
            delay,
            signal,
            weight,
            best_price: weight * node.least_price(),
            on_watts,
            wake_joules: on_watts * wake_seconds,
            refill: None,
            assumed_slope: None,
        }
    }

    /// Prices each host whose curve is unknown as the dearest known work, so that it attracts none.
    pub fn price_unknown_curves(hosts: &mut [Self]) {
        if hosts.iter().all(Self::has_known_curve) {
            return;
        }
        let steepest =
            |host: &Self| host.price(host.node.profile.curve().pieces().map(|(.., slope)| slope).fold(0.0, f64::max));
        let any_known = hosts.iter().any(Self::has_known_curve);
        let dearest = hosts
            .iter()
            .filter(|host| host.has_known_curve() == any_known)
            .map(steepest)
            .fold(LEAST_ASSUMED_PRICE, f64::max);
        for host in hosts.iter_mut().filter(|host| !host.has_known_curve()) {
            (host.assumed_slope, host.best_price) = (Some(dearest / host.slowness), dearest);
        }
    }

    pub fn has_known_curve(&self) -> bool {
        !self.node.profile.is_unknown()
    }

    #[inline]
    pub fn watts(&self, cpu: Millicores) -> Watts {
        let load = cpu as f64 * self.share;
        match self.assumed_slope {
            None => self.weight * self.node.profile.curve().watts(load),
            // Packing is a sure gain only if it lets a node switch off. Elsewhere a cost that rises with load spreads
            // the work, as kube-scheduler's default rule does.
            Some(slope) if self.node.profile.power_off().is_some() => slope * cpu as f64,
            Some(slope) => slope * cpu as f64 * (1.0 + load),
        }
    }

    /// The least average power at each load, in pieces: the loads at which each starts and ends, and its price.
    pub fn price_steps(&self) -> impl Iterator<Item = (Load, Load, Price)> {
        let pieces = self.node.profile.hull().pieces();
        pieces.map(|(from, to, slope)| {
            (from, to, if self.assumed_slope.is_some() { self.best_price } else { self.price(slope) })
        })
    }

    /// The least watts per millicore at which use can rise from `from` to somewhere in `least..=most`.
    pub fn best_slope(&self, from: Millicores, least: Millicores, most: Millicores, occupied: bool) -> f64 {
        let before = self.watts(from) - if occupied { 0.0 } else { self.on_watts };
        let slope = |cpu: f64, watts: Watts| (watts - before) / (cpu - from as f64).max(1.0);
        let most = most.min(self.ceiling).max(least);
        let ends = slope(least as f64, self.watts(least)).min(slope(most as f64, self.watts(most)));
        if self.assumed_slope.is_some() {
            return ends;
        }
        let size = self.node.full_load() as f64;
        let corners =
            self.node.profile.curve().points().iter().map(|&(load, watts)| (load * size, self.weight * watts));
        let between = corners.filter(|&(cpu, _)| cpu > least as f64 && cpu < most as f64);
        between.fold(ends, |best, (cpu, watts)| best.min(slope(cpu, watts)))
    }

    /// The CPU use up to which work costs no more than `price`.
    pub fn cheap_level(&self, price: Price) -> Millicores {
        let cheap = self.price_steps().take_while(|&(.., step)| step <= price);
        (cheap.last().map_or(0.0, |(_, to, _)| to) / self.share) as Millicores
    }

    /// Expects the host to be topped up, from about `after` on, for as far as that costs no more than `price`.
    pub fn expect_refill(&mut self, price: Price, after: Seconds) {
        let price = price.max(self.best_price);
        let level = self.cheap_level(price);

        // Its waking is shared by all the work that it will go on to serve.
        self.wake_joules = 0.0;
        self.refill = Some(Refill { price, after, level, watts_at_level: self.watts(level) });
    }

    /// What work costs on a piece of the host's curve or hull with this slope.
    #[inline]
    fn price(&self, slope: f64) -> Price {
        self.weight * slope * self.share * self.slowness
    }

    /// The energy of having the use `after` in place of `before`, between two moments.
    #[inline]
    pub fn joules(&self, before: Millicores, after: Millicores, from: Seconds, until: Seconds) -> Joules {
        let (was, is) = (self.watts(before), self.watts(after));
        let Some(refill) = &self.refill else { return (is - was) * (until - from) };
        let refilled = |cpu: Millicores, watts: Watts| {
            let above = if cpu > refill.level { watts - refill.watts_at_level } else { 0.0 };
            above + cpu.min(refill.level) as f64 * refill.price * self.node.profile.speed
        };
        let foreseen = self.foreseen(until) - self.foreseen(from);
        (is - was) * foreseen + (refilled(after, is) - refilled(before, was)) * (until - from - foreseen)
    }

    /// How many of the next `seconds` count at the cost that today's neighbours imply.
    #[inline]
    pub fn foreseen(&self, seconds: Seconds) -> Seconds {
        self.refill.map_or(seconds, |refill| seconds * refill.after / (refill.after + seconds))
    }

    /// Its running tasks, with the time that each has left.
    pub fn tasks(&self, now: Time) -> impl Iterator<Item = (Seconds, &'a Resident)> + use<'a> {
        tasks(self.node, now)
    }

    /// The work that it does in a second at its ceiling, in millicores at speed 1.
    pub fn capacity(&self) -> f64 {
        self.ceiling as f64 / self.slowness
    }
}

fn tasks(node: &Node, now: Time) -> impl Iterator<Item = (Seconds, &Resident)> {
    let residents = node.residents.has_tasks().then(|| node.residents.iter());
    residents.into_iter().flatten().filter_map(move |pod| match pod.role {
        // One that is overdue is taken to need as long again as it is overdue.
        Role::Task { expected_end } => Some(((expected_end - now).abs().max(LEAST_REMAINING), pod)),
        Role::Daemon | Role::Service => None,
    })
}
