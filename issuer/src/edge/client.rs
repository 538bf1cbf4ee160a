//! One client's connection, from request to request.

use std::time::Duration;

use fence_common::Refusal;
use fence_common::limits::{IDLE_DEADLINE, REQUEST_HEAD_BYTES, TRANSFER_DEADLINE};
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt, Interest};
use tokio::net::TcpStream;
use tokio::sync::oneshot::Receiver;
use tokio_rustls::server::TlsStream;

use super::answer::{Answer, Wire};
use super::backend::{Delivery, Late};
use super::connections::Connection;
use super::framing::{self, Head};
use super::pipe::{Pipe, Reply};

const READ_BYTES: usize = 1024;
const LINGER: Duration = Duration::from_secs(1);

/// How every answer starts.
const ANSWER_START: &[u8] = b"HTTP/1.1 ";
/// How long a reset may take to come back from a client that has gone.
const RESET_WAIT: Duration = Duration::from_millis(250);

/// A connection with or without TLS.
pub trait Stream: AsyncRead + AsyncWrite + Unpin {
    fn socket(&self) -> &TcpStream;
}

impl Stream for TcpStream {
    fn socket(&self) -> &TcpStream {
        self
    }
}

impl Stream for Box<TlsStream<TcpStream>> {
    fn socket(&self) -> &TcpStream {
        self.get_ref().0
    }
}

/// Why no request could be read.
enum NoRequest {
    /// The client has closed the connection, or it has broken.
    Gone,
    /// What the client sent is refused with this answer.
    Refused(Answer),
}

struct Client<'a, S> {
    stream: S,
    /// Received and not yet used.
    buffer: Vec<u8>,
    connection: &'a Connection,
    /// The client has stopped sending, and has been sent the start of its answer.
    is_half_closed: bool,
}

pub async fn serve(stream: impl Stream, pipe: &Pipe, connection: &Connection) {
    let mut client = Client { stream, buffer: Vec::new(), connection, is_half_closed: false };
    while client.exchange(pipe).await.is_some() {}
    connection.wait_on_client(LINGER, client.stream.shutdown()).await;
}

impl<S: Stream> Client<'_, S> {
    /// One request and its answer. `None` ends the connection.
    async fn exchange(&mut self, pipe: &Pipe) -> Option<()> {
        let connection = self.connection;
        if self.buffer.is_empty() {
            self.buffer.shrink_to(READ_BYTES);
            let first_bytes = async {
                tokio::select! {
                    biased;
                    more = self.fill() => more,
                    () = connection.closing() => None,
                }
            };
            connection.wait_on_client(IDLE_DEADLINE, first_bytes).await??;
        }
        let (head, request) =
            match connection.wait_on_client(TRANSFER_DEADLINE, self.read_request()).await? {
                Ok(request) => request,
                Err(NoRequest::Gone) => return None,
                Err(NoRequest::Refused(answer)) => return self.refuse(answer).await,
            };
        let (mut wire, delivery) = match pipe.exchange(request).await {
            Reply::Ready(wire) => (wire, None),
            Reply::Parked(late) => self.wait_for(late).await?,
        };
        if head.is_head_only {
            wire.drop_body();
        }
        let stays_open = head.keeps_alive && !self.is_half_closed && !connection.is_closing();
        self.send(wire, stays_open).await?;
        if let Some(delivery) = delivery {
            if self.is_half_closed && tokio::time::timeout(RESET_WAIT, self.reset()).await.is_ok() {
                return None;
            }
            delivery.confirm();
        }
        stays_open.then_some(())
    }

    /// `None` once the client has gone.
    async fn fill(&mut self) -> Option<()> {
        self.buffer.reserve(READ_BYTES);
        self.stream.read_buf(&mut self.buffer).await.ok().filter(|count| *count > 0).map(drop)
    }

    async fn read_request(&mut self) -> Result<(Head, Vec<u8>), NoRequest> {
        let mut head = loop {
            match framing::head(&self.buffer).map_err(NoRequest::Refused)? {
                Some(head) => break head,
                None => self.fill().await.ok_or(NoRequest::Gone)?,
            }
        };
        loop {
            let rest = &self.buffer[head.length..];
            if let Some((used, request)) = head.complete(rest).map_err(NoRequest::Refused)? {
                self.buffer.drain(..head.length + used);
                return Ok((head, request));
            }
            if std::mem::take(&mut head.expects_continue) {
                self.invite_body().await.map_err(|_| NoRequest::Gone)?;
            }
            self.fill().await.ok_or(NoRequest::Gone)?;
        }
    }

    async fn invite_body(&mut self) -> std::io::Result<()> {
        self.stream.write_all(b"HTTP/1.1 100 Continue\r\n\r\n").await?;
        self.stream.flush().await
    }

    /// Waits for a parked request, and watches the client, so that one who leaves gets no grant.
    async fn wait_for(&mut self, mut late: Receiver<Late>) -> Option<(Wire, Option<Delivery>)> {
        let connection = self.connection;
        loop {
            tokio::select! {
                biased;
                is_sending = self.watch() => {
                    if !is_sending {
                        self.ask_if_still_there().await?;
                    }
                }
                late = &mut late => {
                    let Late { answer, delivery } = late.ok()?;
                    return Some((answer.into_wire(), delivery));
                }
                () = connection.closing() => {
                    let stopping = Answer::refusal(Refusal::unavailable("the issuer is stopping"));
                    return Some((stopping.into_wire(), None));
                }
            }
        }
    }

    /// Ends when the client does something. It is false if the client will send no more.
    async fn watch(&mut self) -> bool {
        if self.is_half_closed || self.buffer.len() >= REQUEST_HEAD_BYTES {
            self.reset().await;
            return false;
        }
        self.fill().await.is_some()
    }

    /// A client that has only stopped sending looks like one that has gone, until it is sent
    /// something. The one takes the start of its answer, and the other resets the connection.
    async fn ask_if_still_there(&mut self) -> Option<()> {
        if std::mem::replace(&mut self.is_half_closed, true) {
            return None;
        }
        self.write(ANSWER_START).await
    }

    async fn reset(&self) {
        let _ = self.stream.socket().ready(Interest::ERROR).await;
    }

    async fn send(&mut self, mut wire: Wire, stays_open: bool) -> Option<()> {
        if !stays_open {
            wire.announce_close();
        }
        let sent = if self.is_half_closed { ANSWER_START.len() } else { 0 };
        self.write(&wire.bytes[sent..]).await
    }

    async fn write(&mut self, bytes: &[u8]) -> Option<()> {
        let write = async {
            self.stream.write_all(bytes).await?;
            self.stream.flush().await
        };
        self.connection.wait_on_client(TRANSFER_DEADLINE, write).await?.ok()
    }

    /// Closing with input unread would reset the connection, and the client might lose the answer.
    async fn refuse(&mut self, answer: Answer) -> Option<()> {
        self.send(answer.into_wire(), false).await?;
        let connection = self.connection;
        let discard = async {
            self.stream.shutdown().await.ok()?;
            loop {
                self.buffer.clear();
                self.fill().await?;
                // Yielding lets the deadline be looked at, however fast the client sends.
                tokio::task::yield_now().await;
            }
        };
        connection.wait_on_client(LINGER, discard).await?
    }
}
