//! What kube-scheduler's version allows.

use std::time::Duration;

use tokio::time::timeout;

/// The last minor version of Kubernetes 1 whose kube-scheduler is known to take a node that it did not offer, and
/// whose filters are all known. No documentation promises the first, and later versions add filters.
const LAST_OPEN_VERSION: u32 = 34;
const VERSION_TIMEOUT: Duration = Duration::from_secs(5);

/// Whether `filter` may answer with any node. kube-scheduler is never newer than the API server.
pub async fn takes_any_node(client: &kube::Client) -> bool {
    let Ok(Ok(version)) = timeout(VERSION_TIMEOUT, client.apiserver_version()).await else {
        tracing::warn!("cannot read the cluster's version, so pods choose only from the nodes on offer");
        return false;
    };
    is_open(&version.git_version)
}

fn is_open(version: &str) -> bool {
    let minor = version.strip_prefix("v1.").and_then(|rest| rest.split('.').next()?.parse::<u32>().ok());
    minor.is_some_and(|minor| minor <= LAST_OPEN_VERSION)
}

#[cfg(test)]
mod tests {
    #[test]
    fn only_known_versions_are_open() {
        let versions = ["v1.33.4-eks-1", "v1.34.3+k3s1", "v1.35.0", "v1.340.0", "v2.1.0", ""];
        assert_eq!(versions.map(super::is_open), [true, true, false, false, false, false]);
    }
}
