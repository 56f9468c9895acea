//! `dear` is switched, through a BMC that does what each test tells it to.

use super::*;
use crate::bmc::{Command, Error, Reading};

#[derive(Default)]
pub struct Machine {
    is_off: bool,
    taints: Vec<Value>,
    record: Option<PowerRecord>,
    commands: Vec<Command>,
    reads: usize,
    fault: Option<Fault>,
}

#[derive(Clone, Copy, PartialEq)]
enum Fault {
    Hangs,
    AnotherMachines,
    IgnoresShutdown,
    ClaimsOff,
    ClaimsOn,
    NeverBoots,
    /// The operator ends after it has stored a shutdown, and before it sends it.
    OperatorEnds,
}

impl Rig {
    pub(super) fn switch(&mut self, step: Step, record: Box<PowerRecord>) -> Option<Reply> {
        let (machine, mut answer) = (&mut self.machine, Ok(None));
        match step {
            Step::Store => machine.record = Some(*record.clone()),
            Step::Forget => machine.record = None,
            Step::Taint(ref taint) => {
                machine.taints = Vec::from_iter(
                    taint
                        .iter()
                        .map(|it| json!({"key": it.key, "value": it.value, "effect": format!("{:?}", it.effect)})),
                );
            }
            Step::Send(_) if machine.fault == Some(Fault::Hangs) => answer = Err(Error::InDoubt("no answer".into())),
            Step::Send(_) if machine.fault == Some(Fault::AnotherMachines) => {
                answer = Err(Error::Mismatch("its UUID".into()))
            }
            Step::Send(Command::ShutDown) if machine.fault == Some(Fault::OperatorEnds) => {
                machine.record = Some(*record);
                return None;
            }
            Step::Send(command) => {
                machine.commands.extend([Command::ShutDown, Command::PowerOn].contains(&command).then_some(command));
                machine.reads += usize::from(command == Command::Read);
                match (command, machine.fault) {
                    (Command::ShutDown, fault) => {
                        machine.record = Some(*record.clone());
                        machine.is_off = !matches!(fault, Some(Fault::IgnoresShutdown | Fault::ClaimsOff));
                    }
                    (Command::PowerOn, fault) => machine.is_off &= fault == Some(Fault::NeverBoots),
                    _ => {}
                }
                let is_off =
                    machine.fault == Some(Fault::ClaimsOff) || machine.is_off && machine.fault != Some(Fault::ClaimsOn);
                answer = Ok(Some(Reading { is_off, watts: None }));
            }
        }
        self.show_node();
        Some(Reply::Power(step, record, answer))
    }

    fn show_node(&mut self) {
        let ready = json!({"type": "Ready", "status": if self.machine.is_off { "Unknown" } else { "True" }});
        let status = json!({"allocatable": {"cpu": 8, "pods": 110}, "conditions": [ready]});
        self.store::<Node>("dear", json!({"metadata": {"labels": {"model": "dear"}}, "spec": {"taints": self.machine.taints}, "status": status}));
    }

    /// A new operator, on what the last one stored.
    fn with_machine(machine: Machine, now: Time) -> Self {
        let mut rig = Self { machine, now, ..Self::new() };
        let control = json!({"driver": "Redfish", "address": "bmc", "credentialsSecret": "bmc", "spareNodes": 0, "maxCyclesPerDay": 2});
        let spec = json!({"nodeSelector": {"matchLabels": {"model": "dear"}}, "powerOff": {"afterIdle": "10s", "bootTime": "10s", "control": control}});
        rig.store::<DeserializeGuard<NodeProfile>>("dear", json!({"metadata": {"generation": 2}, "spec": spec}));
        rig.show_node();
        rig.handle(Input::Loaded(History::default(), Vec::new(), Vec::from_iter(rig.machine.record.clone())));
        rig
    }

    /// Lets some rounds of samples pass, of five seconds each.
    fn rounds(&mut self, count: u32) {
        for _ in 0..count {
            self.handle(Input::Measured(Round {
                usage: Err(anyhow::anyhow!("none")),
                meter: None,
                watts: Ok(Default::default()),
                stale_watts: Default::default(),
            }));
            self.pass(5);
        }
    }

    fn phase(&self) -> Phase {
        self.machine.record.as_ref().unwrap().phase
    }

    fn is_in_use(&self) -> bool {
        !self.machine.is_off && self.machine.taints.is_empty()
    }
}

fn idle(fault: Option<Fault>, rounds: u32) -> Rig {
    let mut rig = Rig::with_machine(Machine { fault, ..Machine::default() }, 1e6);
    rig.rounds(rounds);
    rig
}

/// Fills `cheap`, and adds a pod of another scheduler that so has no room.
fn overflow(rig: &mut Rig) {
    let pod = |cpu: u32| json!({"spec": {"containers": [{"name": "a", "resources": {"requests": {"cpu": cpu}}}]}});
    let (mut first, mut second) = (pod(6), pod(4));
    first["spec"]["nodeName"] = json!("cheap");
    second["status"] = json!({"phase": "Pending", "conditions": [{"type": "PodScheduled", "status": "False", "reason": "Unschedulable"}]});
    rig.put_pod("first", first);
    rig.put_pod("second", second);
    rig.rounds(2);
}

#[test]
fn an_idle_node_goes_off_and_is_woken_for_any_schedulers_pod_as_often_as_its_profile_allows() {
    let mut rig = idle(None, 8);
    for _ in 0..2 {
        assert!(rig.phase() == Phase::Off && rig.machine.taints[0]["key"] == "wattplan.dev/powered-off");
        overflow(&mut rig);
        assert!(rig.is_in_use());
        Pod::store(rig.controllers.cache(), &key("second"), None, rig.now).unwrap();
        rig.rounds(400);
    }
    assert!(
        rig.is_in_use()
            && rig.machine.commands.len() == 4
            && rig.machine.record.unwrap().reason.contains("maxCyclesPerDay")
    );
}

#[test]
fn a_node_whose_bmc_hangs_or_is_anothers_is_never_touched() {
    for fault in [Fault::Hangs, Fault::AnotherMachines] {
        let rig = idle(Some(fault), 20);
        assert!(rig.is_in_use() && rig.machine.commands.is_empty() && rig.logged("dear", "BmcFailed: ") == 1);
        assert!(rig.logged("dear", "1 of its nodes cannot be switched") > 0);
    }
}

#[test]
fn a_node_that_runs_on_saves_nothing_and_is_put_back_to_use() {
    for fault in [Fault::IgnoresShutdown, Fault::ClaimsOff] {
        let rig = idle(Some(fault), 60);
        assert_eq!(
            (rig.phase(), rig.is_in_use(), &rig.machine.commands[..]),
            (Phase::ShutdownIgnored, true, &[Command::ShutDown][..])
        );
        assert_eq!(rig.controllers.cx.metrics.power_off_joules.with_label_values(Metrics::PLAIN).get(), 0.0);
    }
    let mut rig = idle(Some(Fault::IgnoresShutdown), 60);
    rig.machine.is_off = true;
    rig.show_node();
    rig.rounds(3);
    assert!(rig.is_in_use(), "a shutdown that takes effect late is undone");
}

#[test]
fn a_node_that_is_down_while_its_bmc_says_on_is_started() {
    let rig = idle(Some(Fault::ClaimsOn), 40);
    assert!(
        rig.is_in_use()
            && rig.logged("dear", "PoweredOff") == 0
            && rig.machine.commands == [Command::ShutDown, Command::PowerOn]
    );
}

#[test]
fn a_node_that_never_boots_is_set_aside() {
    let mut rig = idle(Some(Fault::NeverBoots), 8);
    overflow(&mut rig);
    rig.rounds(30);
    assert_eq!((rig.phase(), rig.logged("dear", "BootFailed")), (Phase::SetAside, 1));
}

#[test]
fn a_pod_that_lands_at_any_moment_has_its_node_on() {
    for seconds in 0..40 {
        let mut rig = idle(None, 1);
        (0..seconds).for_each(|_| {
            rig.controllers.cache().changes.affect_plan = true;
            rig.pass(1)
        });
        let was_sent = !rig.machine.commands.is_empty();
        rig.put_pod("late", json!({"spec": {"nodeName": "dear", "containers": []}, "status": {"phase": "Running"}}));
        rig.rounds(6);
        assert!(rig.is_in_use() && rig.machine.commands.is_empty() != was_sent, "after {seconds} s");
    }
}

#[test]
fn an_operator_can_die_at_any_step_and_a_deleted_profile_wakes_its_nodes() {
    for seconds in 0..40 {
        let mut rig = idle(None, seconds / 5);
        rig.pass(seconds % 5);
        let mut rig = Rig::with_machine(rig.machine, rig.now);
        rig.rounds(10);
        assert_eq!(
            (rig.phase(), &rig.machine.commands[..]),
            (Phase::Off, &[Command::ShutDown][..]),
            "after {seconds} s"
        );
        let mut rig = Rig::with_machine(rig.machine, rig.now);
        <DeserializeGuard<NodeProfile>>::store(rig.controllers.cache(), &key("dear"), None, rig.now).unwrap();
        rig.rounds(3);
        assert!(rig.is_in_use() && rig.machine.record.is_none());
    }
}

#[test]
fn a_shutdown_that_was_stored_but_not_sent_is_sent_by_the_next_operator_and_no_other_is_repeated() {
    let rig = idle(Some(Fault::OperatorEnds), 8);
    assert!(rig.phase() == Phase::Stopping && rig.machine.commands.is_empty());
    let mut rig = Rig::with_machine(Machine { fault: None, ..rig.machine }, rig.now);
    rig.rounds(3);
    assert_eq!((rig.phase(), &rig.machine.commands[..]), (Phase::Off, &[Command::ShutDown][..]));

    let rig = idle(Some(Fault::IgnoresShutdown), 8);
    let mut rig = Rig::with_machine(rig.machine, rig.now);
    rig.rounds(3);
    assert_eq!((rig.phase(), &rig.machine.commands[..]), (Phase::Stopping, &[Command::ShutDown][..]));
}

#[test]
fn a_node_that_someone_starts_by_hand_is_accepted() {
    let mut rig = idle(None, 8);
    rig.machine.is_off = false;
    rig.show_node();
    rig.rounds(100);
    assert!(rig.is_in_use() && rig.machine.commands == [Command::ShutDown]);
}

#[test]
fn a_bmc_rests_between_reads_however_often_samples_come() {
    let mut rig = idle(None, 8);
    rig.machine.reads = 0;
    rig.rounds(20);
    assert!((5..=10).contains(&rig.machine.reads), "{} reads in 100 s", rig.machine.reads);
}
