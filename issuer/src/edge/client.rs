//! One client's connection, from request to request.

use std::time::Duration;

use fence_common::Refusal;
use fence_common::limits::{IDLE_DEADLINE, REQUEST_HEAD_BYTES, TRANSFER_DEADLINE};
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt};
use tokio::sync::oneshot::Receiver;

use super::answer::Wire;
use super::backend::{Delivery, Late};
use super::framing::{self, Head};
use super::pipe::Reply;
use super::roster::Seat;
use super::{Answer, Shared};

const READ_BYTES: usize = 1024;
const LINGER: Duration = Duration::from_secs(1);

struct Client<'a, S> {
    stream: S,
    /// Received and not yet used.
    buffer: Vec<u8>,
    seat: &'a Seat,
}

pub async fn serve(stream: impl AsyncRead + AsyncWrite + Unpin, shared: &Shared, seat: &Seat) {
    let mut client = Client { stream, buffer: Vec::new(), seat };
    while client.exchange(shared).await.is_some() {}
    seat.wait_on_client(LINGER, client.stream.shutdown()).await;
}

impl<S: AsyncRead + AsyncWrite + Unpin> Client<'_, S> {
    /// One request and its answer. `None` ends the connection.
    async fn exchange(&mut self, shared: &Shared) -> Option<()> {
        let seat = self.seat;
        if self.buffer.is_empty() {
            self.buffer.shrink_to(READ_BYTES);
            let first_bytes = async {
                tokio::select! { biased; more = self.fill() => more, () = seat.closing() => None }
            };
            seat.wait_on_client(IDLE_DEADLINE, first_bytes).await??;
        }
        let (head, request) =
            match seat.wait_on_client(TRANSFER_DEADLINE, self.read_request()).await?? {
                Ok(request) => request,
                Err(answer) => return self.refuse(answer).await,
            };
        let (mut wire, delivery) = match shared.pipe.exchange(request).await {
            Reply::Ready(wire) => (wire, None),
            Reply::Parked(late) => self.wait_for(late).await?,
        };
        if head.is_head_only {
            wire.drop_body();
        }
        let stays_open = head.keeps_alive && !seat.is_closing();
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

    async fn read_request(&mut self) -> Option<Result<(Head, Vec<u8>), Answer>> {
        let mut head = loop {
            match framing::head(&self.buffer) {
                Ok(None) => self.fill().await?,
                Ok(Some(head)) => break head,
                Err(answer) => return Some(Err(answer)),
            }
        };
        loop {
            match head.complete(&self.buffer[head.length..]) {
                Ok(None) => {}
                Ok(Some((used, request))) => {
                    self.buffer.drain(..head.length + used);
                    return Some(Ok((head, request)));
                }
                Err(answer) => return Some(Err(answer)),
            }
            if std::mem::take(&mut head.expects_continue) {
                self.stream.write_all(b"HTTP/1.1 100 Continue\r\n\r\n").await.ok()?;
                self.stream.flush().await.ok()?;
            }
            self.fill().await?;
        }
    }

    /// Waits for a parked acquire, and watches the client, so that one who leaves gets no grant.
    async fn wait_for(&mut self, mut late: Receiver<Late>) -> Option<(Wire, Option<Delivery>)> {
        let seat = self.seat;
        loop {
            let has_room = self.buffer.len() < REQUEST_HEAD_BYTES;
            tokio::select! {
                biased;
                more = self.fill(), if has_room => more?,
                late = &mut late => return late.ok().map(|late| (late.answer.into_wire(), late.delivery)),
                () = seat.closing() => {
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
        self.seat.wait_on_client(TRANSFER_DEADLINE, write).await?.ok()
    }

    /// Closing with input unread would reset the connection, and the client might lose the answer.
    async fn refuse(&mut self, answer: Answer) -> Option<()> {
        self.send(answer.into_wire(), false).await?;
        let seat = self.seat;
        let discard = async {
            self.stream.shutdown().await.ok()?;
            loop {
                self.buffer.clear();
                self.fill().await?;
                // Or a fast sender would never let the deadline be looked at.
                tokio::task::yield_now().await;
            }
        };
        seat.wait_on_client(LINGER, discard).await?
    }
}
