//! The requests that change the cluster. Each names its object's UID, and so never lands on a later one of its name.

use std::sync::Arc;
use std::time::Duration;

use axum::http;
use axum::http::HeaderValue;
use axum::http::header::ACCEPT;
use k8s_openapi::api::core::v1::{ObjectReference, Pod};
use kube::api::{DeleteParams, DynamicObject, EvictParams, Patch, PatchParams, PostParams, Preconditions};
use kube::core::{ApiResource, DeserializeGuard, GroupVersion, PartialObjectMeta, Request};
use kube::runtime::events::{Event, Recorder};
use kube::{Api, Client, Resource, ResourceExt};
use serde_json::{Value, json};
use wattplan_api::names::annotation;
use wattplan_api::{EnergyJob, EnergyJobStatus, names};
use wattplan_cache::Key;
use wattplan_cache::convert::JobRef;

use crate::admission::release_patch;
use crate::controllers::{ApiError, Write};
use crate::telemetry::Metrics;

/// kube's client would wait for ever.
const TIMEOUT: Duration = Duration::from_secs(30);
/// The API server refuses an Event with a longer note.
const MAX_NOTE_BYTES: usize = 1024;

#[derive(Clone)]
pub struct Writer {
    pub(super) client: Client,
    events: Recorder,
    metrics: Arc<Metrics>,
}

impl From<kube::Error> for ApiError {
    fn from(error: kube::Error) -> Self {
        match error {
            kube::Error::Api(status) => Self { code: Some(status.code), message: status.message },
            other => Self { code: None, message: other.to_string() },
        }
    }
}

impl From<kube::core::request::Error> for ApiError {
    fn from(error: kube::core::request::Error) -> Self {
        kube::Error::BuildRequest(error).into()
    }
}

pub(super) type Result<T> = std::result::Result<T, ApiError>;

impl Writer {
    /// The client should not retry by itself: a late write may no longer be wanted.
    pub fn new(client: Client, metrics: Arc<Metrics>) -> Self {
        Self { events: Recorder::new(client.clone(), names::SCHEDULER.into()), client, metrics }
    }

    pub(super) async fn send<T>(&self, action: &str, request: impl Future<Output = kube::Result<T>>) -> Result<T> {
        let result = tokio::time::timeout(TIMEOUT, request).await;
        let result = result.unwrap_or_else(|elapsed| Err(kube::Error::Service(elapsed.into()))).map_err(ApiError::from);
        // An object that has gone or changed is no fault.
        if result.as_ref().is_err_and(|error| !matches!(error.code, Some(404 | 409))) {
            self.metrics.api_errors.with_label_values(&[action]).inc();
        }
        result
    }

    fn api<K: Resource<DynamicType = (), Scope = kube::core::NamespaceResourceScope>>(&self, object: &Key) -> Api<K> {
        Api::namespaced(self.client.clone(), &object.namespace)
    }

    /// Takes JSON, so that fields newer than this build reach the pod.
    pub async fn create_pod(&self, namespace: &str, pod: &Value) -> Result<Pod> {
        self.send("create-pod", self.client.request(creation(namespace, pod, false)?)).await
    }

    /// The same, but spares the API server the work of sending the pod back.
    pub async fn create_pod_unseen(&self, namespace: &str, pod: &Value) -> Result<()> {
        let mut request = creation(namespace, pod, false)?;
        *request.uri_mut() = format!("{}?includeObject=None", request.uri().path()).parse().expect("it was a path");
        request.headers_mut().insert(ACCEPT, HeaderValue::from_static("application/json;as=Table;g=meta.k8s.io;v=v1"));
        self.send("create-pod", self.client.request_text(request)).await.map(drop)
    }

    /// What admission would make of the pod. It creates nothing.
    pub async fn dry_run(&self, namespace: &str, pod: &Value) -> Result<Pod> {
        self.send("create-pod", self.client.request(creation(namespace, pod, true)?)).await
    }

    pub async fn get_pod(&self, pod: &Key) -> Result<Pod> {
        self.send("get-pod", self.api(pod).get(&pod.name)).await
    }

    /// The API server copies a Binding's annotations to its pod.
    pub async fn bind(&self, pod: &Key, uid: &str, node: &str, reason: Option<&str>) -> Result<()> {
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
        self.send("bind", self.client.request_text(request?)).await.map(drop)
    }

    /// A disruption budget's refusal is a 429, and a pod under two of them a 500.
    pub async fn evict(&self, pod: &Key, uid: &str) -> Result<()> {
        let params = EvictParams { delete_options: Some(only(uid, None)), ..EvictParams::default() };
        self.send("evict", self.api::<Pod>(pod).evict(&pod.name, &params)).await.map(drop)
    }

    pub async fn write(&self, object: &ObjectReference, write: &Write) -> Result<()> {
        let (path, name, params) =
            (Request::new(collection(object)), object.name.as_deref().unwrap_or_default(), PatchParams::default());
        let patch = |field: &str, value: Value| {
            path.patch(name, &params, &Patch::Strategic(json!({"metadata": {"uid": object.uid, field: value}})))
        };
        let (action, request) = match write {
            Write::Finalizer(true) => ("patch-pod", patch("finalizers", json!([names::FINALIZER]))),
            Write::Finalizer(false) => {
                ("patch-pod", patch("$deleteFromPrimitiveList/finalizers", json!([names::FINALIZER])))
            }
            Write::Annotate(annotations) => (patching(object), patch("annotations", annotations.clone())),
            Write::Release => {
                let held: Value =
                    self.send(patching(object), self.client.request(path.get(name, &Default::default())?)).await?;
                let Some(patch) = release_patch(&held).filter(|_| held["metadata"]["uid"] == json!(object.uid)) else {
                    return Ok(());
                };
                (patching(object), path.patch(name, &params, &Patch::Merge(patch)))
            }
            Write::Status(status) => {
                let patch = Patch::Merge(json!({"metadata": {"uid": object.uid}, "status": status}));
                ("write-status", path.patch_subresource("status", name, &params, &patch))
            }
            Write::DeleteAtOnce => (
                "delete-pod",
                path.delete(name, &only(object.uid.as_deref().unwrap_or_default(), None).grace_period(0)),
            ),
            Write::Delete(version) => {
                let action = if object.kind.as_deref() == Some("Pod") { "delete-pod" } else { "delete-job" };
                (action, path.delete(name, &only(object.uid.as_deref().unwrap_or_default(), version.clone())))
            }
        };
        self.send(action, self.client.request_text(request?)).await.map(drop)
    }

    /// Whether the object has been deleted, or replaced by another of its name.
    pub async fn is_gone(&self, object: &ObjectReference) -> bool {
        let request = async {
            let request = Request::new(collection(object))
                .get_metadata(object.name.as_deref().unwrap_or_default(), &Default::default());
            self.client.request::<PartialObjectMeta<DynamicObject>>(request.map_err(kube::Error::BuildRequest)?).await
        };
        let action = if object.kind.as_deref() == Some("Pod") { "get-pod" } else { "get-job" };
        self.send(action, request)
            .await
            .map_or_else(|error| error.code == Some(404), |found| found.metadata.uid != object.uid)
    }

    /// Replaces a job's status, only if the job is still at `version`, and returns its new version.
    pub async fn replace_status(&self, job: &JobRef, version: &str, status: &EnergyJobStatus) -> Result<String> {
        let body = json!({
            "apiVersion": EnergyJob::api_version(&()),
            "kind": EnergyJob::kind(&()),
            "metadata": {"name": job.key.name, "uid": job.uid, "resourceVersion": version},
            "status": status,
        });
        let request = Request::new(EnergyJob::url_path(&(), Some(&job.key.namespace)));
        let request =
            request.replace_subresource("status", &job.key.name, &PostParams::default(), body.to_string().into());
        let request = self.client.request::<PartialObjectMeta<EnergyJob>>(request?);
        Ok(self.send("write-status", request).await?.resource_version().unwrap_or_default())
    }

    pub async fn get_job(&self, job: &Key) -> Result<DeserializeGuard<EnergyJob>> {
        self.send("get-job", self.api(job).get(&job.name)).await
    }

    /// An Event is not worth a retry.
    pub async fn event(&self, object: &ObjectReference, mut event: Event) {
        if let Some(note) = &mut event.note {
            note.truncate(note.floor_char_boundary(MAX_NOTE_BYTES));
        }
        if let Err(error) = self.send("event", self.events.publish(&event, object)).await {
            tracing::debug!("cannot publish an Event: {error}");
        }
    }
}

fn patching(object: &ObjectReference) -> &'static str {
    if object.kind.as_deref() == Some("Pod") { "patch-pod" } else { "patch-job" }
}

fn collection(object: &ObjectReference) -> String {
    let version: GroupVersion =
        object.api_version.as_deref().unwrap_or("v1").parse().expect("it is one of our own kinds");
    DynamicObject::url_path(
        &ApiResource::from_gvk(&version.with_kind(object.kind.as_deref().unwrap_or_default())),
        object.namespace.as_deref(),
    )
}

fn creation(namespace: &str, pod: &Value, dry_run: bool) -> Result<http::Request<Vec<u8>>> {
    let request = Request::new(Pod::url_path(&(), Some(namespace)));
    request.create(&PostParams { dry_run, ..PostParams::default() }, pod.to_string().into()).map_err(ApiError::from)
}

fn only(uid: &str, resource_version: Option<String>) -> DeleteParams {
    DeleteParams::background().preconditions(Preconditions { uid: Some(uid.to_owned()), resource_version })
}
