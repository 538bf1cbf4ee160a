use std::path::Path;
use std::sync::Arc;

use anyhow::{Context, anyhow};
use rustls::ServerConfig;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use tokio_rustls::TlsAcceptor;

pub fn acceptor(certificates: &Path, key: &Path) -> anyhow::Result<TlsAcceptor> {
    let read = |path: &Path| {
        std::fs::read(path).with_context(|| format!("cannot read {}", path.display()))
    };
    // The parser's own errors may quote the file, and that may be the private key.
    let chain: Option<Vec<CertificateDer<'static>>> =
        CertificateDer::pem_slice_iter(&read(certificates)?).map(Result::ok).collect();
    let chain = chain.filter(|chain| !chain.is_empty());
    let chain =
        chain.with_context(|| format!("{} holds no PEM certificate", certificates.display()))?;
    let private = PrivateKeyDer::from_pem_slice(&read(key)?)
        .map_err(|_| anyhow!("{} holds no unencrypted PEM private key", key.display()))?;
    let mut config = ServerConfig::builder_with_provider(fence_common::tls::provider())
        .with_safe_default_protocol_versions()?
        .with_no_client_auth()
        .with_single_cert(chain, private)
        .with_context(|| {
            format!("{} does not go with {}", key.display(), certificates.display())
        })?;
    config.alpn_protocols = vec![b"http/1.1".to_vec()];
    Ok(TlsAcceptor::from(Arc::new(config)))
}
