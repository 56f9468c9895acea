//! The problem that most of the papers pose: independent tasks, all there at time 0, on machines that each run one
//! at a time.

use std::sync::Arc;

use wattplan_model as model;
use wattplan_model::{
    Estimate, Joules, Learned, Node, PodSet, PodSpec, PowerCurve, Profile, Resources, Seconds, Time, Watts, Workload,
};
use wattplan_planner::{Objective, Policy, Queue, Snapshot, Solver, Stop, Tuning, Work, assign};
use wattplan_sim::{Scenario, Scheduler, Submission, replay};

#[derive(Clone)]
pub struct Batch {
    pub machines: Vec<Machine>,
    pub tasks: Vec<Task>,
}

#[derive(Clone, Copy)]
pub struct Machine {
    pub speed: f64,
    /// While it runs a task. Otherwise it draws nothing.
    pub watts: Watts,
}

impl Machine {
    pub fn of_speed(speed: f64) -> Self {
        Self { speed, watts: 1.0 }
    }
}

#[derive(Clone, Default)]
pub struct Task {
    /// At speed 1.
    pub length: Seconds,
    /// Its time on each machine, if that does not follow from the speeds.
    pub times: Option<Vec<Seconds>>,
    pub deadline: Option<Time>,
}

impl Task {
    pub fn of_times(times: Vec<Seconds>) -> Self {
        Self { length: crate::table::mean(times.iter().copied()), times: Some(times), deadline: None }
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Outcome {
    pub makespan: Seconds,
    pub joules: Joules,
    /// The share of the machines' time, until the makespan, in which they work.
    pub utilisation: f64,
    /// The share of tasks that end after their deadline.
    pub missed: f64,
}

pub fn for_makespan(queue: Queue, solver: Solver) -> Policy {
    Policy { queue, solver, objective: Objective::Makespan, ..Policy::default() }
}

impl Batch {
    pub fn time(&self, task: usize, machine: usize) -> Seconds {
        let task = &self.tasks[task];
        task.times.as_ref().map_or(task.length / self.machines[machine].speed, |times| times[machine])
    }

    /// The makespan if work could be cut up at will. It holds only where times follow from speeds.
    pub fn even_makespan(&self) -> Seconds {
        self.work() / self.machines.iter().map(|machine| machine.speed).sum::<f64>()
    }

    /// No makespan is shorter, where times follow from speeds.
    pub fn makespan_bound(&self) -> Seconds {
        let longest = self.tasks.iter().map(|task| task.length).fold(0.0, f64::max);
        self.even_makespan().max(longest / self.machines.iter().map(|machine| machine.speed).fold(0.0, f64::max))
    }

    pub fn work(&self) -> Seconds {
        self.tasks.iter().map(|task| task.length).sum()
    }

    /// In order, to the machines in turn.
    pub fn in_turn(&self) -> Outcome {
        self.back_to_back((0..self.tasks.len()).zip((0..self.machines.len()).cycle()))
    }

    /// In order, each to the machine that comes free first.
    pub fn first_come(&self) -> Outcome {
        self.next_free(0..self.tasks.len())
    }

    pub fn earliest_deadline(&self) -> Outcome {
        let due = |task: usize| self.tasks[task].deadline.unwrap_or(f64::INFINITY);
        let mut order: Vec<_> = (0..self.tasks.len()).collect();
        order.sort_by(|&a, &b| due(a).total_cmp(&due(b)));
        self.next_free(order)
    }

    fn next_free(&self, order: impl IntoIterator<Item = usize>) -> Outcome {
        let mut free = vec![0.0_f64; self.machines.len()];
        self.back_to_back(order.into_iter().map(|task| {
            let machine = (0..free.len()).min_by(|&a, &b| free[a].total_cmp(&free[b])).expect("there is a machine");
            free[machine] += self.time(task, machine);
            (task, machine)
        }))
    }

    /// The planner maps the whole batch at once.
    pub fn assigned(&self, policy: &Policy, seed: u64, stop: Stop, tuning: &Tuning) -> Outcome {
        let pairs = assign(&self.snapshot(), policy, seed, stop, tuning).into_iter();
        self.back_to_back(pairs.map(|(work, machine)| match work {
            Work::Task { workload: job, .. } => (job, machine),
            Work::Pod { .. } => unreachable!("a batch has no pods"),
        }))
    }

    /// The planner decides cycle by cycle, as on a cluster. Times must follow from speeds.
    pub fn replayed(&self, policy: &Policy, seed: u64) -> anyhow::Result<Outcome> {
        let mut cluster = self.snapshot();
        let submission = |workload| Submission { workload, duration_factor: 1.0, kinds: vec!["task".into()] };
        let submissions = cluster.workloads.drain(..).map(submission).collect();
        let planner = Scheduler::Planner { policy, seed, stop: &|| Stop::QUICK };
        let schedule = replay(&Scenario::new(cluster, submissions)?, planner, |_| ())?;
        Ok(self.outcome(schedule.runs.iter().map(|run| (run.workload, run.stay.node, run.stay.end))))
    }

    /// Each machine runs its tasks in the order given, with no pause.
    fn back_to_back(&self, pairs: impl Iterator<Item = (usize, usize)>) -> Outcome {
        let mut free = vec![0.0; self.machines.len()];
        self.outcome(pairs.map(|(task, machine)| {
            free[machine] += self.time(task, machine);
            (task, machine, free[machine])
        }))
    }

    fn outcome(&self, ends: impl Iterator<Item = (usize, usize, Time)>) -> Outcome {
        let (mut makespan, mut joules, mut busy, mut late) = (0.0_f64, 0.0, 0.0, 0.0);
        let mut runs = vec![0; self.tasks.len()];
        for (task, machine, end) in ends {
            runs[task] += 1;
            makespan = makespan.max(end);
            busy += self.time(task, machine);
            joules += self.time(task, machine) * self.machines[machine].watts;
            late += f64::from(self.tasks[task].deadline.is_some_and(|deadline| end > deadline));
        }
        assert!(runs.iter().all(|&runs| runs == 1), "every task must run once");
        let utilisation = busy / (makespan * self.machines.len() as f64);
        Outcome { makespan, joules, utilisation, missed: late / self.tasks.len() as f64 }
    }

    /// A one-core node for each machine, and a job of one one-core task for each task.
    fn snapshot(&self) -> Snapshot {
        let core = Resources::pod(1000, 0);
        let node = |(id, machine): (usize, &Machine)| {
            let curve = PowerCurve::new(vec![(0.0, 0.0), (1.0, machine.watts)]).expect("watts are positive");
            let mut profile = Profile::new(curve, None);
            profile.speed = machine.speed;
            Arc::new(Node { threshold: 1.0, ..Node::new(format!("machine-{id}"), core.clone(), Arc::new(profile)) })
        };
        let nodes: Vec<_> = self.machines.iter().enumerate().map(node).collect();
        let spec = Arc::new(PodSpec { requests: core, ..PodSpec::default() });
        let job = |(id, task): (usize, &Task)| {
            let learned = task.times.as_ref().map(|times| {
                let on_node = nodes.iter().map(|node| node.name.clone()).zip(times.iter().copied()).collect();
                Learned { expected: task.length, upper: task.length, on_node: Some(Arc::new(on_node)) }
            });
            let estimate = Estimate { stated: Some(task.length), learned };
            let stage = PodSet::new("map", spec.clone(), estimate, vec![model::Task::new(0, None)]);
            Workload { deadline: task.deadline, ..job(id, vec![stage]) }
        };
        Snapshot { workloads: self.tasks.iter().enumerate().map(job).collect(), nodes, ..Snapshot::default() }
    }
}

/// Created at time 0, with no deadline.
pub fn job(id: usize, pod_sets: Vec<PodSet>) -> Workload {
    let (namespace, name) = (Default::default(), format!("job-{id}").into());
    Workload { namespace, name, created: 0.0, deadline: None, suspended: false, parallelism: None, pod_sets }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_baselines_and_the_planner_score_a_small_batch_as_by_hand() {
        let machines = vec![Machine { speed: 1.0, watts: 10.0 }, Machine { speed: 3.0, watts: 20.0 }];
        let task = |(length, due)| Task { length, times: None, deadline: Some(due) };
        let batch = Batch { machines, tasks: [(6.0, 99.0), (3.0, 99.0), (3.0, 1.0)].map(task).into() };
        assert_eq!(
            batch.in_turn(),
            Outcome { makespan: 9.0, joules: 110.0, utilisation: 10.0 / 18.0, missed: 1.0 / 3.0 }
        );
        assert_eq!((batch.first_come().makespan, batch.earliest_deadline().makespan), (6.0, 3.0));
        let ours = batch.assigned(&for_makespan(Queue::Eatsd, Solver::Auto), 0, Stop::THOROUGH, &Tuning::default());
        assert_eq!((ours.makespan, batch.makespan_bound()), (3.0, 3.0));
    }
}
