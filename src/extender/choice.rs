//! Which of the nodes on offer a pod gets.

use std::sync::Arc;
use std::time::{Duration, Instant};

use k8s_openapi::api::core::v1::Pod;
use kube::ResourceExt;
use tokio::time::timeout;
use wattplan_api::names::annotation;
use wattplan_cache::convert::uid;
use wattplan_cache::{Answer, Key};
use wattplan_model::Name;

use super::claim::{Claimed, Question};
use super::link::Overlay;
use super::{Extender, Link};
use crate::kube::now;

/// With fewer pods than this waiting, one at a time is as good as a batch, and quicker.
const BURST: usize = 4;
/// The longest wait for a plan, or for a new leader to read the cluster. Both together are within the 2 s that
/// kube-scheduler allows an answer.
const PATIENCE: Duration = Duration::from_millis(750);
/// `preempt` follows a refusal within this time, if at all.
const SAME_ATTEMPT: Duration = Duration::from_secs(1);

pub enum Choice {
    Planned(Name),
    Cheapest(Name),
    /// None, until a plan has room for it.
    Deferred,
    /// Any: kube-scheduler chooses.
    Passed,
}

impl Choice {
    pub fn basis(&self) -> &'static str {
        match self {
            Self::Planned(_) => "planned",
            Self::Cheapest(_) => "cheapest",
            Self::Deferred => "deferred",
            Self::Passed => "passed",
        }
    }
}

/// kube-scheduler asks about one pod at a time, so a wait that was in vain must not be repeated for each.
#[derive(Default)]
pub struct Recent {
    waited_for_link: bool,
    /// The count of plans when one was last waited for in vain.
    waited_for_plan: Option<u64>,
    deferred: Option<(Name, Instant)>,
}

impl Extender {
    pub(super) async fn choose(&self, pod: &Pod, offered: &[&str]) -> Choice {
        let Some(link) = self.await_link().await else { return Choice::Passed };
        if let (Some(node), [only]) = (pod.annotations().get(annotation::PINNED_TO), offered)
            && node == only
        {
            link.with(|overlay| overlay.send(Answer::Offered(node[..].into())));
            return Choice::Planned(node[..].into());
        }
        let (key, view) = (Key::of(&pod.metadata), link.views.borrow().clone());
        let Some(pod) = view.read(pod) else { return Choice::Passed };
        let (is_task, question) = (pod.task.is_some(), Question { key, pod, offered });
        let claim = || link.with(|overlay| overlay.claim(&question, now()));
        let mut claimed = claim();
        if claimed == Claimed::Nothing && !is_task && self.await_batch(&link, &question).await {
            claimed = claim();
        }
        let reason = match claimed {
            Claimed::Node(node) => return Choice::Planned(node),
            // Otherwise free room would go to whichever task has a pod, and not to the first in the queue.
            Claimed::Nothing if is_task => {
                self.recent.lock().deferred = Some((question.pod.uid, Instant::now()));
                return Choice::Deferred;
            }
            Claimed::Nothing | Claimed::Unplanned => "this was the cheapest of the nodes that were open to it",
            Claimed::NotOffered => {
                self.metrics.deviations.with_label_values(&["not-offered"]).inc();
                "its planned node was not open to it, and this was the cheapest that was"
            }
        };
        link.with(|overlay| overlay.claim_cheapest(&question, self.objective, reason, now()))
            .map_or(Choice::Passed, Choice::Cheapest)
    }

    /// kube-scheduler starts on waiting pods the moment that it leads, which is just before we do.
    async fn await_link(&self) -> Option<Arc<Link>> {
        if self.acting().is_none() && !self.recent.lock().waited_for_link {
            let _ = timeout(PATIENCE, self.link.clone().wait_for(Option::is_some)).await;
        }
        let link = self.acting();
        self.recent.lock().waited_for_link = link.is_none();
        link
    }

    /// If the pod is one of a burst, waits for the plan that places them together, and says whether it came.
    async fn await_batch(&self, link: &Link, question: &Question<'_>) -> bool {
        let (mut views, plans) = (link.views.clone(), || link.views.borrow().plans);
        if self.recent.lock().waited_for_plan == Some(plans()) {
            return false;
        }
        let planned = timeout(PATIENCE, async {
            // A plan that is under way may have begun before this pod arrived, but the next has not.
            for _ in 0..2 {
                let in_burst = |overlay: &mut Overlay| {
                    overlay.view.unplanned >= BURST && overlay.own_reservation(question).is_none()
                };
                let Some(last) = link.with(|overlay| in_burst(overlay).then_some(overlay.view.plans)) else { return };
                link.with(|overlay| overlay.hurry());
                let _ = views.wait_for(|view| view.plans > last).await;
            }
        });
        let planned = planned.await.is_ok();
        self.recent.lock().waited_for_plan = (!planned).then(plans);
        planned
    }

    /// A pinned pod was planned into free room, and a deferred one was refused some. Neither should cost others theirs.
    pub(super) fn may_preempt(&self, pod: &Pod) -> bool {
        let deferred = self.recent.lock().deferred.take();
        let deferred =
            deferred.is_some_and(|(deferred, at)| deferred == uid(&pod.metadata) && at.elapsed() < SAME_ATTEMPT);
        !deferred && !pod.annotations().contains_key(annotation::PINNED_TO)
    }
}
