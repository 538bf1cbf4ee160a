//! The open connections, and which of them are only waiting for their client.

use std::cell::{Cell, RefCell};
use std::collections::BTreeMap;
use std::rc::Rc;
use std::time::{Duration, Instant};

use tokio::sync::Notify;

/// A client that has kept us waiting for less than this is not stalled, merely not instant.
const STALLED_AFTER: Duration = Duration::from_millis(100);

#[derive(Default)]
struct Inner {
    open: Cell<usize>,
    last_wait: Cell<u64>,
    /// In the order in which they began to wait.
    waiting: RefCell<BTreeMap<u64, (Instant, Rc<Notify>)>>,
    is_closing: Cell<bool>,
    closing: Notify,
    left: Notify,
}

#[derive(Default)]
pub struct Connections(Rc<Inner>);

/// One open connection. It is counted until this is dropped.
#[must_use]
pub struct Connection {
    connections: Rc<Inner>,
    evicted: Rc<Notify>,
}

impl Connections {
    pub fn len(&self) -> usize {
        self.0.open.get()
    }

    pub fn enter(&self) -> Connection {
        self.0.open.set(self.len() + 1);
        Connection { connections: Rc::clone(&self.0), evicted: Rc::default() }
    }

    pub fn evict_longest_stalled(&self) {
        let mut waiting = self.0.waiting.borrow_mut();
        if let Some(first) =
            waiting.first_entry().filter(|first| first.get().0.elapsed() >= STALLED_AFTER)
        {
            first.remove().1.notify_one();
        }
    }

    /// Waits until there has been no connection for `idle`.
    pub async fn none_for(&self, idle: Duration) {
        while tokio::time::timeout(idle, self.0.left.notified()).await.is_ok() || self.len() > 0 {}
    }

    /// Asks every connection to end after its present request, and waits until all have.
    pub async fn close(&self) {
        self.0.is_closing.set(true);
        self.0.closing.notify_waiters();
        while self.len() > 0 {
            self.0.left.notified().await;
        }
    }
}

impl Connection {
    /// Runs `work`, which depends on the client. `None` if time ran out or it was evicted.
    pub async fn wait_on_client<T>(
        &self,
        deadline: Duration,
        work: impl Future<Output = T>,
    ) -> Option<T> {
        let place = self.connections.last_wait.get() + 1;
        self.connections.last_wait.set(place);
        self.connections
            .waiting
            .borrow_mut()
            .insert(place, (Instant::now(), Rc::clone(&self.evicted)));
        let outcome = tokio::select! {
            biased;
            outcome = work => Some(outcome),
            () = self.evicted.notified() => None,
            () = tokio::time::sleep(deadline) => None,
        };
        self.connections.waiting.borrow_mut().remove(&place);
        outcome
    }

    pub fn is_closing(&self) -> bool {
        self.connections.is_closing.get()
    }

    pub async fn closing(&self) {
        if !self.is_closing() {
            self.connections.closing.notified().await;
        }
    }
}

impl Drop for Connection {
    fn drop(&mut self) {
        self.connections.open.set(self.connections.open.get() - 1);
        self.connections.left.notify_one();
    }
}
