//! Servers with every fault of their own go off and come back, while the operator is killed at seeded moments.

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::thread::{self, sleep};
use std::time::Duration;

use rand::seq::SliceRandom;
use rand::{RngExt, SeedableRng};
use rand_xoshiro::Xoshiro256PlusPlus;
use serde_json::json;
use wattplan_e2e::{Bmc, Cluster, Wattplan, eventually_within, setting};

use crate::fixtures::*;
use crate::power::{FAST, add_server, cluster, states, uuid, wait_until_unmarked};

#[derive(Clone, Copy, Debug, PartialEq)]
enum Fault {
    Hangs,
    /// Its BMC says that it is off, and it runs on.
    Lies,
    WrongMachine,
    IgnoresShutdown,
    NeverBoots,
    /// A pod that names the node arrives once it is tainted.
    PodLands,
    ProfileDeleted,
}
use Fault::*;

const FAULTS: [Fault; 7] = [Hangs, Lies, WrongMachine, IgnoresShutdown, NeverBoots, PodLands, ProfileDeleted];

/// The operator gives a shutdown or a boot two minutes.
const PATIENCE: Duration = Duration::from_secs(300);

struct Server {
    name: String,
    fault: Fault,
    bmc: Bmc,
}

/// Stops the thread that reads it, also when the test fails.
struct Stop<'a>(&'a AtomicBool);

impl Drop for Stop<'_> {
    fn drop(&mut self) {
        self.0.store(true, Relaxed);
    }
}

#[test]
fn no_fault_loses_a_pod_or_leaves_a_node_off() {
    let mut random = Xoshiro256PlusPlus::seed_from_u64(setting("SEED", 1));
    // A node that was just started stays on, so each round needs new ones.
    (0..setting("ROUNDS", 1)).for_each(|_| round(&mut random));
}

fn round(random: &mut Xoshiro256PlusPlus) {
    let (cluster, mut faults) = (cluster(), FAULTS);
    faults.shuffle(random);
    let servers = Vec::from_iter((0..).zip(faults).map(|(at, fault)| {
        let (name, bmc) = (format!("n{at}"), Bmc::ipmi(&cluster.sandbox, &uuid(at), fault != IgnoresShutdown));
        cluster.apply(bmc.secret(&name));
        add_server(&cluster, &name, &uuid(if fault == WrongMachine { 99 } else { at }), bmc.control.clone());
        cluster.patch("nodeprofiles", &name, json!({"spec": {"powerOff": {"bootTime": "5s"}}}));
        Server { name, fault, bmc }
    }));
    let with = |fault| servers.iter().find(|server| server.fault == fault).unwrap();
    let stop = AtomicBool::new(false);
    thread::scope(|scope| {
        let _stop = Stop(&stop);
        scope.spawn(|| follow_power(&cluster, &servers, &stop));
        let wattplan = cluster.wattplan(&FAST);
        let mut reach = |wattplan: &Wattplan, fault, wanted: &[&str]| {
            let state = || {
                if random.random_ratio(1, 20) {
                    wattplan.restart();
                }
                sleep(Duration::from_millis(500));
                states(&cluster).remove(&with(fault).name).unwrap_or_default()
            };
            eventually_within(PATIENCE, &format!("{fault:?} to be {wanted:?}"), state, |state| {
                wanted.contains(&state.as_str())
            });
        };

        with(Hangs).bmc.process.freeze();
        reach(&wattplan, PodLands, &["Tainted", "Stopping", "Off"]);
        let mut landing = pod("landing", "1");
        landing["spec"]["nodeName"] = json!(with(PodLands).name);
        cluster.apply(landing);
        with(Hangs).bmc.process.thaw();
        reach(&wattplan, NeverBoots, &["Off"]);
        wattplan.kill();
        wattplan.scheduler.kill();

        let successor = cluster.wattplan(&FAST);
        reach(&successor, ProfileDeleted, &["Off"]);
        cluster.delete("nodeprofiles", &with(ProfileDeleted).name);
        wait_until_unmarked(&cluster, &with(ProfileDeleted).name);
        [Lies, IgnoresShutdown].into_iter().for_each(|it| reach(&successor, it, &["Stopping", "ShutdownIgnored"]));
        cluster.kubectl(&["annotate", "node", &with(NeverBoots).name, "wattplan.dev/keep-on=true"]);
        for (fault, state) in
            [(Lies, "ShutdownIgnored"), (IgnoresShutdown, "ShutdownIgnored"), (NeverBoots, "SetAside")]
        {
            reach(&successor, fault, &[state]);
        }
        cluster.kubelets.reconnect(&with(NeverBoots).name);
        assert_eq!(with(WrongMachine).bmc.is_on(), Some(true));

        successor.kill();
        cluster.wattplan_cli(&["power", "on", "--all"]);
        for Server { name, fault, bmc } in &servers {
            wait_until_unmarked(&cluster, name);
            assert!(*fault == Lies || bmc.is_on() == Some(true), "{fault:?} was left off");
        }
        assert!(
            cluster.wait_for_phase("pods", "default/landing", "Running")["metadata"]["deletionTimestamp"].is_null()
        );
    });
}

/// Makes each node follow its machine's power, as far as its fault allows.
fn follow_power(cluster: &Cluster, servers: &[Server], stop: &AtomicBool) {
    let mut were_on = vec![true; servers.len()];
    while !stop.load(Relaxed) {
        for (Server { name, fault, bmc }, was_on) in servers.iter().zip(&mut were_on) {
            let is_on = bmc.is_on().unwrap_or(*was_on);
            match (std::mem::replace(was_on, is_on), is_on, fault) {
                (_, _, Lies) | (false, true, NeverBoots) => {}
                (true, false, _) => cluster.kubelets.disconnect(name),
                (false, true, _) => cluster.kubelets.reconnect(name),
                _ => {}
            }
        }
        sleep(Duration::from_millis(100));
    }
}
