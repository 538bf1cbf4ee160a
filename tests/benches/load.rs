//! One load generator for every server: kept-alive connections on loopback, each sending its next
//! request when the last is answered.

use std::cell::{Cell, RefCell};
use std::rc::Rc;
use std::time::{Duration, Instant};

use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;

use crate::report::Samples;

/// No run lasts longer, whatever was asked for.
const LONGEST: Duration = Duration::from_secs(1800);

#[derive(Clone, Copy)]
pub enum Until {
    Seconds(u64),
    Requests(u64),
}

#[derive(Clone)]
pub struct Load {
    pub port: u16,
    /// Is given a number that no earlier request of this load had.
    pub request: Rc<dyn Fn(u64) -> String>,
    /// Whether the answer is all there. It panics if the answer is not a success.
    pub is_answered: fn(&[u8]) -> bool,
    pub sent: Rc<Cell<u64>>,
}

pub struct Measured {
    pub per_second: f64,
    pub latencies: Samples,
}

impl Load {
    pub fn new(
        port: u16,
        is_answered: fn(&[u8]) -> bool,
        request: impl Fn(u64) -> String + 'static,
    ) -> Self {
        Self { port, request: Rc::new(request), is_answered, sent: Rc::default() }
    }

    pub fn run(&self, clients: usize, until: Until) -> Measured {
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap();
        let (latencies, started): (Rc<RefCell<Samples>>, Instant) = (Rc::default(), Instant::now());
        let (last, deadline) = match until {
            Until::Seconds(seconds) => (u64::MAX, started + Duration::from_secs(seconds)),
            Until::Requests(count) => (self.sent.get() + count, started + LONGEST),
        };
        tokio::task::LocalSet::new().block_on(&runtime, async {
            let start = |_| {
                tokio::task::spawn_local(self.clone().client(last, deadline, Rc::clone(&latencies)))
            };
            for client in (0..clients).map(start).collect::<Vec<_>>() {
                client.await.unwrap();
            }
        });
        let latencies = latencies.take();
        Measured {
            per_second: latencies.0.len() as f64 / started.elapsed().as_secs_f64(),
            latencies,
        }
    }

    async fn client(self, last: u64, deadline: Instant, latencies: Rc<RefCell<Samples>>) {
        let mut stream = TcpStream::connect(("127.0.0.1", self.port)).await.unwrap();
        stream.set_nodelay(true).unwrap();
        let mut answer: Vec<u8> = Vec::with_capacity(4096);
        while self.sent.get() < last && Instant::now() < deadline {
            let request = (self.request)(self.sent.replace(self.sent.get() + 1));
            let sent_at = Instant::now();
            stream.write_all(request.as_bytes()).await.unwrap();
            answer.clear();
            while answer.is_empty() || !(self.is_answered)(&answer) {
                assert!(stream.read_buf(&mut answer).await.unwrap() > 0, "the server hung up");
            }
            latencies.borrow_mut().0.push(sent_at.elapsed().as_secs_f64() * 1000.0);
        }
    }
}
