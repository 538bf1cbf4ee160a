//! tiny_http on its private socket, as the desk sees it.

use std::collections::HashMap;
use std::io::{self, Read, Write};
use std::os::unix::net::UnixStream;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex, PoisonError, mpsc};
use std::time::Duration;

use anyhow::Context;
use fence_common::Token;
use tiny_http::{Header, Request, Response, Server};
use tokio::sync::oneshot;

use super::Answer;
use super::pool::{Frame, Pool};

/// Tells the edge that the answer will come later. It never reaches a client.
pub const PARKED: u16 = 202;
const COURIER_FROM: usize = 4;
const HANDSHAKE_WAIT: Duration = Duration::from_millis(100);
const HANDSHAKE_TRIES: usize = 100;

/// What the API reads of a request.
pub struct Incoming {
    pub method: &'static str,
    pub target: String,
    pub host: Option<String>,
    pub authorization: Option<String>,
    pub has_origin: bool,
    pub body: Vec<u8>,
}

/// What the edge and the desk share.
pub struct Link {
    server: Server,
    is_stopped: AtomicBool,
    parked: Mutex<HashMap<Vec<u8>, oneshot::Receiver<Late>>>,
}

impl Link {
    pub fn collect(&self, slip: &[u8]) -> Option<oneshot::Receiver<Late>> {
        self.parked.lock().unwrap_or_else(PoisonError::into_inner).remove(slip)
    }

    pub fn stop(&self) {
        self.is_stopped.store(true, Ordering::SeqCst);
        self.server.unblock();
    }
}

/// The answer to a parked request.
pub struct Late {
    pub answer: Answer,
    pub delivery: Option<Delivery>,
}

/// Reports a grant as undelivered when dropped, wherever on its way that happens.
#[must_use]
pub struct Delivery {
    token: Option<Token>,
    undelivered: mpsc::Sender<Token>,
    link: Arc<Link>,
}

impl Delivery {
    pub fn confirm(mut self) {
        self.token = None;
    }
}

impl Drop for Delivery {
    fn drop(&mut self) {
        if self.token.is_some_and(|token| self.undelivered.send(token).is_ok()) {
            self.link.server.unblock();
        }
    }
}

pub enum Responder {
    Direct(Box<Request>),
    Parked(oneshot::Sender<Late>, Option<Delivery>),
}

impl Responder {
    pub fn is_gone(&self) -> bool {
        matches!(self, Self::Parked(sender, _) if sender.is_closed())
    }

    fn send(self, answer: Answer) {
        match self {
            Self::Parked(sender, delivery) => drop(sender.send(Late { answer, delivery })),
            Self::Direct(request) => {
                let headers = answer.headers().chain([("Server", "fence-issuer")]);
                let headers = headers
                    .filter_map(|(name, value)| Header::from_bytes(name, value).ok())
                    .collect();
                let length = Some(answer.body.len());
                let response = Response::new(
                    answer.status.into(),
                    headers,
                    answer.body.as_slice(),
                    length,
                    None,
                );
                let _ = request.respond(response.with_chunked_threshold(usize::MAX));
            }
        }
    }
}

pub struct Backend {
    link: Arc<Link>,
    undelivered: (mpsc::Sender<Token>, mpsc::Receiver<Token>),
    last_slip: u64,
    courier: mpsc::Sender<Vec<(Responder, Answer)>>,
}

/// Must be called inside the edge's runtime. The socket's name is removed on return, so nothing
/// else can ever connect to it.
pub fn start(connections: usize) -> anyhow::Result<(Backend, Pool)> {
    let mut folder = tempfile::Builder::new();
    folder.prefix("fence-").permissions(std::os::unix::fs::PermissionsExt::from_mode(0o700));
    let folder = folder.tempdir().context("set TMPDIR to a folder that can be written to")?;
    let path = folder.path().join("s");
    let server = Server::http_unix(&path)
        .map_err(anyhow::Error::from_boxed)
        .context("set TMPDIR to a short path")?;
    let mut streams: Vec<tokio::net::UnixStream> = Vec::new();
    for _ in 0..connections {
        let stream = connect(&server, &path)?;
        stream.set_nonblocking(true)?;
        streams.push(tokio::net::UnixStream::from_std(stream)?);
    }
    let (courier, batches) = mpsc::channel::<Vec<(Responder, Answer)>>();
    std::thread::Builder::new()
        .name("courier".into())
        .spawn(|| batches.into_iter().for_each(send_each))?;
    let link =
        Arc::new(Link { server, is_stopped: AtomicBool::new(false), parked: Mutex::default() });
    Ok((
        Backend { link: Arc::clone(&link), undelivered: mpsc::channel(), last_slip: 0, courier },
        Pool::new(streams, link),
    ))
}

/// tiny_http can leave a connection without a thread if another arrives at the same moment. So
/// they are made one at a time, and each must have carried a request before the next is made.
fn connect(server: &Server, path: &std::path::Path) -> io::Result<UnixStream> {
    let mut stream = UnixStream::connect(path)?;
    stream.write_all(b"GET / HTTP/1.1\r\n\r\n")?;
    let request =
        (0..HANDSHAKE_TRIES).find_map(|_| server.recv_timeout(HANDSHAKE_WAIT).transpose());
    request.ok_or(io::ErrorKind::TimedOut)??.respond(Response::from_data([]))?;
    let (mut answer, mut piece): (Vec<u8>, [u8; 512]) = (Vec::new(), [0; 512]);
    while Frame::of(&answer)?.is_none_or(|frame| answer.len() < frame.end) {
        match stream.read(&mut piece)? {
            0 => return Err(io::ErrorKind::UnexpectedEof.into()),
            count => answer.extend_from_slice(&piece[..count]),
        }
    }
    Ok(stream)
}

impl Backend {
    pub fn is_stopped(&self) -> bool {
        self.link.is_stopped.load(Ordering::SeqCst)
    }

    /// Waits up to `patience` for one request, then takes the others that are already there.
    pub fn receive(&self, patience: Duration, most: usize) -> Vec<(Incoming, Responder)> {
        let server = &self.link.server;
        let first =
            if patience.is_zero() { server.try_recv() } else { server.recv_timeout(patience) };
        let others = std::iter::from_fn(|| server.try_recv().ok().flatten());
        first.ok().flatten().into_iter().chain(others).take(most).map(read).collect()
    }

    /// A round's answers. Many are sent by another thread, so that the next round can begin; for a
    /// few, waking that thread would cost more than it saves.
    pub fn send(&self, answers: Vec<(Responder, Answer)>) {
        if answers.len() < COURIER_FROM {
            send_each(answers);
        } else if let Err(mpsc::SendError(answers)) = self.courier.send(answers) {
            send_each(answers);
        }
    }

    /// Frees the request's connection to tiny_http, and leaves the client with the edge.
    pub fn park(&mut self, responder: Responder) -> Responder {
        let Responder::Direct(request) = responder else { return responder };
        let (sender, receiver) = oneshot::channel::<Late>();
        self.last_slip += 1;
        let slip = self.last_slip.to_string().into_bytes();
        self.link
            .parked
            .lock()
            .unwrap_or_else(PoisonError::into_inner)
            .insert(slip.clone(), receiver);
        let _ = request.respond(Response::from_data(slip).with_status_code(PARKED));
        Responder::Parked(sender, None)
    }

    /// If a waiter has gone by the time that its grant is sent, `token` comes out of
    /// [`undelivered`](Self::undelivered).
    pub fn report_if_undelivered(&self, responder: &mut Responder, token: Token) {
        if let Responder::Parked(_, delivery) = responder {
            let (undelivered, link) = (self.undelivered.0.clone(), Arc::clone(&self.link));
            *delivery = Some(Delivery { token: Some(token), undelivered, link });
        }
    }

    pub fn undelivered(&self) -> impl Iterator<Item = Token> {
        self.undelivered.1.try_iter()
    }
}

fn send_each(answers: Vec<(Responder, Answer)>) {
    answers.into_iter().for_each(|(responder, answer)| responder.send(answer));
}

fn read(mut request: Request) -> (Incoming, Responder) {
    let mut body: Vec<u8> = Vec::with_capacity(request.body_length().unwrap_or(0));
    // The edge has already sent all of it, and a body that is cut short fails as JSON.
    let _ = request.as_reader().read_to_end(&mut body);
    let header = |name: &'static str| {
        request
            .headers()
            .iter()
            .find(|header| header.field.equiv(name))
            .map(|header| header.value.to_string())
    };
    let incoming = Incoming {
        method: match request.method() {
            tiny_http::Method::Get => "GET",
            tiny_http::Method::Post => "POST",
            _ => "other",
        },
        target: request.url().to_owned(),
        host: header("Host"),
        authorization: header("Authorization"),
        has_origin: header("Origin").is_some(),
        body,
    };
    (incoming, Responder::Direct(Box::new(request)))
}
