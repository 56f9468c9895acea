//! How each workload is expected to fare.

use wattplan_model::{Seconds, Time, Workload};

use crate::greedy::GreedyPlacer;
use crate::plan::{Level, Outlook};
use crate::problem::{Group, Problem};
use crate::queue::QueuedWork;
use crate::schedule::Schedule;
use crate::snapshot::Snapshot;

/// What the queue says of one workload's waiting work.
#[derive(Clone, Copy)]
struct Queued {
    level: Level,
    /// The time until it has ended, if that can be told.
    span: Option<Seconds>,
    fits_nowhere: bool,
    /// The time until its held tasks start.
    held_for: Option<Seconds>,
}

pub(crate) fn outlooks(
    snapshot: &Snapshot,
    placer: &GreedyPlacer,
    schedule: &Schedule,
    queued: &QueuedWork,
) -> Vec<Outlook> {
    let problem = placer.state.problem;
    let capacity = problem.hosts.iter().map(|host| host.capacity()).sum::<f64>().max(1.0);
    let in_use =
        (0..).zip(&problem.hosts).map(|(id, host)| placer.state.load(id) as f64 / host.slowness).sum::<f64>().max(1.0);
    let room_will_change = !placer.order.is_empty() || problem.hosts.iter().any(|host| host.node.residents.has_tasks());
    let mut in_line: Vec<Option<Queued>> = vec![None; snapshot.workloads.len()];
    let mut ahead = 0.0;
    for (sub_queue, &index) in
        queued.sub_queues.iter().flat_map(|sub_queue| sub_queue.groups.iter().map(move |group| (sub_queue, group)))
    {
        let (group, duration) = (&problem.groups[index], &schedule.durations[index]);
        let Some((workload, _)) = group.set else { continue };
        let left = group.size() - placer.started[index];
        let is_held = schedule.windows[group.ranges.clone()].iter().any(|window| window.is_held());
        let is_stuck = duration.is_stuck || left > 0 && group.limit > 0 && !is_held && !room_will_change;
        if !is_stuck {
            ahead += left as f64 * group.work();
        }
        let rounds = duration.waves * duration.task;
        // Held work is served at about the pace at which the cluster works now, once its hour has come.
        let signal_wait =
            schedule.windows[group.ranges.clone()].iter().map(|window| window.signal_wait).fold(0.0, f64::max);
        let held_for = (ahead / in_use.max(if signal_wait > 0.0 { capacity } else { 0.0 }))
            .max(signal_wait)
            .min(duration.latest.max(0.0));
        let span = if left == 0 {
            let ends = group.items.clone().map(|item| placer.state.host_of(item));
            ends.map(|id| problem.host(id).delay + group.duration(id, problem.host(id))).fold(0.0, f64::max)
        } else if is_held {
            held_for + rounds
        } else {
            rounds.max(ahead / capacity + duration.task)
        };
        let own = Queued {
            level: sub_queue.level.unwrap_or(if duration.latest <= 0.0 { Level::VeryHigh } else { Level::Medium }),
            span: (!is_stuck && !duration.later_is_stuck).then_some(span + duration.later),
            held_for: (is_held && left > 0).then_some(held_for),
            fits_nowhere: duration.is_stuck && fits_nowhere(problem, group),
        };
        let all = in_line[workload].get_or_insert(own);
        all.span = all.span.zip(own.span).map(|(all, own)| all.max(own));
        all.fits_nowhere |= own.fits_nowhere;
    }
    snapshot.workloads.iter().zip(in_line).map(|(workload, in_line)| outlook(problem, workload, in_line)).collect()
}

fn fits_nowhere(problem: &Problem, group: &Group) -> bool {
    let fits =
        |item| problem.candidates(item).iter().any(|&id| problem.host(id).node.allocatable.holds(&group.spec.requests));
    problem.ranges[group.ranges.clone()].iter().any(|items| !fits(items.start))
}

fn outlook(problem: &Problem, workload: &Workload, in_line: Option<Queued>) -> Outlook {
    let unfinished = || workload.pod_sets.iter().filter(|set| !set.is_done());
    let unstarted = unfinished().filter(|set| !set.waiting.is_empty()).map(|set| set.estimate.expected());
    let slowness = problem.hosts.first().map_or(1.0, |host| host.slowness);
    let running_until = unfinished().filter_map(|set| set.active_until).reduce(Time::max);
    let running = running_until.map_or(problem.now, |until| until.max(problem.now));
    let finish = match in_line {
        Some(in_line) => in_line.span.map(|span| running.max(problem.now + span)),
        None => Some(running + unstarted.sum::<Seconds>() * slowness),
    };
    let is_known = unfinished().all(|set| set.estimate.is_known());
    // With no estimate, only the deadline's passing shows a risk. Work that no node can take is always at risk.
    let soonest = if is_known { finish } else { finish.map(|_| problem.now) };
    let has_outrun_its_estimate = running_until.is_some_and(|until| until < problem.now);
    Outlook {
        predicted_finish: finish.filter(|_| is_known && !workload.suspended && !has_outrun_its_estimate),
        expected_start: in_line.and_then(|in_line| Some(problem.now + in_line.held_for?)),
        at_risk: workload.deadline.is_some_and(|deadline| soonest.is_none_or(|soonest| soonest > deadline)),
        fits_nowhere: in_line.is_some_and(|in_line| in_line.fits_nowhere),
        level: in_line.map(|in_line| in_line.level),
    }
}
