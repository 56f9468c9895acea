//! IPMI over the network, through ipmitool.

use std::process::Stdio;

use reqwest::Url;
use tokio::process::Command;
use wattplan_api::BmcAddress;

use super::{Bmc, Credentials, Identity, Reading, Result, failed, prove_uuid};

const PORT: u16 = 623;
/// Get System GUID. ipmitool's own command for it guesses at the order of the bytes.
const SYSTEM_GUID: [&str; 3] = ["raw", "0x06", "0x37"];

pub(super) struct Ipmi<'a> {
    /// All the arguments that come before a command.
    arguments: Vec<String>,
    credentials: &'a Credentials,
}

impl<'a> Ipmi<'a> {
    pub fn new(bmc: &BmcAddress, credentials: &'a Credentials) -> Result<Self> {
        let url = format!("ipmi://{}", bmc.address.trim_start_matches("ipmi://"))
            .parse::<Url>()
            .ok()
            .filter(|url| url.username().is_empty());
        let (host, port) = url
            .as_ref()
            .and_then(|url| Some((url.host_str()?, url.port())))
            .ok_or_else(|| failed("its address must be a host, or host:port"))?;
        // `lanplus` is the network, and never this machine's own device. `-E` reads the password from the environment.
        let (host, port) = (host.trim_matches(['[', ']']), port.unwrap_or(PORT).to_string());
        let arguments = ["-v", "-I", "lanplus", "-H", host, "-p", &port, "-E", "-U", credentials.text("username")?]
            .map(String::from);
        let suite = bmc.cipher_suite.into_iter().flat_map(|suite| ["-C".to_owned(), suite.to_string()]);
        Ok(Self { arguments: arguments.into_iter().chain(suite).collect(), credentials })
    }

    async fn run(&self, command: &[&str]) -> Result<String> {
        let mut ipmitool = Command::new("ipmitool");
        ipmitool.args(&self.arguments).args(command).stdin(Stdio::null()).kill_on_drop(true);
        let output = ipmitool
            .env("IPMI_PASSWORD", self.credentials.text("password")?)
            .env_remove("IPMITOOL_PASSWORD")
            .output()
            .await;
        let output = output.map_err(|error| {
            failed(format_args!("cannot run ipmitool, which only the image with-ipmitool has: {error}"))
        })?;
        let errors = String::from_utf8_lossy(&output.stderr);
        match output.status.success() {
            true => Ok(String::from_utf8_lossy(&output.stdout).into()),
            // A BMC that gets as far as the exchange of keys is alive.
            false if errors.contains("HMAC is invalid") || errors.contains("unauthorized name") => {
                Err(self.credentials.refused())
            }
            false => Err(failed(format_args!("ipmitool failed: {}", errors.trim().lines().last().unwrap_or_default()))),
        }
    }
}

impl Bmc for Ipmi<'_> {
    async fn read(&self, machine: &Identity) -> Result<Reading> {
        prove_uuid(&self.run(&SYSTEM_GUID).await?, machine)?;
        let (state, power) =
            tokio::join!(self.run(&["chassis", "power", "status"]), self.run(&["dcmi", "power", "reading"]));
        let watts =
            |text: String| text.split_once("Instantaneous power reading:")?.1.split_whitespace().next()?.parse().ok();
        Ok(Reading { is_off: state?.trim_end().ends_with(" off"), watts: power.ok().and_then(watts) })
    }

    async fn shut_down(&self) -> Result<()> {
        self.run(&["chassis", "power", "soft"]).await.map(drop)
    }

    async fn power_on(&self) -> Result<()> {
        self.run(&["chassis", "power", "on"]).await.map(drop)
    }
}
