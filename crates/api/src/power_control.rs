use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::MAX_NAME;

pub const MAX_ADDRESS: usize = 512;
pub const MAX_ADDRESSES: usize = 5000;
pub const MAX_CYCLES_PER_DAY: u32 = 96;
pub const MAX_CIPHER_SUITE: u32 = 17;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct PowerControl {
    /// How the BMCs are reached.
    pub driver: Driver,
    /// Where each node's BMC is, with {node} for the node's name. For Redfish it is the URL of a BMC or of one
    /// system, for IPMI a host with an optional port, and for Metal3 a BareMetalHost's namespace/name.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    #[schemars(length(max = MAX_ADDRESS))]
    pub address: String,
    /// The addresses that do not follow that pattern, by node.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    #[schemars(extend("maxProperties" = MAX_ADDRESSES))]
    pub addresses: BTreeMap<String, String>,
    /// A Secret in wattplan's namespace, with username, password and perhaps ca.crt. Metal3 needs one only for
    /// hosts in another cluster, and reads its key kubeconfig.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(length(min = 1, max = MAX_NAME))]
    pub credentials_secret: Option<String>,
    /// Accept any certificate from a Redfish BMC.
    #[serde(default)]
    pub insecure_skip_verify: bool,
    /// The IPMI cipher suite. If absent, ipmitool asks the BMC for its best.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(range(min = 1, max = MAX_CIPHER_SUITE))]
    pub cipher_suite: Option<u32>,
    /// How often one node may go off in 24 hours.
    #[serde(default = "default_cycles")]
    #[schemars(range(max = MAX_CYCLES_PER_DAY))]
    pub max_cycles_per_day: u32,
    /// How many of this profile's nodes always stay on.
    #[serde(default)]
    #[schemars(range(max = u32::MAX))]
    pub min_nodes_on: u32,
    /// Room that is kept on for bursts and a failed node, in nodes of the median size. The largest value among
    /// profiles counts for the cluster.
    #[serde(default = "default_spare_nodes")]
    #[schemars(range(max = u32::MAX))]
    pub spare_nodes: u32,
}

fn default_cycles() -> u32 {
    4
}

fn default_spare_nodes() -> u32 {
    1
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum Driver {
    Redfish,
    #[serde(rename = "IPMI")]
    Ipmi,
    Metal3,
}

/// All that it takes to reach one node's BMC.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct BmcAddress {
    pub driver: Driver,
    pub address: String,
    pub credentials_secret: Option<String>,
    pub insecure_skip_verify: bool,
    pub cipher_suite: Option<u32>,
}

impl PowerControl {
    pub fn bmc_of(&self, node: &str) -> BmcAddress {
        let Self { driver, insecure_skip_verify, cipher_suite, .. } = *self;
        let address = self.addresses.get(node).unwrap_or(&self.address).trim().replace("{node}", node);
        BmcAddress {
            driver,
            address,
            credentials_secret: self.credentials_secret.clone(),
            insecure_skip_verify,
            cipher_suite,
        }
    }
}
