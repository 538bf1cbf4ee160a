//! Owns the public socket: TLS, a cap on connections, deadlines, size limits and framing.
//!
//! tiny_http must not face clients. It has no timeouts and no limits, aborts on a huge
//! `Content-Length`, and stops accepting for good when file descriptors run out. So it listens on
//! a private socket, and the edge passes it only whole, valid requests, rewritten in one form.

mod answer;
mod backend;
mod client;
mod connections;
mod framing;
mod pipe;
pub mod tls;

use std::net::SocketAddr;
use std::rc::Rc;
use std::time::Duration;

pub use answer::Answer;
use anyhow::Context;
pub use backend::{Backend, Incoming, Responder};
use connections::{Connection, Connections};
use fence_common::limits::{CONNECTIONS, SHUTDOWN_DEADLINE, TRANSFER_DEADLINE};
use pipe::Pipe;
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use tokio::net::{TcpListener, TcpSocket, TcpStream, UnixStream};
use tokio::runtime::Runtime;
use tokio::signal::unix::{Signal, SignalKind, signal};
use tokio_rustls::TlsAcceptor;

/// Descriptors for the store, the logs, the keys file, tiny_http and the runtime.
const RESERVED_FILES: usize = 28;
const ACCEPT_PAUSE: Duration = Duration::from_millis(1);

/// What every connection's task shares.
struct Shared {
    pipe: Pipe,
    connections: Connections,
    tls: Option<TlsAcceptor>,
}

pub struct Edge {
    runtime: Runtime,
    listener: TcpListener,
    /// To tiny_http.
    private: UnixStream,
    stop_signals: [Signal; 2],
    shared: Shared,
    most_connections: usize,
}

impl Edge {
    pub fn bind(address: SocketAddr, tls: Option<TlsAcceptor>) -> anyhow::Result<(Self, Backend)> {
        let files = raise_file_limit().saturating_sub(RESERVED_FILES);
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
        let _inside = runtime.enter();
        let listener = listen(address)
            .with_context(|| format!("cannot listen on {address}; give --listen another"))?;
        let (backend, link, private) =
            backend::start().context("cannot start the private HTTP server")?;
        // Keys reload by themselves, so the SIGHUP of a `reload` only has to be survived.
        drop(signal(SignalKind::hangup())?);
        let edge = Self {
            listener,
            private,
            stop_signals: [signal(SignalKind::terminate())?, signal(SignalKind::interrupt())?],
            shared: Shared { pipe: Pipe::new(link), connections: Connections::default(), tls },
            most_connections: files.clamp(2, CONNECTIONS),
            runtime,
        };
        Ok((edge, backend))
    }

    pub fn address(&self) -> std::io::Result<SocketAddr> {
        self.listener.local_addr()
    }

    pub fn most_connections(&self) -> usize {
        self.most_connections
    }

    /// Serves until SIGTERM, SIGINT or `idle` with no connection. It then finishes the requests in
    /// flight, and stops the backend.
    pub fn run(self, idle: Option<Duration>) -> anyhow::Result<()> {
        let Self {
            runtime,
            listener,
            private,
            stop_signals: [mut terminate, mut interrupt],
            shared,
            most_connections,
        } = self;
        let shared = Rc::new(shared);
        tokio::task::LocalSet::new().block_on(&runtime, async {
            let for_pump = Rc::clone(&shared);
            let pump = tokio::task::spawn_local(async move { for_pump.pipe.pump(private).await });
            let outcome = tokio::select! {
                () = accept(&listener, &shared, most_connections) => Ok(()),
                error = pump => Err(backend_failure(&error?)),
                _ = terminate.recv() => Ok(()),
                _ = interrupt.recv() => Ok(()),
                () = shared.connections.none_for(idle.unwrap_or_default()), if idle.is_some() => Ok(()),
            };
            drop(listener);
            crate::log::info("stopping: finishing the requests in flight");
            let _ = tokio::time::timeout(SHUTDOWN_DEADLINE, shared.connections.close()).await;
            shared.pipe.stop_backend();
            outcome
        })
    }
}

fn backend_failure(error: &std::io::Error) -> anyhow::Error {
    anyhow::anyhow!("the private HTTP server has failed: {error}")
}

fn raise_file_limit() -> usize {
    let Rlimit { maximum, .. } = getrlimit(Resource::Nofile);
    // macOS sets no maximum, and yet refuses a limit above its own OPEN_MAX.
    let current = maximum.or(Some(10_240));
    let _ = setrlimit(Resource::Nofile, Rlimit { current, maximum });
    getrlimit(Resource::Nofile)
        .current
        .and_then(|files| files.try_into().ok())
        .unwrap_or(usize::MAX)
}

fn listen(address: SocketAddr) -> std::io::Result<TcpListener> {
    let socket = if address.is_ipv4() { TcpSocket::new_v4() } else { TcpSocket::new_v6() }?;
    socket.set_reuseaddr(true)?;
    socket.bind(address)?;
    socket.listen(CONNECTIONS as u32)
}

async fn accept(listener: &TcpListener, shared: &Rc<Shared>, most_connections: usize) {
    loop {
        let accepted = listener.accept().await;
        // Stalled clients must not lock healthy ones out, so the longest stalled makes room.
        while shared.connections.len() >= most_connections {
            shared.connections.evict_longest_stalled();
            tokio::time::sleep(ACCEPT_PAUSE).await;
        }
        match accepted {
            Ok((stream, _)) => drop(tokio::task::spawn_local(greet(
                stream,
                Rc::clone(shared),
                shared.connections.enter(),
            ))),
            Err(_) => tokio::time::sleep(10 * ACCEPT_PAUSE).await,
        }
    }
}

async fn greet(stream: TcpStream, shared: Rc<Shared>, connection: Connection) {
    // Without it, an answer of more than one segment waits for a delayed acknowledgement.
    let _ = stream.set_nodelay(true);
    match &shared.tls {
        None => client::serve(stream, &shared.pipe, &connection).await,
        Some(acceptor) => {
            if let Some(Ok(stream)) =
                connection.wait_on_client(TRANSFER_DEADLINE, acceptor.accept(stream)).await
            {
                client::serve(Box::new(stream), &shared.pipe, &connection).await;
            }
        }
    }
}
