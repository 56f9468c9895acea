//! Keeps room for work that is waiting for a host to drain, so that smaller work cannot starve it.

use wattplan_model::{Resources, Seconds};

use super::GreedyPlacer;
use crate::problem::{HostId, ItemId};

/// Room on one host that is kept from a moment on.
#[derive(Clone)]
pub(super) struct KeptRoom {
    group: usize,
    from: Seconds,
    /// What will be left beside the kept room.
    spare: Resources,
}

impl GreedyPlacer<'_> {
    /// Whether an item may use a host in spite of any kept room: it ends in time, or needs only what is spare.
    #[inline]
    pub(super) fn respects_keep(&self, item: ItemId, host: HostId) -> bool {
        self.kept_rooms[host as usize].as_ref().is_none_or(|kept_room| {
            let request = &self.state.problem.group_of(item).spec.requests;
            !self.outlasts(kept_room, item, host) || kept_room.spare.holds(request)
        })
    }

    fn outlasts(&self, kept_room: &KeptRoom, item: ItemId, id: HostId) -> bool {
        let (problem, group) = (self.state.problem, self.state.problem.group_of(item));
        let host = problem.host(id);
        let ends_in_time = group.estimate.is_some_and(|estimate| estimate.is_known())
            && host.delay + group.duration(id, host) * group.margin <= kept_room.from;
        !ends_in_time && kept_room.group != problem.items[item].group
    }

    /// Takes an item that is being placed from its host's spare room, or gives that back.
    pub(super) fn charge_keep(&mut self, item: ItemId, host: HostId, charge: fn(&mut Resources, &Resources)) {
        if self.kept_rooms[host as usize].as_ref().is_some_and(|kept_room| self.outlasts(kept_room, item, host))
            && let Some(kept_room) = &mut self.kept_rooms[host as usize]
        {
            charge(&mut kept_room.spare, &self.state.problem.group_of(item).spec.requests);
        }
    }

    /// Keeps room for `count` like `item`, from `latest` or as soon after as hosts can drain.
    /// Returns whether the first will have its room by then.
    pub(super) fn keep_room(&mut self, item: ItemId, count: usize, latest: Seconds) -> bool {
        let problem = self.state.problem;
        let Some(patience) = self.patience.checked_sub(problem.candidates(item).len()) else { return true };
        self.patience = patience;
        let free = problem.candidates(item).iter().filter(|&&host| self.kept_rooms[host as usize].is_none());
        let allowed = free.filter(|&&host| self.state.admit(item, host, true).is_ok());
        let mut offers: Vec<_> =
            allowed.filter_map(|&host| Some((self.drain(item, host, latest.max(0.0))?, host))).collect();
        // The sort is stable, so of the hosts that are ready in time the most efficient come first.
        offers.sort_by(|a, b| a.0.from.total_cmp(&b.0.from));
        let in_time = offers.first().is_none_or(|(kept_room, _)| kept_room.from <= latest);
        let request = &problem.group_of(item).spec.requests;
        let mut wanted = count as i64;
        for (kept_room, host) in offers {
            if wanted <= 0 {
                break;
            }
            wanted -= 1 + kept_room.spare.times(request).min(wanted);
            self.kept_rooms[host as usize] = Some(kept_room);
        }
        in_time
    }

    /// The first moment, no sooner than `from`, at which the item would fit as the host's tasks end.
    fn drain(&self, item: ItemId, id: HostId, mut from: Seconds) -> Option<KeptRoom> {
        let problem = self.state.problem;
        let (host, request) = (problem.host(id), &problem.group_of(item).spec.requests);
        if !host.room.holds(request) {
            return None;
        }
        let running = host.tasks(problem.now).map(|(left, task)| (left, &task.spec.requests));
        let starting = self.state.members(id).iter().map(|&member| problem.group_of(member)).map(|group| {
            let duration =
                if group.estimate.is_some() { host.delay + group.duration(id, host) } else { Seconds::INFINITY };
            (duration, &group.spec.requests)
        });
        let mut staying: Vec<_> = running.chain(starting).collect();
        staying.sort_unstable_by(|a, b| b.0.total_cmp(&a.0));
        // The last to end are kept for as long as the item fits beside them. The next must have ended.
        let mut spare = host.room.clone();
        for (end, other) in staying {
            if end <= from {
                break;
            }
            spare.subtract(other);
            if !spare.holds(request) {
                spare.add(other);
                from = end;
                break;
            }
        }
        spare.subtract(request);
        from.is_finite().then_some(KeptRoom { group: problem.items[item].group, from, spare })
    }
}
