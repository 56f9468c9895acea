//! The webhook's certificate. By default each replica makes its own and lists it in the webhook's `caBundle`, so
//! no key ever leaves its process.

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, Instant, SystemTime};

use anyhow::{Context, Result};
use axum_server::tls_rustls::RustlsConfig;
use k8s_openapi::ByteString;
use k8s_openapi::api::admissionregistration::v1::{MutatingWebhookConfiguration, WebhookClientConfig};
use kube::api::PostParams;
use kube::{Api, Client};
use rcgen::{CertificateParams, KeyPair};
use rustls::ServerConfig;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use tokio::time::{sleep, timeout};

const CONFIGURATION: &str = "wattplan";
const PERIOD: Duration = Duration::from_secs(5);
const DAY: Duration = Duration::from_secs(86_400);
const LIFE: Duration = DAY.saturating_mul(90);
const RENEW_AFTER: Duration = DAY.saturating_mul(30);
/// Those of replicas that are gone drop out in time. One that still runs lists its own again.
const MOST_LISTED: usize = 16;
const PEM_END: &str = "-----END CERTIFICATE-----\n";

pub enum Certificate {
    Own,
    /// `tls.crt` and `tls.key` in this folder, which something else renews and has the API server trust.
    Mounted(PathBuf),
}

/// In PEM.
#[derive(Clone, PartialEq)]
struct Pair {
    certificate: String,
    key: String,
}

struct Keeper {
    source: Certificate,
    configurations: Api<MutatingWebhookConfiguration>,
    /// Our own, the names that it is for, and when it was made.
    own: Option<(Pair, Vec<String>, Instant)>,
}

impl Certificate {
    /// Waits for the first certificate, and then keeps the result up to date.
    pub(super) async fn keep_current(self, client: Client) -> Result<RustlsConfig> {
        let mut keeper = Keeper { source: self, configurations: Api::all(client), own: None };
        let mut served = keeper.next(None).await;
        let tls = RustlsConfig::from_config(served.server_config()?);
        let current = tls.clone();
        tokio::spawn(async move {
            loop {
                served = keeper.next(Some(&served)).await;
                match served.server_config() {
                    Ok(config) => current.reload_from_config(config),
                    Err(error) => tracing::warn!("the webhook keeps its old certificate: {error:#}"),
                }
            }
        });
        Ok(tls)
    }
}

impl Keeper {
    /// Waits for a pair other than the one that is served.
    async fn next(&mut self, served: Option<&Pair>) -> Pair {
        loop {
            let pair = match &self.source {
                Certificate::Mounted(folder) => Pair::read(folder),
                Certificate::Own => timeout(PERIOD, self.list_own()).await.unwrap_or_else(|late| Err(late.into())),
            };
            match pair {
                Ok(pair) if Some(&pair) != served => return pair,
                Ok(_) => {}
                Err(error) => {
                    tracing::warn!("the API server may not trust the webhook, and then holds nothing: {error:#}")
                }
            }
            sleep(PERIOD).await;
        }
    }

    async fn list_own(&mut self) -> Result<Pair> {
        let mut configuration =
            self.configurations.get(CONFIGURATION).await.context("cannot read its configuration")?;
        let before = configuration.clone();
        let names = Vec::from_iter(before.webhooks.iter().flatten().filter_map(|webhook| host(&webhook.client_config)));
        let pair =
            match self.own.take().filter(|(_, made_for, made)| *made_for == names && made.elapsed() < RENEW_AFTER) {
                Some(own) => self.own.insert(own).0.clone(),
                None => self.own.insert((Pair::new(names.clone())?, names, Instant::now())).0.clone(),
            };
        for webhook in configuration.webhooks.iter_mut().flatten() {
            let ByteString(bundle) = webhook.client_config.ca_bundle.get_or_insert_default();
            *bundle = listing(&String::from_utf8_lossy(bundle), &pair.certificate).into();
        }
        if configuration != before {
            self.configurations
                .replace(CONFIGURATION, &PostParams::default(), &configuration)
                .await
                .context("cannot list its certificate")?;
        }
        Ok(pair)
    }
}

/// The name by which the API server calls the webhook.
fn host(client: &WebhookClientConfig) -> Option<String> {
    let service = client.service.as_ref().map(|service| format!("{}.{}.svc", service.name, service.namespace));
    service.or_else(|| {
        Some(client.url.as_ref()?.parse::<reqwest::Url>().ok()?.host_str()?.trim_matches(['[', ']']).into())
    })
}

/// The bundle, with the certificate in it.
fn listing(bundle: &str, certificate: &str) -> String {
    if bundle.contains(certificate) {
        return bundle.into();
    }
    [certificate].into_iter().chain(bundle.split_inclusive(PEM_END)).take(MOST_LISTED).collect()
}

impl Pair {
    fn new(names: Vec<String>) -> Result<Self> {
        let (mut params, key, now) = (CertificateParams::new(names)?, KeyPair::generate()?, SystemTime::now());
        // The API server's clock may be behind ours.
        (params.not_before, params.not_after) = ((now - DAY).into(), (now + LIFE).into());
        Ok(Self { certificate: params.self_signed(&key)?.pem(), key: key.serialize_pem() })
    }

    fn read(folder: &Path) -> Result<Self> {
        let read = |name| {
            std::fs::read_to_string(folder.join(name))
                .with_context(|| format!("cannot read {name} in {}", folder.display()))
        };
        Ok(Self { certificate: read("tls.crt")?, key: read("tls.key")? })
    }

    fn server_config(&self) -> Result<Arc<ServerConfig>> {
        let chain = CertificateDer::pem_slice_iter(self.certificate.as_bytes()).collect::<Result<_, _>>()?;
        let builder = ServerConfig::builder_with_provider(crate::tls::provider().into());
        let builder = builder.with_safe_default_protocol_versions()?.with_no_client_auth();
        Ok(builder.with_single_cert(chain, PrivateKeyDer::from_pem_slice(self.key.as_bytes())?)?.into())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_bundle_keeps_the_latest_certificates_once_each() {
        let all = Vec::from_iter((0..=MOST_LISTED).map(|_| Pair::new(vec!["a.svc".into()]).unwrap().certificate));
        let bundle = all.iter().chain(&all[1..]).fold(String::new(), |bundle, one| listing(&bundle, one));
        assert_eq!(bundle, all[1..].iter().rev().cloned().collect::<String>());
    }
}
