//! What the clients of BMCs and of signal feeds share.

use std::net::IpAddr;

use anyhow::{Context, Result, bail, ensure};
use reqwest::{Response, Url};

const MOST_BYTES: usize = 4 << 20;

/// An address to which credentials may be sent. It is HTTPS unless it says otherwise.
pub fn checked(address: &str) -> Result<Url> {
    let with_scheme = if address.contains("://") { address.to_owned() } else { format!("https://{address}") };
    let url: Url = with_scheme.parse().context("its address is no URL")?;
    let host = url.host_str().unwrap_or_default().trim_matches(['[', ']']);
    let is_loopback = host == "localhost" || host.parse().is_ok_and(|address: IpAddr| address.is_loopback());
    ensure!(
        url.username().is_empty() && url.password().is_none(),
        "credentials belong in the Secret, not in the address"
    );
    match url.scheme() {
        "https" => Ok(url),
        "http" if is_loopback => Ok(url),
        _ => bail!("its address must start with https://, since the password is sent with each request"),
    }
}

/// No more of an answer than any that we expect could be.
pub async fn body(mut response: Response) -> reqwest::Result<Vec<u8>> {
    let mut body = Vec::new();
    while let Some(chunk) = response.chunk().await?.filter(|_| body.len() < MOST_BYTES) {
        body.extend(chunk);
    }
    Ok(body)
}

#[test]
fn a_password_is_never_sent_in_the_clear_off_this_machine() {
    let addresses =
        ["bmc.example", "http://127.0.0.1:8000", "http://[::1]", "http://bmc.example", "https://a:b@bmc.example"];
    assert_eq!(addresses.map(|address| checked(address).is_ok()), [true, true, true, false, false]);
}
