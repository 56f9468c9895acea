//! Reads and switches servers through their management controllers.

mod ipmi;
mod metal3;
mod redfish;

use std::time::Duration;

use k8s_openapi::api::core::v1::Secret;
use kube::{Api, Client};
use serde::{Deserialize, Serialize};
use wattplan_api::{BmcAddress, Driver};
use wattplan_model::Watts;

use self::ipmi::Ipmi;
use self::metal3::Metal3;
use self::redfish::Redfish;

/// For all the requests of one command. ipmitool may take 10 s over each to agree on a cipher suite.
const TIMEOUT: Duration = Duration::from_secs(45);

/// One server's BMC. No driver can force a running system off.
trait Bmc {
    /// Fails unless the BMC proves to control this machine.
    async fn read(&self, machine: &Identity) -> Result<Reading>;
    /// Asks the operating system to shut down.
    async fn shut_down(&self) -> Result<()>;
    async fn power_on(&self) -> Result<()>;
    /// Undoes whatever a shutdown left behind, once the node is up.
    async fn hand_back(&self) -> Result<()> {
        Ok(())
    }
}

/// What a node says that it is.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Identity {
    pub system_uuid: String,
    pub provider_id: String,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Reading {
    /// A machine that is still shutting down is not.
    pub is_off: bool,
    pub watts: Option<Watts>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Command {
    Read,
    ShutDown,
    PowerOn,
    HandBack,
}

/// No text here holds a credential.
#[derive(Clone, Debug, PartialEq, thiserror::Error)]
pub enum Error {
    /// With the version of the Secret that was tried.
    #[error("the BMC refused the credentials, which are not tried again until their Secret changes")]
    Refused(String),
    #[error("the BMC belongs to another machine: {0}")]
    Mismatch(String),
    #[error("{0}")]
    Failed(String),
    /// The BMC may have carried the command out.
    #[error("{0}")]
    InDoubt(String),
}

type Result<T> = std::result::Result<T, Error>;

fn failed(cause: impl std::fmt::Display) -> Error {
    Error::Failed(format!("{cause:#}"))
}

#[derive(Default)]
struct Credentials(Secret);

impl Credentials {
    fn bytes(&self, key: &str) -> Option<&[u8]> {
        Some(&self.0.data.as_ref()?.get(key)?.0)
    }

    /// Without the line end that `--from-file` and `echo` leave.
    fn text(&self, key: &str) -> Result<&str> {
        let text = self.bytes(key).and_then(|bytes| str::from_utf8(bytes).ok());
        Ok(text.ok_or_else(|| failed(format_args!("its Secret has no key {key}")))?.trim_end_matches(['\r', '\n']))
    }

    fn refused(&self) -> Error {
        Error::Refused(self.0.metadata.resource_version.clone().unwrap_or_default())
    }
}

#[derive(Clone)]
pub struct Bmcs {
    pub client: Client,
    /// Those of wattplan's own namespace.
    pub secrets: Api<Secret>,
}

impl Bmcs {
    /// Returns what the BMC read before the command. `refused` is the version of a Secret that it has refused.
    pub async fn send(
        &self,
        bmc: &BmcAddress,
        machine: &Identity,
        refused: Option<&str>,
        command: Command,
    ) -> Result<Reading> {
        let work = async {
            let credentials = match &bmc.credentials_secret {
                Some(name) => Credentials(
                    self.secrets
                        .get(name)
                        .await
                        .map_err(|error| failed(format_args!("cannot read Secret {name}: {error}")))?,
                ),
                None => Credentials::default(),
            };
            if refused.is_some() && refused == credentials.0.metadata.resource_version.as_deref() {
                return Err(credentials.refused());
            }
            match bmc.driver {
                _ if bmc.address.is_empty() => Err(failed("its profile gives it no address")),
                Driver::Redfish => send(Redfish::connect(bmc, &credentials, machine).await?, machine, command).await,
                Driver::Ipmi => send(Ipmi::new(bmc, &credentials)?, machine, command).await,
                Driver::Metal3 => send(Metal3::connect(bmc, &credentials, &self.client).await?, machine, command).await,
            }
        };
        tokio::time::timeout(TIMEOUT, work)
            .await
            .unwrap_or_else(|_| Err(Error::InDoubt("the BMC did not answer".into())))
    }
}

async fn send(bmc: impl Bmc, machine: &Identity, command: Command) -> Result<Reading> {
    let before = bmc.read(machine).await?;
    let sent = match command {
        Command::Read => Ok(()),
        Command::HandBack => bmc.hand_back().await,
        Command::ShutDown if before.is_off => {
            Err(failed("the BMC says that the machine is off, though its node is up"))
        }
        Command::ShutDown => bmc.shut_down().await.map_err(|error| Error::InDoubt(error.to_string())),
        // Some BMCs refuse to enter the state that they are in.
        Command::PowerOn => bmc.power_on().await.or_else(|error| if before.is_off { Err(error) } else { Ok(()) }),
    };
    sent.map(|()| before)
}

/// Firmware writes a UUID's bytes in order, or with its first three fields reversed, or wholly reversed.
fn prove_uuid(reported: &str, machine: &Identity) -> Result<()> {
    let bytes = |text: &str| {
        u128::from_str_radix(&text.replace(['-', ' ', '\n'], ""), 16)
            .ok()
            .filter(|&uuid| uuid != 0 && uuid != u128::MAX)
    };
    let own = bytes(&machine.system_uuid)
        .ok_or_else(|| failed("the node reports no system UUID, so no BMC can prove to be its own"))?;
    let mut mixed = own.to_be_bytes();
    [0..4, 4..6, 6..8].into_iter().for_each(|field| mixed[field].reverse());
    match bytes(reported).is_some_and(|uuid| [own, u128::from_be_bytes(mixed), own.swap_bytes()].contains(&uuid)) {
        true => Ok(()),
        false => Err(Error::Mismatch(format!(
            "its UUID is {:.60?}, and the node's is {:?}",
            reported.trim(),
            machine.system_uuid
        ))),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_uuid_proves_a_machine_in_any_byte_order_unless_it_is_blank() {
        let proves = |reported, own: &str| {
            prove_uuid(reported, &Identity { system_uuid: own.into(), ..Identity::default() }).is_ok()
        };
        let own = "00112233-4455-6677-8899-aabbccddeeff";
        let reported = [
            "00112233-4455-6677-8899-AABBCCDDEEFF",
            "33221100-5544-7766-8899-aabbccddeeff",
            " ff ee dd cc bb aa 99 88 77 66 55 44 33 22 11 00\n",
            "00112233-4455-6677-8899-aabbccddeef0",
            "",
        ];
        assert_eq!(reported.map(|uuid| proves(uuid, own)), [true, true, true, false, false]);
        let blank = "00000000-0000-0000-0000-000000000000";
        assert!(!proves(blank, blank));
    }
}
