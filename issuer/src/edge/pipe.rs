//! The edge's one connection to tiny_http. Requests are pipelined, and are answered in order.
//!
//! tiny_http has a thread for each connection. With a connection for each client, waking those
//! threads costs more than deciding and storing the grants.

use std::cell::RefCell;
use std::collections::VecDeque;
use std::convert::Infallible;
use std::io;
use std::sync::Arc;
use std::sync::atomic::Ordering;

use fence_common::Refusal;
use fence_common::limits::REQUESTS_IN_FLIGHT;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::UnixStream;
use tokio::net::unix::{ReadHalf, WriteHalf};
use tokio::sync::{Notify, Semaphore, oneshot};

use super::answer::{Answer, Wire};
use super::backend::{Late, Link, PARKED};

const READ_BYTES: usize = 64 * 1024;

pub enum Reply {
    Ready(Wire),
    /// An acquire or a read that waits its turn. It holds up no other answer meanwhile.
    Parked(oneshot::Receiver<Late>),
}

pub struct Pipe {
    /// Requests that are yet to be written, back to back.
    unsent: RefCell<Vec<u8>>,
    has_unsent: Notify,
    /// In the order of the requests.
    unanswered: RefCell<VecDeque<oneshot::Sender<Reply>>>,
    room: Semaphore,
    link: Arc<Link>,
}

impl Pipe {
    pub fn new(link: Arc<Link>) -> Self {
        let (unsent, has_unsent, unanswered) = Default::default();
        Self { unsent, has_unsent, unanswered, room: Semaphore::new(REQUESTS_IN_FLIGHT), link }
    }

    pub async fn exchange(&self, request: Vec<u8>) -> Reply {
        let attempt = async {
            let _permit = self.room.acquire().await.ok()?;
            if self.room.is_closed() {
                return None;
            }
            let (sender, reply) = oneshot::channel::<Reply>();
            self.link.unreceived.fetch_add(1, Ordering::SeqCst);
            self.unsent.borrow_mut().extend(request);
            self.unanswered.borrow_mut().push_back(sender);
            self.has_unsent.notify_one();
            reply.await.ok()
        };
        attempt.await.unwrap_or_else(|| {
            let stopping = Refusal::unavailable("the issuer is stopping");
            Reply::Ready(Answer::refusal(stopping).into_wire())
        })
    }

    /// Only a bug can make this return, and a restart is then the honest way out.
    pub async fn pump(&self, mut stream: UnixStream) -> io::Error {
        let (reader, writer) = stream.split();
        let Err(error) = tokio::try_join!(self.read(reader), self.write(writer));
        self.room.close();
        self.unanswered.borrow_mut().clear();
        error
    }

    async fn write(&self, mut writer: WriteHalf<'_>) -> io::Result<Infallible> {
        loop {
            self.has_unsent.notified().await;
            writer.write_all(&self.unsent.take()).await?;
        }
    }

    async fn read(&self, mut reader: ReadHalf<'_>) -> io::Result<Infallible> {
        let mut buffer: Vec<u8> = Vec::new();
        loop {
            buffer.reserve(READ_BYTES);
            if reader.read_buf(&mut buffer).await? == 0 {
                return Err(io::ErrorKind::UnexpectedEof.into());
            }
            let mut rest = buffer.as_slice();
            while let Some((status, wire)) = first_response(rest)? {
                rest = &rest[wire.bytes.len()..];
                let reply = match status {
                    PARKED => self.link.collect(&wire.bytes[wire.body_at..]).map(Reply::Parked),
                    _ => Some(Reply::Ready(wire)),
                };
                let asker = self.unanswered.borrow_mut().pop_front();
                let (asker, reply) = asker.zip(reply).ok_or(io::ErrorKind::InvalidData)?;
                let _ = asker.send(reply);
            }
            buffer.drain(..buffer.len() - rest.len());
        }
    }

    pub fn stop_backend(&self) {
        self.link.stop();
    }
}

/// With its status. `None` until it is all there.
fn first_response(bytes: &[u8]) -> io::Result<Option<(u16, Wire)>> {
    let mut headers = [httparse::EMPTY_HEADER; 16];
    let mut response = httparse::Response::new(&mut headers);
    let httparse::Status::Complete(body_at) = response.parse(bytes).map_err(io::Error::other)?
    else {
        return Ok(None);
    };
    let header =
        response.headers.iter().find(|header| header.name.eq_ignore_ascii_case("Content-Length"));
    let length = header.and_then(|header| str::from_utf8(header.value).ok()?.parse::<usize>().ok());
    let whole = bytes.get(..body_at + length.ok_or(io::ErrorKind::InvalidData)?);
    let status = response.code.unwrap_or_default();
    Ok(whole.map(|whole| (status, Wire { bytes: whole.to_vec(), body_at })))
}
