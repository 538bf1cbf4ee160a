//! The issuer, its store and the way to it, each of which can be made to fail.

use std::io::Read;
use std::net::{Shutdown, TcpListener, TcpStream};
use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use super::sentinels::Sentinels;
use crate::{Issuer, Run, Running, Sandbox, eventually};

/// How long the disk stays full, and how far the replica falls behind.
const OUTAGE: std::time::Duration = std::time::Duration::from_millis(250);

pub struct Servers {
    pub relay: Relay,
    issuer: Issuer,
    /// A small disk for the marks and the embedded store, and the process whose mount it is.
    disk: (PathBuf, Running),
    redis: Option<Sentinels>,
}

impl Servers {
    pub fn start(sandbox: &Sandbox, on_redis: bool) -> Self {
        let redis = on_redis.then(|| Sentinels::start(sandbox));
        let mount = "mkdir disk; mount -t tmpfs -o size=64m none disk; mkdir disk/fence; exec cat";
        let keeper = sandbox.private_shell(mount).stdin(std::process::Stdio::piped()).start();
        let disk = PathBuf::from(format!("/proc/{}/cwd/disk", keeper.pid()));
        eventually("the disk is mounted", || disk.join("fence").exists().then_some(()));
        std::os::unix::fs::symlink(disk.join("fence"), sandbox.path("shop.git/fence")).unwrap();
        let store = match &redis {
            Some(sentinels) => format!("--redis={}", sentinels.url()),
            None => format!("--data={}/issuer", disk.display()),
        };
        let issuer = Issuer::start(sandbox, &[&store]);
        Self { relay: Relay::to(issuer.port), issuer, disk: (disk, keeper), redis }
    }

    pub fn kill_the_issuer(&mut self) -> Option<&'static str> {
        self.issuer.restart();
        Some("killed the issuer")
    }

    /// The issuer is restarted afterwards, as it asks to be after a failed write.
    pub fn fill_the_disk(&mut self) -> Option<&'static str> {
        let ballast = self.disk.0.join("ballast");
        let _ = std::io::copy(
            &mut std::io::repeat(0).take(128 << 20),
            &mut std::fs::File::create(&ballast).ok()?,
        );
        std::thread::sleep(OUTAGE);
        std::fs::remove_file(ballast).unwrap();
        self.issuer.restart();
        Some("filled the disk")
    }

    pub fn fail_redis_over(&mut self) -> Option<&'static str> {
        self.redis.as_mut()?.lose_the_master(OUTAGE);
        Some("had Sentinel replace the master")
    }
}

/// Passes connections on to the issuer, and on request hangs up in place of one reply.
pub struct Relay {
    pub port: u16,
    drops_next: Arc<AtomicBool>,
    is_closed: Arc<AtomicBool>,
}

impl Relay {
    fn to(issuer: u16) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let relay = Self {
            port: listener.local_addr().unwrap().port(),
            drops_next: Arc::default(),
            is_closed: Arc::default(),
        };
        let (drops_next, is_closed) = (Arc::clone(&relay.drops_next), Arc::clone(&relay.is_closed));
        std::thread::spawn(move || {
            for client in
                listener.incoming().flatten().take_while(|_| !is_closed.load(Ordering::SeqCst))
            {
                let drops_next = Arc::clone(&drops_next);
                std::thread::spawn(move || pass_on(&client, issuer, &drops_next));
            }
        });
        relay
    }

    pub fn url(&self) -> String {
        format!("http://127.0.0.1:{}", self.port)
    }

    pub fn drop_a_reply(&self) -> Option<&'static str> {
        (!self.drops_next.swap(true, Ordering::SeqCst)).then_some("dropped a reply")
    }
}

impl Drop for Relay {
    fn drop(&mut self) {
        self.is_closed.store(true, Ordering::SeqCst);
        let _ = TcpStream::connect(("127.0.0.1", self.port));
    }
}

fn pass_on(client: &TcpStream, issuer: u16, drops_next: &AtomicBool) -> std::io::Result<()> {
    let server = TcpStream::connect(("127.0.0.1", issuer))?;
    client.set_nodelay(true).and(server.set_nodelay(true))?;
    std::thread::scope(|scope| {
        scope.spawn(|| {
            let _ = std::io::copy(&mut &*client, &mut &server);
            server.shutdown(Shutdown::Both)
        });
        let mut piece = [0_u8; 8192];
        while let Ok(count @ 1..) = (&server).read(&mut piece) {
            if drops_next.swap(false, Ordering::SeqCst)
                || std::io::Write::write_all(&mut &*client, &piece[..count]).is_err()
            {
                break;
            }
        }
        client.shutdown(Shutdown::Both)
    })
}
