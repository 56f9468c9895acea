//! The one TLS back end.

use rustls::crypto::CryptoProvider;

#[expect(deprecated, reason = "kube uses ring too, and one back end is enough")]
pub fn provider() -> CryptoProvider {
    rustls::crypto::ring::default_provider()
}

/// Must come before any use of reqwest.
pub fn install() {
    // It fails only if a provider is installed already.
    let _ = provider().install_default();
}
