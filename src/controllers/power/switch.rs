//! Takes one node through its phases, with one request under way at a time.

use kube::runtime::events::EventType;
use wattplan_model::{DAY, KeepOn, Node, POWERED_OFF_TAINT, Power, PowerState, Seconds, Taint, Time};
use wattplan_planner::Switch;

use super::record::{Phase, PowerRecord};
use crate::bmc::{self, Command, Reading};
use crate::controllers::action::node_reference;
use crate::controllers::{Action, Context};

/// The time between the taint and the last look, in which a binding that was under way lands.
const SETTLING: Seconds = 10.0;
/// How often the BMC of a node that changes state is read.
const POLL: Seconds = 3.0;
/// The wait after a failed request, and before a node that is still off is told again to start.
const RETRY: Seconds = 15.0;

/// The weight of the latest boot against all earlier ones.
const LATEST_BOOT: f64 = 0.5;

/// What the executor is asked to do for a node.
#[derive(Clone, Debug, PartialEq)]
pub enum Step {
    Store,
    Forget,
    /// Gives the node this taint, and no other of ours.
    Taint(Option<Taint>),
    /// Before a shutdown it stores the record, and looks once more at the node and its pods.
    Send(Command),
}

pub(super) struct NodeSwitch {
    pub record: PowerRecord,
    stored: Option<PowerRecord>,
    /// The last answer of its BMC in this phase.
    pub reading: Option<Reading>,
    /// Why its BMC cannot be relied on. Unset until it has been asked.
    pub verdict: Option<Result<(), bmc::Error>>,
    pub empty_since: Option<Time>,
    pub is_probe_due: bool,
    is_busy: bool,
    needs_hand_back: bool,
    /// An earlier operator may have sent the same shutdown, so a failure does not show that none was sent.
    repeats_shutdown: bool,
    /// We began this boot, so its length is the node's boot time.
    times_boot: bool,
    last_power_on: Option<Time>,
    pub last_read: Time,
    paused_until: Time,
}

impl NodeSwitch {
    pub fn new(record: PowerRecord, is_stored: bool) -> Self {
        Self {
            stored: is_stored.then(|| record.clone()),
            needs_hand_back: is_stored && record.woken.is_some() && !record.may_be_off(),
            record,
            reading: None,
            verdict: None,
            empty_since: None,
            is_probe_due: true,
            is_busy: false,
            repeats_shutdown: false,
            times_boot: false,
            last_power_on: None,
            last_read: 0.0,
            paused_until: 0.0,
        }
    }

    pub fn state(&self) -> PowerState {
        let since = self.record.since;
        match self.record.phase {
            Phase::On | Phase::ShutdownIgnored => PowerState::On,
            Phase::Draining => PowerState::Draining { since },
            Phase::Tainted | Phase::Stopping => PowerState::Stopping,
            Phase::Off => PowerState::Off { since },
            Phase::Booting => PowerState::Booting,
            Phase::SetAside => PowerState::SetAside,
        }
    }

    /// As the planner should see it. `keep_on` is what the cluster's objects say.
    pub fn power(&self, keep_on: Option<KeepOn>, cx: &Context) -> Power {
        let is_unproven = self.state().is_up() && self.verdict != Some(Ok(())) && !cx.settings.shadow;
        let doubts =
            [(self.record.phase == Phase::ShutdownIgnored, KeepOn::ShutdownIgnored), (is_unproven, KeepOn::Bmc)];
        Power {
            state: self.state(),
            cycles: self.record.cycles(cx.now),
            boot_time: self.record.learned_boot,
            woken: self.record.woken,
            keep_on: keep_on.or(doubts.into_iter().find_map(|(holds, doubt)| holds.then_some(doubt))),
        }
    }

    fn enter(&mut self, phase: Phase, reason: &str, cx: &mut Context) {
        let was_off = self.record.may_be_off();
        (self.record.phase, self.record.since, self.record.reason) = (phase, cx.now.floor(), reason.into());
        (self.reading, self.last_power_on, self.times_boot) = (None, None, self.times_boot && phase == Phase::SetAside);
        (self.record.is_unanswered, self.repeats_shutdown) = (false, false);
        if was_off && self.state() == PowerState::On {
            (self.record.woken, self.needs_hand_back) = (Some(cx.now), true);
        }
        let event = match phase {
            Phase::On if was_off => Some((EventType::Normal, "PoweredOn")),
            Phase::Stopping => Some((EventType::Normal, "ShuttingDown")),
            Phase::Off => Some((EventType::Normal, "PoweredOff")),
            Phase::Booting => Some((EventType::Normal, "Waking")),
            Phase::SetAside => Some((EventType::Warning, "BootFailed")),
            Phase::ShutdownIgnored => Some((EventType::Warning, "ShutdownIgnored")),
            Phase::On | Phase::Draining | Phase::Tainted => None,
        };
        if let Some((severity, name)) = event {
            cx.event(&node_reference(&self.record.node), severity, name, reason);
            cx.metrics.power_events.with_label_values(&[name]).inc();
        }
        cx.replan_if(true);
    }

    /// Does as a plan says, if the node is still as the plan saw it.
    pub fn switch(&mut self, switch: Option<Switch>, reason: &str, cx: &mut Context) {
        match (switch, self.record.phase) {
            (Some(Switch::Drain), Phase::On) => self.enter(Phase::Draining, reason, cx),
            (Some(Switch::Keep), Phase::Draining) => self.enter(Phase::On, reason, cx),
            (Some(Switch::Off), Phase::Draining) => self.enter(Phase::Tainted, reason, cx),
            (Some(Switch::Wake), Phase::Off) => {
                self.enter(Phase::Booting, reason, cx);
                self.times_boot = true;
            }
            (None, Phase::On | Phase::Draining | Phase::Off) => self.record.reason = reason.into(),
            _ => {}
        }
    }

    /// Moves on by what the node and its BMC show. `node` is unset once the Node has been deleted.
    pub fn observe(&mut self, node: Option<&Node>, cx: &mut Context) {
        let is_ready = node.is_some_and(|node| node.ready);
        let is_free = node.is_some_and(|node| node.profile.control.is_some() && node.is_empty());
        let is_tainted = node.is_some_and(|node| node.taints.iter().any(|taint| &*taint.key == POWERED_OFF_TAINT));
        let (is_off, waited) = (self.reading.map(|reading| reading.is_off), cx.now - self.record.since);
        let is_late = waited > self.record.patience();
        let (phase, reason) = match self.record.phase {
            Phase::Draining if node.is_none_or(|node| node.profile.control.is_none()) => {
                (Phase::On, "its profile has no power control")
            }
            Phase::Tainted
                if !is_free || !is_ready || node.is_some_and(|node| node.cordoned || node.power.keep_on.is_some()) =>
            {
                (Phase::On, "it was needed after all")
            }
            Phase::Stopping if !is_ready && is_off == Some(true) => {
                (Phase::Off, "its BMC and Kubernetes agree that it is off")
            }
            Phase::Stopping if is_late && is_ready => {
                (Phase::ShutdownIgnored, "it still runs, long after its shutdown, and stays on for a day")
            }
            Phase::Stopping if is_late => (Phase::Booting, "its BMC has not confirmed that it is off"),
            Phase::ShutdownIgnored if !is_ready && is_off == Some(true) => {
                (Phase::Booting, "its shutdown took effect late")
            }
            Phase::ShutdownIgnored if waited > DAY => (Phase::On, "a day has passed since it ignored a shutdown"),
            Phase::Off if is_ready => (Phase::On, "something else has started it"),
            Phase::Off if is_off == Some(false) || !is_tainted => {
                (Phase::Booting, "something else has started it, or removed its taint")
            }
            Phase::Off if !is_free => (Phase::Booting, "it has a pod, or its profile has no power control"),
            Phase::Booting | Phase::SetAside if is_ready => {
                if self.times_boot && self.record.phase == Phase::Booting {
                    let earlier = self.record.learned_boot.unwrap_or(waited);
                    self.record.learned_boot = Some(earlier + LATEST_BOOT * (waited - earlier));
                }
                (Phase::On, "it has booted")
            }
            Phase::Booting if is_late => {
                (Phase::SetAside, "it has not become Ready since it was woken, so another node takes its place")
            }
            _ => return,
        };
        self.enter(phase, reason, cx);
    }

    /// Sends the most pressing request, if none is under way.
    pub fn act(&mut self, node: Option<&Node>, cx: &mut Context) {
        if self.is_busy || cx.now < self.paused_until || cx.settings.shadow {
            return;
        }
        let (taint, phase) = (self.state().taint(), self.record.phase);
        let has_taint = node.is_none_or(|node| node.taints.iter().filter(|it| it.is_ours()).eq(&taint));
        let is_waking = matches!(phase, Phase::Booting | Phase::SetAside);
        let is_still_off = self.reading.is_none_or(|reading| reading.is_off);
        let is_retired = node.is_none_or(|node| node.profile.control.is_none())
            && (phase == Phase::On || node.is_none() && is_waking && !is_still_off);
        let step = match phase {
            _ if is_waking && self.last_power_on.is_none_or(|at| is_still_off && cx.now - at >= RETRY) => {
                Step::Send(Command::PowerOn)
            }
            _ if !has_taint => Step::Taint(taint),
            _ if self.needs_hand_back => Step::Send(Command::HandBack),
            _ if is_retired => Step::Forget,
            _ if self.stored.as_ref() != Some(&self.record) => Step::Store,
            Phase::Tainted if cx.now - self.record.since >= SETTLING && cx.now >= cx.in_doubt_until => {
                self.record.shutdowns.retain(|&at| cx.now - at < DAY);
                self.record.shutdowns.push(cx.now);
                self.enter(Phase::Stopping, &self.record.reason.clone(), cx);
                self.record.is_unanswered = true;
                Step::Send(Command::ShutDown)
            }
            Phase::Stopping if self.record.is_unanswered && !is_still_off => {
                (self.record.since, self.repeats_shutdown) = (cx.now.floor(), true);
                Step::Send(Command::ShutDown)
            }
            _ if self.is_probe_due
                || matches!(phase, Phase::Stopping | Phase::Booting) && cx.now - self.last_read >= POLL =>
            {
                Step::Send(Command::Read)
            }
            _ => return,
        };
        match step {
            Step::Send(Command::PowerOn) => self.last_power_on = Some(cx.now),
            Step::Send(Command::HandBack) => self.needs_hand_back = false,
            _ => {}
        }
        self.is_busy = true;
        cx.actions.push(Action::Power(step, self.record.clone().into()));
    }

    /// `sent` is the record as it was when the step began.
    pub fn take_answer(
        &mut self,
        step: &Step,
        sent: PowerRecord,
        answer: Result<Option<Reading>, bmc::Error>,
        cx: &mut Context,
    ) {
        self.is_busy = false;
        let Step::Send(command) = *step else {
            match answer {
                Ok(_) if *step == Step::Store => self.stored = Some(sent),
                // The watch will show the taint.
                Ok(_) => self.paused_until = cx.now + 1.0,
                Err(error) => {
                    tracing::warn!(node = &*sent.node, "cannot update the node or its record: {error}");
                    self.paused_until = cx.now + RETRY;
                }
            }
            return;
        };
        (self.is_probe_due, self.last_read) = (false, cx.now);
        self.record.is_unanswered &= command != Command::ShutDown;
        if command == Command::ShutDown
            && !self.repeats_shutdown
            && let Err(error) = &answer
            && !matches!(error, bmc::Error::InDoubt(_))
        {
            self.record.shutdowns.pop();
            (self.record.phase, self.stored) = (Phase::Tainted, None);
            self.enter(Phase::On, &format!("no shutdown was sent: {error}"), cx);
        }
        // A reading from before a command, or from an earlier phase, says nothing of its effect.
        self.reading =
            answer.clone().ok().flatten().filter(|_| {
                command == Command::Read && sent.since == self.record.since && sent.phase == self.record.phase
            });
        match &answer {
            Ok(_) => self.record.refused = None,
            Err(bmc::Error::Refused(version)) => self.record.refused = Some(version.clone()),
            Err(_) => {}
        }
        if let Err(error) = &answer
            && self.verdict.as_ref().is_none_or(Result::is_ok)
        {
            cx.event(&node_reference(&sent.node), EventType::Warning, "BmcFailed", &error.to_string());
        }
        self.verdict = Some(answer.map(drop));
    }
}
