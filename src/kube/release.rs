//! Takes wattplan's marks off all work, so that it runs as it would without wattplan.

use std::fmt::Debug;

use backon::Retryable;
use futures::{StreamExt, stream};
use k8s_openapi::api::batch::v1::Job;
use k8s_openapi::api::core::v1::Pod;
use kube::api::{ListParams, Patch, PatchParams};
use kube::{Api, Resource, ResourceExt};
use serde::de::DeserializeOwned;
use serde_json::json;
use wattplan_api::names::{self, annotation};
use wattplan_cache::{Key, convert};

use super::Writer;
use super::watched::Watched;
use super::writer::Result;
use crate::controllers::{ApiError, RETRIES, Write};

const PAGE: u32 = 500;
const IN_FLIGHT: usize = 32;
/// The Job controller counts a deleted pod as a failure only while the pod has this.
const JOB_TRACKING: &str = "batch.kubernetes.io/job-tracking";

/// Whether a namespace's work is to be released.
pub type Chosen<'a> = &'a (dyn Fn(&str) -> bool + Sync);

impl Writer {
    /// Resumes the held Jobs, and says how many there were.
    pub async fn resume_jobs(&self, chosen: Chosen<'_>) -> Result<usize> {
        let is_held = |job: &Job| job.annotations().contains_key(annotation::HELD);
        self.change_each("", chosen, is_held, async |job| self.write(&job.object_ref(&()), &Write::Release).await).await
    }

    /// Lifts our gate from every pod, and says how many had it.
    pub async fn lift_gates(&self, chosen: Chosen<'_>) -> Result<usize> {
        let is_held = |pod: &Pod| {
            pod.spec.iter().flat_map(|spec| spec.scheduling_gates.iter().flatten()).any(|gate| gate.name == names::GATE)
        };
        self.change_each("spec.nodeName=", chosen, is_held, async |pod| {
            self.write(&pod.object_ref(&()), &Write::Release).await
        })
        .await
    }

    /// Removes our finalizer from every pod, and says how many had it.
    pub async fn remove_finalizers(&self, chosen: Chosen<'_>) -> Result<usize> {
        let is_guarded = |pod: &Pod| pod.finalizers().iter().any(|name| name == names::FINALIZER);
        self.change_each("", chosen, is_guarded, async |pod| {
            self.write(&pod.object_ref(&()), &Write::Finalizer(false)).await
        })
        .await
    }

    /// A pod's scheduler cannot be changed. So this deletes the unbound pods that admission gave to ours, where
    /// a controller will make others, and says how many there were.
    pub async fn replace_redirected(&self, chosen: Chosen<'_>) -> Result<usize> {
        let is_replaceable = |pod: &Pod| {
            let kind = convert::controller(&pod.metadata).map(|owner| &*owner.kind);
            pod.annotations().contains_key(annotation::REDIRECTED)
                && matches!(kind, Some("ReplicaSet" | "StatefulSet" | "Job"))
        };
        let replace = async |pod: &Pod| {
            let others = Vec::from_iter(pod.finalizers().iter().filter(|name| *name != JOB_TRACKING));
            let patch =
                Patch::Merge(json!({"metadata": {"resourceVersion": pod.resource_version(), "finalizers": others}}));
            let pods = Api::<Pod>::namespaced(self.client.clone(), &Key::of(&pod.metadata).namespace);
            let pod = match self.send("patch-pod", pods.patch(&pod.name_any(), &PatchParams::default(), &patch)).await {
                // It has changed since it was listed, and may have a node.
                Err(error) if error.code == Some(409) => return Ok(()),
                patched => patched?,
            };
            self.write(&pod.object_ref(&()), &Write::Delete(None)).await
        };
        self.change_each(&unbound(), chosen, is_replaceable, replace).await
    }

    /// Whether any pod waits for our scheduler.
    pub async fn has_unbound_pods(&self) -> Result<bool> {
        let (pods, one) = (Api::<Pod>::all(self.client.clone()), ListParams::default().fields(&unbound()));
        Ok(!self.send("list-pods", pods.list_metadata(&one)).await?.items.is_empty())
    }

    /// One failure stops no other change.
    async fn change_each<K>(
        &self,
        fields: &str,
        chosen: Chosen<'_>,
        needs: impl Fn(&K) -> bool,
        change: impl AsyncFn(&K) -> Result<()>,
    ) -> Result<usize>
    where
        K: Resource<DynamicType = ()> + Clone + Debug + DeserializeOwned,
    {
        let (api, mut page) =
            (Api::<Watched<K>>::all(self.client.clone()), ListParams::default().fields(fields).limit(PAGE));
        let mut changed = Ok(0);
        loop {
            let list = self.send("list-pods", api.list(&page)).await?;
            let objects = list.items.into_iter().filter_map(|item| item.object.ok());
            let objects = objects.filter(|object| needs(object) && chosen(&Key::of(object.meta()).namespace));
            let is_conflict = |error: &ApiError| error.code == Some(409);
            let changes = objects
                .map(async |object| (|| change(&object)).retry(RETRIES.with_max_times(3)).when(is_conflict).await);
            for result in stream::iter(changes).buffer_unordered(IN_FLIGHT).collect::<Vec<_>>().await {
                match result {
                    Err(error) if error.code != Some(404) => changed = Err(error),
                    _ => changed = changed.map(|count| count + 1),
                }
            }
            page.continue_token = list.metadata.continue_.filter(|token| !token.is_empty());
            if page.continue_token.is_none() {
                return changed;
            }
        }
    }
}

fn unbound() -> String {
    format!("spec.nodeName=,spec.schedulerName={}", names::SCHEDULER)
}
