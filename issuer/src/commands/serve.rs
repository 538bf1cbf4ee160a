use std::net::{SocketAddr, ToSocketAddrs};
use std::path::PathBuf;
use std::time::Duration;

use anyhow::{anyhow, bail};
use fence_common::Refusal;
use fence_common::limits::MEMORY_DEFAULT_MIB;

use super::options::StoreOptions;
use super::output::print;
use crate::edge::{Edge, tls};
use crate::keys::Keys;
use crate::log;
use crate::store::Bounds;
use crate::store::embedded::Purpose;
use crate::worker::Worker;

#[derive(Debug, clap::Args)]
pub struct Args {
    /// Where to listen. Anything but loopback needs --keys
    #[arg(long, value_name = "ADDRESS", default_value = "127.0.0.1:7878", value_parser = address)]
    listen: SocketAddr,
    /// Demand a key from this file, which `keygen` writes. Changes take effect at once
    #[arg(long, value_name = "FILE")]
    keys: Option<PathBuf>,
    /// Serve HTTPS with this PEM certificate chain
    #[arg(long, value_name = "FILE", requires = "tls_key")]
    tls_cert: Option<PathBuf>,
    /// The PEM private key for --tls-cert
    #[arg(long, value_name = "FILE", requires = "tls_cert")]
    tls_key: Option<PathBuf>,
    /// Forget a grant this long after it lapsed or finished
    #[arg(long, value_name = "AGE", default_value = "24h", value_parser = humantime::parse_duration)]
    retain: Duration,
    /// The memory for grants, in MiB. One key may take an eighth of it
    #[arg(long, value_name = "MIB", default_value_t = MEMORY_DEFAULT_MIB)]
    #[arg(value_parser = clap::value_parser!(u64).range(2..=1 << 20))]
    memory: u64,
    /// Stop once nobody has been connected for this long
    #[arg(long, value_name = "AGE", value_parser = humantime::parse_duration)]
    stop_when_idle: Option<Duration>,
    #[command(flatten)]
    store: StoreOptions,
}

fn address(text: &str) -> Result<SocketAddr, &'static str> {
    let first = text.to_socket_addrs().ok().and_then(|mut addresses| addresses.next());
    first.ok_or("give an address and a port, such as 127.0.0.1:7878 or [::]:7878")
}

pub fn run(args: &Args) -> anyhow::Result<()> {
    let is_local = args.listen.ip().is_loopback();
    if !is_local && args.keys.is_none() {
        bail!(
            Refusal::invalid(
                "--listen",
                format!("anyone who can reach {} could take or revoke grants", args.listen)
            )
            .with_remedy(
                "Make keys with `fence-issuer keygen --keys FILE`, and serve with --keys FILE."
            )
        );
    }
    let keys = args.keys.as_deref().map(Keys::load).transpose()?;
    let tls = args.tls_cert.as_deref().zip(args.tls_key.as_deref());
    let tls = tls.map(|(certificates, key)| tls::acceptor(certificates, key)).transpose()?;
    let scheme = if tls.is_some() { "https" } else { "http" };
    if !is_local && tls.is_none() {
        log::warn(
            "keys and proofs will cross the network in the clear; give --tls-cert, or put a \
             TLS proxy in front",
        );
    }
    let bounds = Bounds::new(args.retain, usize::try_from(args.memory << 20)?);
    let store = args.store.open(bounds, Purpose::Serve)?;
    let (edge, backend) = Edge::bind(args.listen, tls)?;
    let worker = Worker::new(backend, store, keys, edge.most_connections());
    let worker = std::thread::Builder::new().name("worker".into()).spawn(|| worker.run())?;
    let _ = print(&format!("fence-issuer is listening on {scheme}://{}", edge.address()?));
    let served = edge.run(args.stop_when_idle);
    worker.join().map_err(|_| anyhow!("the worker failed"))?;
    served
}
