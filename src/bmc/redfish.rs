//! Redfish, with basic authentication, which leaves no session to clean up.

use reqwest::redirect::Policy;
use reqwest::{Certificate, RequestBuilder, StatusCode, Url};
use serde_json::{Value, json};
use wattplan_api::BmcAddress;
use wattplan_model::Watts;

use super::{Bmc, Credentials, Identity, Reading, Result, failed, prove_uuid};

/// An enclosure's BMC may list several systems, and is searched no further than this.
const MOST_SYSTEMS: usize = 64;

pub(super) struct Redfish<'a> {
    http: reqwest::Client,
    base: Url,
    credentials: &'a Credentials,
    system: Value,
}

impl<'a> Redfish<'a> {
    pub async fn connect(bmc: &BmcAddress, credentials: &'a Credentials, machine: &Identity) -> Result<Self> {
        let base = crate::http::checked(&bmc.address).map_err(failed)?;
        crate::tls::install();
        // A redirect or a proxy would take the password elsewhere.
        let mut http = reqwest::Client::builder()
            .redirect(Policy::none())
            .no_proxy()
            .tls_danger_accept_invalid_certs(bmc.insecure_skip_verify);
        if let Some(pem) = credentials.bytes("ca.crt") {
            http = http.tls_certs_only(
                Certificate::from_pem_bundle(pem).map_err(|_| failed("ca.crt in its Secret is no PEM certificate"))?,
            );
        } else if base.scheme() == "http" || bmc.insecure_skip_verify {
            http = http.tls_certs_only([]);
        }
        let mut redfish = Self { http: http.build().map_err(failed)?, base, credentials, system: Value::Null };
        redfish.system = redfish.find_system(machine).await?;
        Ok(redfish)
    }

    async fn find_system(&self, machine: &Identity) -> Result<Value> {
        if self.base.path().trim_end_matches('/').contains("/Systems/") {
            return self.get(&json!({"@odata.id": self.base.path()})).await;
        }
        let root = self.get(&json!({"@odata.id": "/redfish/v1/"})).await?;
        let (systems, mut last) = (self.get(&root["Systems"]).await?, Err(failed("the BMC lists no system")));
        for member in systems["Members"].as_array().into_iter().flatten().take(MOST_SYSTEMS) {
            let system = self.get(member).await?;
            if prove_uuid(system["UUID"].as_str().unwrap_or_default(), machine).is_ok() {
                return Ok(system);
            }
            last = Ok(system);
        }
        last
    }

    /// A link is followed only within the BMC.
    fn url(&self, path: &Value) -> Result<Url> {
        let url =
            path.as_str().and_then(|path| self.base.join(path).ok()).filter(|url| url.origin() == self.base.origin());
        url.ok_or_else(|| failed("the BMC's answer lacks a link that Redfish requires"))
    }

    async fn get(&self, link: &Value) -> Result<Value> {
        let body = self.call(self.http.get(self.url(&link["@odata.id"])?)).await?;
        serde_json::from_slice(&body).map_err(|_| failed("the BMC's answer is not JSON"))
    }

    async fn call(&self, request: RequestBuilder) -> Result<Vec<u8>> {
        let unreachable =
            |error: reqwest::Error| failed(anyhow::Error::new(error.without_url()).context("cannot reach the BMC"));
        let request = request.basic_auth(self.credentials.text("username")?, Some(self.credentials.text("password")?));
        let response = request.header("Accept", "application/json").send().await.map_err(unreachable)?;
        match response.status() {
            StatusCode::UNAUTHORIZED => return Err(self.credentials.refused()),
            status if !status.is_success() => return Err(failed(format_args!("the BMC answered {status}"))),
            _ => {}
        }
        crate::http::body(response).await.map_err(unreachable)
    }

    async fn watts(&self) -> Option<Watts> {
        let chassis = self.get(&self.system["Links"]["Chassis"][0]).await.ok()?;
        // A chassis that holds several systems meters them together.
        if chassis["Links"]["ComputerSystems"].as_array().is_some_and(|systems| systems.len() > 1) {
            return None;
        }
        for (link, field) in
            [("EnvironmentMetrics", "/PowerWatts/Reading"), ("Power", "/PowerControl/0/PowerConsumedWatts")]
        {
            if let Some(watts) = self.get(&chassis[link]).await.ok().and_then(|it| it.pointer(field)?.as_f64()) {
                return Some(watts);
            }
        }
        None
    }

    fn action(&self) -> &Value {
        &self.system["Actions"]["#ComputerSystem.Reset"]
    }

    async fn reset(&self, kind: &str) -> Result<()> {
        self.call(self.http.post(self.url(&self.action()["target"])?).json(&json!({"ResetType": kind}))).await.map(drop)
    }

    /// The kinds of reset that it allows, if it says.
    async fn allowed_resets(&self) -> Option<Vec<Value>> {
        if let Some(listed) = self.action()["ResetType@Redfish.AllowableValues"].as_array() {
            return Some(listed.clone());
        }
        let info = self.get(&json!({"@odata.id": self.action().get("@Redfish.ActionInfo")?})).await.ok()?;
        info["Parameters"].as_array()?.iter().find(|it| it["Name"] == "ResetType")?["AllowableValues"]
            .as_array()
            .cloned()
    }
}

impl Bmc for Redfish<'_> {
    async fn read(&self, machine: &Identity) -> Result<Reading> {
        prove_uuid(self.system["UUID"].as_str().unwrap_or_default(), machine)?;
        let state = self.system["PowerState"].as_str().ok_or_else(|| failed("the BMC gives no PowerState"))?;
        if self
            .allowed_resets()
            .await
            .is_some_and(|allowed| !["On", "GracefulShutdown"].iter().all(|kind| allowed.contains(&json!(kind))))
        {
            return Err(failed("the BMC does not allow both On and GracefulShutdown"));
        }
        Ok(Reading { is_off: state == "Off", watts: self.watts().await })
    }

    async fn shut_down(&self) -> Result<()> {
        self.reset("GracefulShutdown").await
    }

    async fn power_on(&self) -> Result<()> {
        self.reset("On").await
    }
}
