//! The requests that change the cluster. Each names its object's UID, and so never lands on a later one of its name.

use std::sync::Arc;
use std::time::Duration;

use axum::http::header::ACCEPT;
use axum::http::{self, HeaderValue};
use futures::{StreamExt, stream};
use k8s_openapi::api::core::v1::{ObjectReference, Pod};
use kube::api::{DeleteParams, EvictParams, ListParams, Patch, PatchParams, PostParams, Preconditions};
use kube::core::{DeserializeGuard, PartialObjectMeta, Request};
use kube::runtime::events::{Event, Recorder};
use kube::{Api, Client, Resource, ResourceExt};
use serde::de::IgnoredAny;
use serde_json::{Value, json};

use super::{JobRef, Key, uid};
use crate::telemetry::Metrics;
use wattplan_api::names::{self, annotation};
use wattplan_api::{EnergyJob, EnergyJobStatus};

/// kube's client would wait for ever.
const TIMEOUT: Duration = Duration::from_secs(30);
/// The API server refuses an Event with a longer note.
const MAX_NOTE_BYTES: usize = 1024;
const PAGE: u32 = 500;
const RELEASES_IN_FLIGHT: usize = 32;

#[derive(Clone)]
pub struct Writer {
    client: Client,
    events: Recorder,
    metrics: Arc<Metrics>,
}

/// The HTTP status of a request that the API server answered.
pub fn code(error: &kube::Error) -> Option<u16> {
    if let kube::Error::Api(status) = error { Some(status.code) } else { None }
}

/// Why a request failed, in the API server's words if it gave any.
pub fn explain(error: &kube::Error) -> String {
    if let kube::Error::Api(status) = error { status.message.clone() } else { error.to_string() }
}

impl Writer {
    /// The client should not retry by itself: a late write may no longer be wanted.
    pub fn new(client: Client, metrics: Arc<Metrics>) -> Self {
        Self { events: Recorder::new(client.clone(), names::SCHEDULER.into()), client, metrics }
    }

    async fn send<T>(&self, action: &str, request: impl Future<Output = kube::Result<T>>) -> kube::Result<T> {
        let result = tokio::time::timeout(TIMEOUT, request).await;
        let result = result.unwrap_or_else(|elapsed| Err(kube::Error::Service(elapsed.into())));
        // An object that has gone or changed is no fault.
        if result.as_ref().is_err_and(|error| !matches!(code(error), Some(404 | 409))) {
            self.metrics.api_errors.with_label_values(&[action]).inc();
        }
        result
    }

    fn api<K: Resource<DynamicType = (), Scope = kube::core::NamespaceResourceScope>>(&self, object: &Key) -> Api<K> {
        Api::namespaced(self.client.clone(), &object.namespace)
    }

    /// Takes JSON, so that fields newer than this build reach the pod.
    pub async fn create_pod(&self, namespace: &str, pod: &Value) -> kube::Result<Pod> {
        self.send("create-pod", self.client.request(creation(namespace, pod, false)?)).await
    }

    /// The same, but spares the API server the work of sending the pod back.
    pub async fn create_pod_unseen(&self, namespace: &str, pod: &Value) -> kube::Result<()> {
        let mut request = creation(namespace, pod, false)?;
        *request.uri_mut() = format!("{}?includeObject=None", request.uri().path()).parse().expect("it was a path");
        request.headers_mut().insert(ACCEPT, HeaderValue::from_static("application/json;as=Table;g=meta.k8s.io;v=v1"));
        self.send("create-pod", self.client.request_text(request)).await.map(drop)
    }

    /// Asks whether the pod would be admitted, and creates nothing.
    pub async fn rehearse_pod(&self, namespace: &str, pod: &Value) -> kube::Result<()> {
        self.send("create-pod", self.client.request_text(creation(namespace, pod, true)?)).await.map(drop)
    }

    pub async fn get_pod(&self, pod: &Key) -> kube::Result<Pod> {
        self.send("get-pod", self.api(pod).get(&pod.name)).await
    }

    /// The API server copies a Binding's annotations to its pod.
    pub async fn bind(&self, pod: &Key, uid: &str, node: &str, reason: Option<&str>) -> kube::Result<()> {
        let annotations = reason.map(|reason| json!({annotation::REASON: reason}));
        let binding = json!({
            "apiVersion": "v1",
            "kind": "Binding",
            "metadata": {"name": pod.name, "uid": uid, "annotations": annotations},
            "target": {"kind": "Node", "name": node},
        });
        let request = Request::new(Pod::url_path(&(), Some(&pod.namespace)));
        let request =
            request.create_subresource("binding", &pod.name, &PostParams::default(), binding.to_string().into());
        self.send("bind", self.client.request_text(request.map_err(kube::Error::BuildRequest)?)).await.map(drop)
    }

    /// With a resource version, only if the pod has not changed since.
    pub async fn delete_pod(&self, pod: &Key, uid: &str, version: Option<String>) -> kube::Result<()> {
        self.send("delete-pod", self.api::<Pod>(pod).delete(&pod.name, &only(uid, version))).await.map(drop)
    }

    /// A disruption budget's refusal is a 429, and a pod under two of them a 500.
    pub async fn evict(&self, pod: &Key, uid: &str) -> kube::Result<()> {
        let params = EvictParams { delete_options: Some(only(uid, None)), ..EvictParams::default() };
        self.send("evict", self.api::<Pod>(pod).evict(&pod.name, &params)).await.map(drop)
    }

    pub async fn annotate(&self, pod: &Key, uid: &str, annotations: &Value) -> kube::Result<()> {
        self.patch_pod(pod, json!({"uid": uid, "annotations": annotations})).await
    }

    pub async fn add_finalizer(&self, pod: &Key, uid: &str) -> kube::Result<()> {
        self.patch_pod(pod, json!({"uid": uid, "finalizers": [names::FINALIZER]})).await
    }

    pub async fn remove_finalizer(&self, pod: &Key, uid: &str) -> kube::Result<()> {
        self.patch_pod(pod, json!({"uid": uid, "$deleteFromPrimitiveList/finalizers": [names::FINALIZER]})).await
    }

    async fn patch_pod(&self, pod: &Key, metadata: Value) -> kube::Result<()> {
        let (pods, patch) = (self.api::<PartialObjectMeta<Pod>>(pod), Patch::Strategic(json!({"metadata": metadata})));
        self.send("patch-pod", pods.patch(&pod.name, &PatchParams::default(), &patch)).await.map(drop)
    }

    /// Removes our finalizer from every pod in the chosen namespaces, and says how many had it. One failure stops no other removal.
    pub async fn remove_finalizers(&self, is_chosen: impl Fn(&str) -> bool) -> kube::Result<usize> {
        let (pods, mut page) = (Api::<Pod>::all(self.client.clone()), ListParams::default().limit(PAGE));
        let mut removed = Ok(0);
        loop {
            let list = self.send("list-pods", pods.list_metadata(&page)).await?;
            let guarded = list.items.iter().filter(|pod| pod.finalizers().iter().any(|name| name == names::FINALIZER));
            let guarded = guarded.filter(|pod| is_chosen(&Key::of(&pod.metadata).namespace));
            let removals =
                guarded.map(async |pod| self.remove_finalizer(&Key::of(&pod.metadata), &uid(&pod.metadata)).await);
            for result in stream::iter(removals).buffer_unordered(RELEASES_IN_FLIGHT).collect::<Vec<_>>().await {
                match result {
                    Err(error) if code(&error) != Some(404) => removed = Err(error),
                    _ => removed = removed.map(|count| count + 1),
                }
            }
            page.continue_token = list.metadata.continue_.filter(|token| !token.is_empty());
            if page.continue_token.is_none() {
                return removed;
            }
        }
    }

    /// Replaces a job's status, only if the job is still at `version`, and returns its new version.
    pub async fn replace_status(&self, job: &JobRef, version: &str, status: &EnergyJobStatus) -> kube::Result<String> {
        let body = json!({
            "apiVersion": EnergyJob::api_version(&()),
            "kind": EnergyJob::kind(&()),
            "metadata": {"name": job.key.name, "uid": job.uid, "resourceVersion": version},
            "status": status,
        });
        let request = Request::new(EnergyJob::url_path(&(), Some(&job.key.namespace)));
        let request =
            request.replace_subresource("status", &job.key.name, &PostParams::default(), body.to_string().into());
        let request = self.client.request::<PartialObjectMeta<EnergyJob>>(request.map_err(kube::Error::BuildRequest)?);
        Ok(self.send("write-status", request).await?.resource_version().unwrap_or_default())
    }

    /// Merges fields into the status of a job or a profile.
    pub async fn patch_status<K: Resource<DynamicType = ()>>(
        &self,
        object: &ObjectReference,
        status: &Value,
    ) -> kube::Result<()> {
        let patch = Patch::Merge(json!({"metadata": {"uid": object.uid}, "status": status}));
        let request = Request::new(K::url_path(&(), object.namespace.as_deref()));
        let name = object.name.as_deref().unwrap_or_default();
        let request = request.patch_subresource("status", name, &PatchParams::default(), &patch);
        self.send("write-status", self.client.request::<IgnoredAny>(request.map_err(kube::Error::BuildRequest)?))
            .await
            .map(drop)
    }

    pub async fn get_job(&self, job: &Key) -> kube::Result<DeserializeGuard<EnergyJob>> {
        self.send("get-job", self.api(job).get(&job.name)).await
    }

    /// Its pods follow, by their owner references.
    pub async fn delete_job(&self, job: &JobRef) -> kube::Result<()> {
        let jobs = self.api::<DeserializeGuard<EnergyJob>>(&job.key);
        self.send("delete-job", jobs.delete(&job.key.name, &only(&job.uid, None))).await.map(drop)
    }

    /// An Event is not worth a retry.
    pub async fn event(&self, object: &ObjectReference, mut event: Event) {
        if let Some(note) = &mut event.note {
            note.truncate(note.floor_char_boundary(MAX_NOTE_BYTES));
        }
        if let Err(error) = self.send("event", self.events.publish(&event, object)).await {
            tracing::debug!("cannot publish an Event: {}", explain(&error));
        }
    }
}

fn creation(namespace: &str, pod: &Value, dry_run: bool) -> kube::Result<http::Request<Vec<u8>>> {
    let request = Request::new(Pod::url_path(&(), Some(namespace)));
    request
        .create(&PostParams { dry_run, ..PostParams::default() }, pod.to_string().into())
        .map_err(kube::Error::BuildRequest)
}

fn only(uid: &str, resource_version: Option<String>) -> DeleteParams {
    DeleteParams::background().preconditions(Preconditions { uid: Some(uid.to_owned()), resource_version })
}
