//! The cryptography behind every TLS connection.

use std::sync::Arc;

use rustls::crypto::CryptoProvider;

/// It is ring's. The MySQL driver brings ring anyway, and aws-lc would add a tenth to the build.
#[expect(deprecated, reason = "it has no post-quantum key exchange")]
pub fn provider() -> Arc<CryptoProvider> {
    Arc::new(rustls::crypto::ring::default_provider())
}
