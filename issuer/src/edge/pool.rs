//! The edge's connections to tiny_http. They are all made at start-up and never closed.

use std::cell::RefCell;
use std::io;
use std::sync::Arc;

use fence_common::Refusal;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::UnixStream;
use tokio::sync::{Notify, Semaphore, oneshot};

use super::Answer;
use super::answer::Wire;
use super::backend::{Late, Link, PARKED};

pub enum Reply {
    Ready(Wire),
    /// An acquire that waits. It holds no connection of the pool meanwhile.
    Parked(oneshot::Receiver<Late>),
}

pub struct Pool {
    /// A stack, so that a quiet issuer keeps using one warm thread.
    idle: RefCell<Vec<UnixStream>>,
    free: Semaphore,
    link: Arc<Link>,
    broken: Notify,
}

impl Pool {
    pub fn new(streams: Vec<UnixStream>, link: Arc<Link>) -> Self {
        Self {
            free: Semaphore::new(streams.len()),
            idle: RefCell::new(streams),
            link,
            broken: Notify::new(),
        }
    }

    pub async fn exchange(&self, request: &[u8]) -> Reply {
        self.try_exchange(request).await.unwrap_or_else(|error| {
            // Only a bug can bring this about, and a restart is the honest way out.
            crate::log::error(&format!("the private HTTP server failed: {error}"));
            self.broken.notify_one();
            Reply::Ready(
                Answer::refusal(Refusal::unavailable("the issuer is stopping")).into_wire(),
            )
        })
    }

    async fn try_exchange(&self, request: &[u8]) -> io::Result<Reply> {
        let _permit = self.free.acquire().await.map_err(io::Error::other)?;
        let mut stream = self.idle.borrow_mut().pop().ok_or(io::ErrorKind::NotConnected)?;
        stream.write_all(request).await?;
        let mut bytes: Vec<u8> = Vec::with_capacity(1024);
        let mut frame: Option<Frame> = None;
        let Frame { status, body_at, .. } = loop {
            if stream.read_buf(&mut bytes).await? == 0 {
                return Err(io::ErrorKind::UnexpectedEof.into());
            }
            if frame.is_none() {
                frame = Frame::of(&bytes)?;
            }
            if let Some(frame) = frame.take_if(|frame| bytes.len() >= frame.end) {
                break frame;
            }
        };
        self.idle.borrow_mut().push(stream);
        if status != PARKED {
            return Ok(Reply::Ready(Wire { bytes, body_at }));
        }
        self.link
            .collect(&bytes[body_at..])
            .map(Reply::Parked)
            .ok_or(io::ErrorKind::NotFound.into())
    }

    pub async fn broken(&self) {
        self.broken.notified().await;
    }

    pub fn stop_backend(&self) {
        self.link.stop();
    }
}

/// Where a response's parts lie.
pub struct Frame {
    status: u16,
    body_at: usize,
    pub end: usize,
}

impl Frame {
    pub fn of(bytes: &[u8]) -> io::Result<Option<Self>> {
        let mut headers = [httparse::EMPTY_HEADER; 16];
        let mut response = httparse::Response::new(&mut headers);
        let httparse::Status::Complete(body_at) =
            response.parse(bytes).map_err(io::Error::other)?
        else {
            return Ok(None);
        };
        let header = response
            .headers
            .iter()
            .find(|header| header.name.eq_ignore_ascii_case("Content-Length"));
        let length =
            header.and_then(|header| str::from_utf8(header.value).ok()?.parse::<usize>().ok());
        let end = body_at + length.ok_or(io::ErrorKind::InvalidData)?;
        Ok(Some(Self { status: response.code.unwrap_or_default(), body_at, end }))
    }
}
