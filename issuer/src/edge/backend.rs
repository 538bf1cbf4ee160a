//! tiny_http on its private socket, as the worker sees it.

use std::collections::HashMap;
use std::io::{self, Write};
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};
use std::sync::{Arc, Mutex, PoisonError, mpsc};
use std::time::Duration;

use anyhow::Context;
use fence_common::{Refusal, Token};
use tiny_http::{HTTPVersion, Header, Request, Response, Server};
use tokio::net::UnixStream;
use tokio::sync::oneshot;

use super::answer::Answer;

/// Tells the edge that the answer will come later. It never reaches a client.
pub const PARKED: u16 = 202;
const COURIER_FROM: usize = 4;
/// tiny_http leaves a longer body for us to read, and only then turns to the next request.
const READ_AHEAD_BYTES: usize = 1024;
const NEXT_WAIT: Duration = Duration::from_millis(20);
const GREETING_WAIT: Duration = Duration::from_secs(10);

/// What the API reads of a request.
pub struct Incoming {
    pub method: &'static str,
    pub target: String,
    pub host: Option<String>,
    pub authorization: Option<String>,
    pub has_origin: bool,
    pub is_proxied: bool,
    pub body: Vec<u8>,
}

/// What the edge and the worker share.
pub struct Link {
    server: Server,
    is_stopped: AtomicBool,
    /// Requests that the edge has passed on, and the worker has not yet taken.
    pub unreceived: AtomicUsize,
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
    /// A place among the requests since the last [`Backend::flush`].
    Direct(usize),
    Parked(oneshot::Sender<Late>, Option<Delivery>),
}

impl Responder {
    pub fn is_gone(&self) -> bool {
        matches!(self, Self::Parked(sender, _) if sender.is_closed())
    }
}

/// Requests in the order of their arrival, which is the only order that they can be answered in.
type Batch = Vec<(Request, Option<Answer>)>;

pub struct Backend {
    link: Arc<Link>,
    batch: Batch,
    undelivered: (mpsc::Sender<Token>, mpsc::Receiver<Token>),
    last_slip: u64,
    courier: mpsc::Sender<Batch>,
}

/// Must be called inside the edge's runtime. The socket's name is removed on return, so nothing
/// else can ever connect to it.
pub fn start() -> anyhow::Result<(Backend, Arc<Link>, UnixStream)> {
    let mut folder = tempfile::Builder::new();
    folder.prefix("fence-").permissions(std::os::unix::fs::PermissionsExt::from_mode(0o700));
    let folder = folder.tempdir().context("set TMPDIR to a folder that can be written to")?;
    let path = folder.path().join("s");
    let server = Server::http_unix(&path)
        .map_err(anyhow::Error::from_boxed)
        .context("set TMPDIR to a short path")?;
    let mut stream = std::os::unix::net::UnixStream::connect(&path)?;
    greet(&server, &mut stream)?;
    stream.set_nonblocking(true)?;
    let (courier, batches) = mpsc::channel::<Batch>();
    std::thread::Builder::new()
        .name("courier".into())
        .spawn(|| batches.into_iter().for_each(send))?;
    let link = Arc::new(Link {
        server,
        is_stopped: false.into(),
        unreceived: 0.into(),
        parked: Mutex::default(),
    });

    let backend = Backend {
        link: Arc::clone(&link),
        batch: Vec::new(),
        undelivered: mpsc::channel(),
        last_slip: 0,
        courier,
    };
    Ok((backend, link, UnixStream::from_std(stream)?))
}

/// Waits until tiny_http has taken the connection, which it cannot do once clients have used up
/// the descriptors. The request gets no answer.
fn greet(server: &Server, stream: &mut impl Write) -> io::Result<()> {
    stream.write_all(b"GET / HTTP/1.1\r\n\r\n")?;
    drop(server.recv_timeout(GREETING_WAIT)?.ok_or(io::ErrorKind::TimedOut)?.into_writer());
    Ok(())
}

impl Backend {
    pub fn is_stopped(&self) -> bool {
        self.link.is_stopped.load(Ordering::SeqCst)
    }

    /// Waits up to `patience` for one request, then takes the others that are already there. Each
    /// must be answered or parked before the next [`flush`](Self::flush).
    pub fn receive(&mut self, patience: Duration) -> Vec<(Incoming, Responder)> {
        let mut taken: Vec<(Incoming, Responder)> = Vec::new();
        let (server, mut patience) = (&self.link.server, patience);
        while let Ok(Some(mut request)) =
            if patience.is_zero() { server.try_recv() } else { server.recv_timeout(patience) }
        {
            let incoming = read(&mut request);
            // Without this wait, each long request would have a round and a sync to itself.
            let is_next_late = self.link.unreceived.fetch_sub(1, Ordering::SeqCst) > 1
                && incoming.body.len() > READ_AHEAD_BYTES;
            patience = if is_next_late { NEXT_WAIT } else { Duration::ZERO };
            taken.push((incoming, Responder::Direct(self.batch.len())));
            self.batch.push((request, None));
        }
        taken
    }

    pub fn answer(&mut self, responder: Responder, answer: Answer) {
        match responder {
            Responder::Direct(place) => self.batch[place].1 = Some(answer),
            Responder::Parked(sender, delivery) => drop(sender.send(Late { answer, delivery })),
        }
    }

    /// Sends a round's answers. Many are sent by another thread, so that the next round can begin;
    /// for a few, waking that thread would cost more than it saves.
    pub fn flush(&mut self) {
        let batch = std::mem::take(&mut self.batch);
        if batch.len() < COURIER_FROM {
            send(batch);
        } else if let Err(mpsc::SendError(batch)) = self.courier.send(batch) {
            send(batch);
        }
    }

    /// Lets the answers behind this request go on, and leaves its client with the edge.
    pub fn park(&mut self, responder: Responder) -> Responder {
        let (sender, receiver) = oneshot::channel::<Late>();
        self.last_slip += 1;
        let slip = self.last_slip.to_string().into_bytes();
        self.link
            .parked
            .lock()
            .unwrap_or_else(PoisonError::into_inner)
            .insert(slip.clone(), receiver);
        self.answer(responder, Answer::ok("text/plain", slip).with_status(PARKED));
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

/// Sends all the answers in one write, in the turn of the first request. A write for each would
/// wake the edge once for each.
fn send(batch: Batch) {
    let mut bytes: Vec<u8> = Vec::new();
    let mut turns: Vec<Box<dyn Write + Send>> = Vec::with_capacity(batch.len());
    for (request, answer) in batch {
        let answer = answer
            .unwrap_or_else(|| Answer::refusal(Refusal::unavailable("the store gave no answer")));
        print(&answer, &mut bytes);
        turns.push(request.into_writer());
    }
    if let Some(first) = turns.first_mut() {
        // It fails only if the edge has stopped.
        let _ = first.write_all(&bytes).and_then(|()| first.flush());
    }
}

fn print(answer: &Answer, bytes: &mut Vec<u8>) {
    let headers = answer.headers().chain([("Server", "fence-issuer")]);
    let headers = headers.filter_map(|(name, value)| Header::from_bytes(name, value).ok());
    let (body, length) = (answer.body.as_slice(), Some(answer.body.len()));
    let response = Response::new(answer.status.into(), headers.collect(), body, length, None)
        .with_chunked_threshold(usize::MAX);
    // A copy from memory to memory cannot fail.
    let _ = response.raw_print(bytes, HTTPVersion(1, 1), &[], false, None);
}

fn read(request: &mut Request) -> Incoming {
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
    Incoming {
        method: match request.method() {
            tiny_http::Method::Get => "GET",
            tiny_http::Method::Post => "POST",
            _ => "other",
        },
        target: request.url().to_owned(),
        host: header("Host"),
        authorization: header("Authorization"),
        has_origin: header("Origin").is_some(),
        is_proxied: header("Via").is_some(),
        body,
    }
}
