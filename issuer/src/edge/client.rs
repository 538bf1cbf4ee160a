//! One client's connection, from request to request.

use std::time::Duration;

use fence_common::Refusal;
use fence_common::limits::{IDLE_DEADLINE, REQUEST_HEAD_BYTES, TRANSFER_DEADLINE};
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt};
use tokio::sync::oneshot::Receiver;

use super::answer::{Answer, Wire};
use super::backend::{Delivery, Late};
use super::connections::Connection;
use super::framing::{self, Head};
use super::pipe::{Pipe, Reply};

const READ_BYTES: usize = 1024;
const LINGER: Duration = Duration::from_secs(1);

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
}

pub async fn serve(
    stream: impl AsyncRead + AsyncWrite + Unpin,
    pipe: &Pipe,
    connection: &Connection,
) {
    let mut client = Client { stream, buffer: Vec::new(), connection };
    while client.exchange(pipe).await.is_some() {}
    connection.wait_on_client(LINGER, client.stream.shutdown()).await;
}

impl<S: AsyncRead + AsyncWrite + Unpin> Client<'_, S> {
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
        let stays_open = head.keeps_alive && !connection.is_closing();
        self.send(wire, stays_open).await?;
        if let Some(delivery) = delivery {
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

    /// Waits for a parked acquire, and watches the client, so that one who leaves gets no grant.
    async fn wait_for(&mut self, mut late: Receiver<Late>) -> Option<(Wire, Option<Delivery>)> {
        let connection = self.connection;
        loop {
            let has_room = self.buffer.len() < REQUEST_HEAD_BYTES;
            tokio::select! {
                biased;
                more = self.fill(), if has_room => more?,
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

    async fn send(&mut self, mut wire: Wire, stays_open: bool) -> Option<()> {
        if !stays_open {
            wire.announce_close();
        }
        let write = async {
            self.stream.write_all(&wire.bytes).await?;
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
