//! Carries out the controllers' actions, and brings back the answers.

use std::mem::{Discriminant, discriminant};
use std::sync::{Arc, Weak};
use std::time::{Duration, Instant};

use backon::Retryable;
use futures::StreamExt;
use k8s_openapi::api::core::v1::{ObjectReference, Pod};
use kube::Resource;
use rustc_hash::FxHashMap;
use tokio::sync::{OwnedSemaphorePermit, Semaphore};
use tokio::task::JoinSet;
use tokio_util::task::JoinMap;
use tokio_util::time::{DelayQueue, delay_queue};
use wattplan_cache::Key;
use wattplan_cache::convert::{TaskPod, uid};

use super::archive::MoveRecorder;
use super::{PowerClient, Writer, now};
use crate::bmc::Command;
use crate::controllers::{
    Action, ApiError, Created, Input, Launch, Phase, RETRIES, Reply, StatusWrite, Step, Write, WriteResult, Written,
};

/// Of each kind of request, so many may be in flight for one namespace, and for all. So one tenant's backlog stands
/// before another's request with only a few of its own.
const PER_NAMESPACE: usize = 16;
const IN_ALL: usize = 48;
/// BMCs that are read at once, for no reason but to see that they answer.
const PROBES: usize = 64;
/// `DelayQueue` has a limit on delays. A job that is reconciled early only asks again.
const LONGEST_DELAY: f64 = 86_400.0;

/// Dropping it ends all that it has under way.
pub struct Executor {
    /// Unset in shadow mode, where nothing is written.
    writer: Option<Writer>,
    recorder: Arc<MoveRecorder>,
    power: PowerClient,
    probes: Arc<Semaphore>,
    /// Apart from other requests, since a stopping operator does not wait for a BMC.
    switching: JoinSet<Reply>,
    /// The requests that a controller waits for.
    requests: JoinSet<Reply>,
    /// By the object's UID and the part of it that is written.
    writes: JoinMap<(Option<String>, Discriminant<Write>), ()>,
    background: JoinSet<()>,
    status_limit: Limit,
    write_limit: Limit,
    event_limit: Limit,
    timers: DelayQueue<Key>,
    timer_keys: FxHashMap<Key, delay_queue::Key>,
}

impl Executor {
    pub fn new(writer: Option<Writer>, power: PowerClient) -> Self {
        let (requests, writes, background, status_limit, write_limit, event_limit, timers, timer_keys) =
            Default::default();
        let recorder = Arc::new(MoveRecorder::new(power.maps.clone()));
        Self {
            writer,
            recorder,
            power,
            probes: Arc::new(Semaphore::new(PROBES)),
            switching: JoinSet::new(),
            requests,
            writes,
            background,
            status_limit,
            write_limit,
            event_limit,
            timers,
            timer_keys,
        }
    }

    /// Waits for an answer, or for a job's time to come.
    pub async fn next(&mut self) -> Input {
        loop {
            tokio::select! {
             Some(reply) = self.requests.join_next() => return Input::Reply(reply.expect("a request does not panic")),
             Some(reply) = self.switching.join_next() => return Input::Reply(reply.expect("a step does not panic")),
                Some(expired) = self.timers.next() => {
              self.timer_keys.remove(expired.get_ref());
              return Input::Requeued(expired.into_inner());
             }
             Some(_) = self.writes.join_next() => {}
             Some(_) = self.background.join_next() => {}
             else => std::future::pending().await,
            }
        }
    }

    pub fn awaits_replies(&self) -> bool {
        !self.requests.is_empty()
    }

    pub fn execute(&mut self, action: Action) {
        let Some(writer) = self.writer.clone() else { return };
        match action {
            Action::CreatePod(launch) => drop(
                self.requests.spawn(async move { Reply::Created(launch.job.clone(), create(&writer, &launch).await) }),
            ),
            Action::DryRun(job, pods) => {
                let turn = self.status_limit.turn(Some(&job.key.namespace));
                self.requests.spawn(async move {
                    let _permits = turn.wait().await;
                    let pods =
                        futures::future::try_join_all(pods.iter().map(|pod| writer.dry_run(&job.key.namespace, pod)))
                            .await;
                    Reply::DryRun(job, pods)
                });
            }
            Action::WriteStatus(write) => {
                let turn = self.status_limit.turn(Some(&write.job.key.namespace));
                self.requests.spawn(async move {
                    let _permits = turn.wait().await;
                    Reply::Written(write.job.clone(), replace_status(&writer, write).await)
                });
            }
            Action::RecordMoves(moves) => {
                let recorder = self.recorder.clone();
                recorder.set(moves);
                self.background.spawn(async move { recorder.flush().await });
            }
            Action::Evict { owner, pod, uid } => {
                let recorder = self.recorder.clone();
                self.requests.spawn(async move {
                    recorder.flush().await;
                    Reply::Evicted { owner, result: writer.evict(&pod, &uid).await, uid }
                });
            }
            Action::Power(step, record) => {
                let (power, probes) = (self.power.clone(), self.probes.clone());
                self.switching.spawn(async move {
                    let is_probe =
                        step == Step::Send(Command::Read) && matches!(record.phase, Phase::On | Phase::Draining);
                    let _permit = if is_probe { probes.acquire().await.ok() } else { None };
                    let answer = power.run(&step, &record).await;
                    Reply::Power(step, record, answer)
                });
            }
            Action::Write(object, write) => {
                let turn = self.write_limit.turn(object.namespace.as_deref());
                self.writes.spawn((object.uid.clone(), discriminant(&write)), persist(writer, object, write, turn));
            }
            Action::Publish(object, event) => {
                let (kind, name) = (object.kind.as_deref(), object.name.as_deref());
                tracing::info!(
                    kind,
                    namespace = object.namespace.as_deref(),
                    name,
                    reason = event.reason,
                    note = event.note
                );
                let turn = self.event_limit.turn(object.namespace.as_deref());
                self.background.spawn(async move {
                    let _permits = turn.wait().await;
                    writer.event(&object, event).await;
                });
            }
            Action::Requeue(job, at) => {
                self.timer_keys.remove(&job).map(|timer| self.timers.remove(&timer));
                if let Some(at) = at {
                    let delay = Duration::from_secs_f64((at - now()).clamp(0.0, LONGEST_DELAY));
                    self.timer_keys.insert(job.clone(), self.timers.insert(job, delay));
                }
            }
        }
    }
}

/// Bounds the requests in flight.
struct Limit {
    all: Arc<Semaphore>,
    by_namespace: FxHashMap<String, Weak<Semaphore>>,
}

struct Turn([Arc<Semaphore>; 2]);

impl Default for Limit {
    fn default() -> Self {
        Self { all: Arc::new(Semaphore::new(IN_ALL)), by_namespace: FxHashMap::default() }
    }
}

impl Limit {
    fn turn(&mut self, namespace: Option<&str>) -> Turn {
        let namespace = namespace.unwrap_or_default();
        let own = self.by_namespace.get(namespace).and_then(Weak::upgrade).unwrap_or_else(|| {
            let own = Arc::new(Semaphore::new(PER_NAMESPACE));
            self.by_namespace.retain(|_, other| other.strong_count() > 0);
            self.by_namespace.insert(namespace.to_owned(), Arc::downgrade(&own));
            own
        });
        Turn([own, self.all.clone()])
    }
}

impl Turn {
    async fn wait(&self) -> [Option<OwnedSemaphorePermit>; 2] {
        let [own, all] = self.0.clone();
        [own.acquire_owned().await.ok(), all.acquire_owned().await.ok()]
    }
}

/// Repeats a write for as long as its object is there. A policy may refuse with any status, and only for a while.
async fn persist(writer: Writer, object: ObjectReference, write: Write, turn: Turn) {
    let attempt = || async {
        let _permits = turn.wait().await;
        let Err(error) = writer.write(&object, &write).await else { return Ok(()) };
        let is_pointless = match error.code {
            Some(404) => true,
            // A precondition has failed, and the watch will show why.
            Some(409) if matches!(write, Write::Delete(_) | Write::DeleteAtOnce) => true,
            Some(409 | 422) => writer.is_gone(&object).await,
            _ => false,
        };
        if is_pointless { Ok(()) } else { Err(error) }
    };
    let [kind, name] = [&object.kind, &object.name].map(|text| text.as_deref().unwrap_or_default());
    let _ = attempt
        .retry(RETRIES)
        .notify(|error: &ApiError, _| tracing::warn!("cannot update {kind} {name}: {error}"))
        .await;
}

async fn create(writer: &Writer, launch: &Launch) -> Created {
    let mut pod = create_once(writer, launch, launch.is_direct).await;
    let retries = launch.is_direct && pod.as_ref().is_err_and(|error| matches!(error.code, Some(400 | 403 | 422)));
    if retries {
        pod = create_once(writer, launch, false).await;
    }
    // A quota refuses both forms, and so says nothing against either.
    Created { attempt: launch.attempt, direct_refused: retries && pod.is_ok(), pod: pod.map(|pod| pod.map(Box::new)) }
}

async fn create_once(writer: &Writer, launch: &Launch, on_its_node: bool) -> Result<Option<Pod>, ApiError> {
    let (Launch { job, attempt, .. }, manifest) = (launch, launch.manifest(on_its_node));
    let answer = match launch.is_first {
        true => writer.create_pod(&job.key.namespace, &manifest).await.map(Some),
        false => writer.create_pod_unseen(&job.key.namespace, &manifest).await.map(|()| None),
    };
    match answer {
        // An earlier request that seemed to fail, or another leader's, may have made it.
        Err(conflict) if conflict.code == Some(409) => {
            let is_ours = |pod: &Pod| TaskPod::of(pod).is_some_and(|pod| pod.task == Some((job.clone(), *attempt)));
            writer.get_pod(&attempt.pod(job)).await.ok().filter(is_ours).map(Some).ok_or(conflict)
        }
        other => other,
    }
}

async fn replace_status(writer: &Writer, StatusWrite { job, version, status }: StatusWrite) -> Written {
    let began = Instant::now();
    let result = match writer.replace_status(&job, &version, &status).await {
        Ok(version) => Ok(WriteResult::Done(Box::new(status), version)),
        Err(error) if error.code == Some(409) => writer.get_job(&job.key).await.map(|found| {
            if uid(found.meta()) == job.uid { WriteResult::Overtaken(Box::new(found)) } else { WriteResult::Gone }
        }),
        Err(error) => Err(error),
    };
    let result = result
        .unwrap_or_else(|error| if error.code == Some(404) { WriteResult::Gone } else { WriteResult::Failed(error) });
    Written { took: began.elapsed().as_secs_f64(), result }
}
