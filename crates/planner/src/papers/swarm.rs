//! Particle swarms: FLPSO, and SA-PSO, the baseline of its paper.
//!
//! A position holds, for each gene, a place in its list of candidates. Those are in order of efficiency,
//! so places that are near each other are hosts that are alike.

use rand::RngExt;

use super::fuzzy::next_inertia;
use crate::problem::HostId;
use crate::search::{Improver, Individual, Random, SearchRunner, Tuning};

/// The pull towards a particle's own best, and towards the swarm's guide.
const ACCELERATION: f64 = 1.5;
const FIRST_INERTIA: f64 = 0.9;
/// SA-PSO's inertia falls towards this, as its temperature falls by this factor each step.
const LAST_INERTIA: f64 = 0.4;
const COOLING: f64 = 0.9;
/// Its first temperature, as a share of the cost.
const FIRST_TEMPERATURE: f64 = 0.01;
/// From the constructive plan, about this many genes of each particle set out. More would only scatter it.
const SCOUTS: f64 = 6.0;

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Swarm {
    /// A fuzzy controller sets the inertia, and the best position guides the swarm.
    Fuzzy,
    /// Inertia cools, and a worse position may take over as the guide, by the Metropolis rule.
    Annealing,
}

struct Particle {
    position: Vec<f64>,
    velocity: Vec<f64>,
    best: Point,
}

#[derive(Clone)]
struct Point {
    position: Vec<f64>,
    score: crate::placement::Cost,
}

impl Improver for Swarm {
    fn improve(&self, runner: &mut SearchRunner, tuning: &Tuning) {
        let control = *self;
        let worst = runner.best.score.objective;
        if !tuning.random_start {
            runner.descend();
        }
        if !runner.next_generation() {
            return;
        }
        let (problem, floor) = (runner.start.problem, runner.start.floor(&runner.space.genes));
        let lists: Vec<&[HostId]> = runner.space.genes.iter().map(|&gene| problem.candidates(gene)).collect();
        let locate = |individual: &Individual| {
            let places =
                lists.iter().zip(&individual.hosts).map(|(list, host)| list.partition_point(|other| other < host));
            Point { position: places.map(|place| place as f64 + 0.5).collect(), score: individual.score }
        };
        let mut guide = locate(&runner.best);
        let scouting = if tuning.random_start { 1.0 } else { SCOUTS / lists.len() as f64 };
        let mut swarm: Vec<Particle> =
            (0..tuning.population).map(|_| Particle::new(&guide, &lists, scouting, &mut runner.random)).collect();
        let mut inertia = FIRST_INERTIA;
        loop {
            swarm.iter_mut().for_each(|particle| particle.fly(&guide, &lists, inertia, &mut runner.random));
            // One particle always searches around the guide itself, or a swarm that has gathered there would stall.
            if !runner.is_plain() {
                swarm[0].position.clone_from(&guide.position);
            }
            let found = runner.develop(swarm.iter().collect(), |worker, particle| {
                let hosts = lists.iter().zip(&particle.position).map(|(list, &place)| list[place as usize]);
                worker.express(&hosts.collect::<Vec<_>>());
            });
            let cooled = COOLING.powi(runner.generation() as i32);
            for (particle, individual) in swarm.iter_mut().zip(&found) {
                let point = locate(individual);
                let rise = (point.score.objective - guide.score.objective) / guide.score.objective.abs();
                let is_forgiven = control == Swarm::Annealing
                    && point.score.penalty == guide.score.penalty
                    && runner.random.random::<f64>() < (-rise / (FIRST_TEMPERATURE * cooled)).exp();
                if is_forgiven || point.score.beats(guide.score) {
                    guide = point.clone();
                }
                particle.land(point);
            }
            inertia = match control {
                Swarm::Fuzzy => {
                    next_inertia(inertia, (guide.score.objective - floor) / (worst - floor).max(f64::MIN_POSITIVE))
                }
                Swarm::Annealing => LAST_INERTIA + (FIRST_INERTIA - LAST_INERTIA) * cooled,
            };
            if !runner.next_generation() {
                return;
            }
        }
    }
}

impl Particle {
    /// A particle at `start`, each of whose genes is in motion by the chance `scouting`.
    fn new(start: &Point, lists: &[&[HostId]], scouting: f64, random: &mut Random) -> Self {
        let velocity = lists.iter().zip(&start.position).map(|(list, place)| match random.random::<f64>() < scouting {
            true => random.random::<f64>() * list.len() as f64 - place,
            false => 0.0,
        });
        Self { position: start.position.clone(), velocity: velocity.collect(), best: start.clone() }
    }

    fn fly(&mut self, guide: &Point, lists: &[&[HostId]], inertia: f64, random: &mut Random) {
        for (at, list) in lists.iter().enumerate() {
            let (place, end) = (self.position[at], list.len() as f64);
            let mut pull = |towards: &Point| ACCELERATION * random.random::<f64>() * (towards.position[at] - place);
            self.velocity[at] = (inertia * self.velocity[at] + pull(&self.best) + pull(guide)).clamp(-end, end);
            self.position[at] = (place + self.velocity[at]).clamp(0.0, end - 0.5);
        }
    }

    /// Follows the genes that repair and local search moved. The rest keep their place within their host.
    fn land(&mut self, point: Point) {
        for (place, &landed) in self.position.iter_mut().zip(&point.position) {
            if place.floor() != landed.floor() {
                *place = landed;
            }
        }
        if point.score.beats(self.best.score) {
            self.best = point;
        }
    }
}
