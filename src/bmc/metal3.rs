//! Metal3, whose controller holds a BareMetalHost off while it has a reboot annotation. Cluster API would reset
//! `spec.online`.

use kube::api::{DynamicObject, Patch, PatchParams};
use kube::config::Kubeconfig;
use kube::core::{ApiResource, GroupVersion};
use kube::{Api, Client, ResourceExt};
use serde_json::{Value, json};
use wattplan_api::BmcAddress;

use super::{Bmc, Credentials, Error, Identity, Reading, Result, failed};

const HOLD_OFF: &str = "reboot.metal3.io/wattplan";
/// Keeps a MachineHealthCheck from reprovisioning the machine while it is off.
const SKIP_REMEDIATION: &str = "cluster.x-k8s.io/skip-remediation";
/// The value by which we know that annotation for our own.
const OURS: &str = "wattplan";

pub(super) struct Metal3 {
    client: Client,
    namespace: String,
    host: Object,
}

struct Object(Api<DynamicObject>, DynamicObject);

impl Object {
    async fn get(client: &Client, namespace: &str, version: &str, kind: &str, name: &str) -> Result<Self> {
        let version: GroupVersion = version.parse().map_err(failed)?;
        let api = Api::namespaced_with(client.clone(), namespace, &ApiResource::from_gvk(&version.with_kind(kind)));
        let object = api
            .get(name)
            .await
            .map_err(|error| failed(format_args!("cannot read {kind} {namespace}/{name}: {error}")))?;
        Ok(Self(api, object))
    }

    async fn annotate(&self, key: &str, value: Value) -> Result<()> {
        let patch = Patch::Merge(json!({"metadata": {"uid": self.1.uid(), "annotations": {key: value}}}));
        self.0.patch(&self.1.name_any(), &PatchParams::default(), &patch).await.map(drop).map_err(failed)
    }
}

impl Metal3 {
    pub async fn connect(bmc: &BmcAddress, credentials: &Credentials, own: &Client) -> Result<Self> {
        let (namespace, name) = bmc
            .address
            .split_once('/')
            .ok_or_else(|| failed("its address must be a BareMetalHost's namespace/name"))?;
        let client = match credentials.text("kubeconfig") {
            Ok(text) => Kubeconfig::from_yaml(text)
                .ok()
                .and_then(|it| Client::try_from(it).ok())
                .ok_or_else(|| failed("the kubeconfig in its Secret cannot be used"))?,
            Err(_) => own.clone(),
        };
        let host = Object::get(&client, namespace, "metal3.io/v1alpha1", "BareMetalHost", name).await?;
        Ok(Self { client, namespace: namespace.into(), host })
    }

    /// Cluster API's Machine, which owns what consumes the host.
    async fn machine(&self) -> Result<Option<Object>> {
        let field = |name: &str| self.host.1.data["spec"]["consumerRef"][name].as_str().unwrap_or_default();
        if field("kind") != "Metal3Machine" {
            return Ok(None);
        }
        let consumer =
            Object::get(&self.client, &self.namespace, field("apiVersion"), "Metal3Machine", field("name")).await?;
        let Some(owner) = consumer.1.owner_references().iter().find(|owner| owner.kind == "Machine") else {
            return Ok(None);
        };
        Object::get(&self.client, &self.namespace, &owner.api_version, "Machine", &owner.name).await.map(Some)
    }

    /// Lets a MachineHealthCheck look after the machine again, once its node is back.
    async fn end_exemption(&self) -> Result<()> {
        let is_ours =
            |machine: &Object| machine.1.annotations().get(SKIP_REMEDIATION).is_some_and(|value| value == OURS);
        match self.machine().await?.filter(is_ours) {
            Some(machine) => machine.annotate(SKIP_REMEDIATION, Value::Null).await,
            None => Ok(()),
        }
    }
}

impl Bmc for Metal3 {
    /// A host has no UUID to show, but Metal3 has named it in its node's provider ID.
    async fn read(&self, machine: &Identity) -> Result<Reading> {
        let (host, id) = (&self.host.1, machine.provider_id.strip_prefix("metal3://").unwrap_or_default());
        if Some(id) != host.metadata.uid.as_deref()
            && !id.starts_with(&format!("{}/{}/", self.namespace, host.name_any()))
        {
            return Err(Error::Mismatch(format!("the node's providerID is {:?}", machine.provider_id)));
        }
        if host.data["spec"]["disablePowerOff"] == true {
            return Err(failed("its BareMetalHost has disablePowerOff"));
        }
        Ok(Reading { is_off: host.data["status"]["poweredOn"] == false, watts: None })
    }

    async fn shut_down(&self) -> Result<()> {
        if let Some(machine) =
            self.machine().await?.filter(|machine| !machine.1.annotations().contains_key(SKIP_REMEDIATION))
        {
            machine.annotate(SKIP_REMEDIATION, json!(OURS)).await?;
        }
        self.host.annotate(HOLD_OFF, json!(r#"{"mode":"soft"}"#)).await
    }

    async fn power_on(&self) -> Result<()> {
        self.host.annotate(HOLD_OFF, Value::Null).await
    }

    async fn hand_back(&self) -> Result<()> {
        self.power_on().await?;
        self.end_exemption().await
    }
}
