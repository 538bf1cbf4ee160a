//! The issuer's HTTP client. Whatever is not a clear answer from an issuer comes back as
//! UNAVAILABLE, so that no caller can take a broken proxy for a yes or for FENCED.
//!
//! # Example
//!
//! One turn on a folder of migrations: acquire, renew on progress, and release.
//!
//! ```no_run
//! use std::time::Duration;
//!
//! use fence_common::client::{Client, Options};
//! use fence_common::{Code, RequestId, wire};
//!
//! # fn main() -> Result<(), Box<dyn std::error::Error>> {
//! let client = Client::new(Options {
//!     url: &"http://127.0.0.1:7878".parse()?,
//!     key_file: None,
//!     ca_file: None,
//!     deadline: Duration::from_secs(5),
//! })?;
//! let grant = client.acquire(&wire::Acquire {
//!     scope: "acme/shop".parse()?,
//!     resources: vec!["db/migrations".parse()?, "refs/heads/billing".parse()?],
//!     holder: "agent-a".parse()?,
//!     ttl_ms: Some(60_000),
//!     wait_ms: Some(30_000),
//!     // With an id, the same request can be sent again if its answer is lost.
//!     request_id: Some(RequestId::random()?),
//!     replaces: None,
//! })?;
//! let (token, proof) = (grant.lease.token, grant.proof);
//!
//! // Read only now, and work. Renew after each step, and never from a timer.
//! match client.renew(&wire::Renew { token, proof: proof.clone(), ttl_ms: None }) {
//!     Ok(_) => { /* Push, with `-o` before each of `grant.push_options`. */ }
//!     Err(refusal) if refusal.code == Code::Fenced => eprintln!("{refusal}"),
//!     Err(refusal) => return Err(refusal.into()),
//! }
//!
//! client.release(&wire::Release { token, proof, resources: None, resumable: None })?;
//! # Ok(())
//! # }
//! ```

use std::fs::File;
use std::path::Path;
use std::time::{Duration, Instant};

use serde::Serialize;
use serde::de::DeserializeOwned;
use ureq::http::{Request, Uri, header};
use ureq::tls::{Certificate, PemItem, RootCerts, TlsConfig};
use ureq::unversioned::resolver::{DefaultResolver, ResolvedSocketAddrs, Resolver};
use ureq::unversioned::transport::{DefaultConnector, NextTimeout};
use ureq::{Proxy, ProxyProtocol};

use crate::disk::read_at_most;
use crate::limits::{ANSWER_BYTES, PAGE_MAX, SETTINGS_BYTES, TOKEN_MAX, WAIT_CUT_OFF_MIN};
use crate::text::clipped;
use crate::time::millis;
use crate::wire::{self, ErrorBody, EventsPage, Grant, IncidentsPage, Lease, LeasesPage};
use crate::{Code, Malformed, Refusal, Scope};

const HOW_TO_TRUST: &str = "Name the CA that signed it, by FENCE_CA_FILE or the hook's \
    issuer-ca-file. The issuer's own certificate must say CA:FALSE.";

/// Where an issuer listens: `http://` or `https://`, a host, and perhaps a path before `/v1`.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, serde::Deserialize)]
#[serde(try_from = "String")]
pub struct IssuerUrl(String);

impl std::str::FromStr for IssuerUrl {
    type Err = Malformed;

    fn from_str(text: &str) -> Result<Self, Malformed> {
        // The URL is shown in refusals, so it may hold no password.
        let usable = text.parse::<Uri>().is_ok_and(|uri| {
            matches!(uri.scheme_str(), Some("http" | "https"))
                && uri.host().is_some_and(|host| !host.is_empty())
        }) && !text.contains(['@', '?', '#']);
        if !usable {
            return Err(Malformed::new(
                "an issuer's URL looks like http://127.0.0.1:7878 or https://fence.example.com, \
                 with no user, password or query",
            ));
        }
        Ok(Self(text.trim_end_matches('/').to_owned()))
    }
}

impl TryFrom<String> for IssuerUrl {
    type Error = Malformed;

    fn try_from(text: String) -> Result<Self, Malformed> {
        text.parse()
    }
}

impl std::fmt::Display for IssuerUrl {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.pad(&self.0)
    }
}

/// How to reach an issuer.
#[derive(Clone, Copy, Debug)]
pub struct Options<'a> {
    /// Where it listens. Proxies named in the environment are not used.
    pub url: &'a IssuerUrl,
    /// A file that holds a key from `fence-issuer keygen`.
    pub key_file: Option<&'a Path>,
    /// PEM certificates to trust in place of the system's.
    pub ca_file: Option<&'a Path>,
    /// For one whole request, from the name lookup on. An acquire's `wait_ms` is added to it.
    pub deadline: Duration,
}

/// A blocking client that keeps its connections open between requests. It does not retry a request
/// that failed, other than a wait that was cut short, and renews nothing by itself.
pub struct Client {
    agent: ureq::Agent,
    url: IssuerUrl,
    authorization: Option<String>,
    has_proxy: bool,
    deadline: Duration,
}

impl Client {
    /// Reads the key and the certificates. Nothing is sent until the first request.
    pub fn new(options: Options<'_>) -> Result<Self, Refusal> {
        Self::with_proxy(options, None)
    }

    /// As [`new`](Self::new), and every request goes through a tunnel that `proxy` opens. That is a
    /// URL such as `http://user:password@proxy.example.com:3128`.
    pub fn through_proxy(options: Options<'_>, proxy: &str) -> Result<Self, Refusal> {
        let is_http =
            |proxy: &Proxy| matches!(proxy.protocol(), ProxyProtocol::Http | ProxyProtocol::Https);
        // The URL is never shown, since it may hold a password.
        let proxy = Proxy::new(proxy).ok().filter(is_http).ok_or_else(|| {
            Refusal::invalid("proxy", "give a URL such as http://proxy.example.com:3128")
        })?;
        Self::with_proxy(options, Some(proxy))
    }

    fn with_proxy(options: Options<'_>, proxy: Option<Proxy>) -> Result<Self, Refusal> {
        let has_proxy = proxy.is_some();
        let is_proxy_secure = proxy.as_ref().map(Proxy::protocol) == Some(ProxyProtocol::Https);
        // A proof goes to the issuer and nowhere else: no proxy from the environment, no redirect.
        let mut config = ureq::Agent::config_builder()
            .proxy(proxy)
            .max_redirects(0)
            .http_status_as_error(false)
            .input_buffer_size(32 * 1024)
            .output_buffer_size(32 * 1024)
            .max_response_header_size(16 * 1024);
        if is_proxy_secure
            || options.url.0.get(..6).is_some_and(|scheme| scheme.eq_ignore_ascii_case("https:"))
        {
            config = config.tls_config(
                TlsConfig::builder()
                    .unversioned_rustls_crypto_provider(crate::tls::provider())
                    .root_certs(roots(options.ca_file)?)
                    .build(),
            );
        }
        Ok(Self {
            agent: ureq::Agent::with_parts(
                config.build(),
                DefaultConnector::default(),
                Addresses::default(),
            ),
            url: options.url.clone(),
            authorization: options.key_file.map(authorization).transpose()?,
            deadline: options.deadline,
            has_proxy,
        })
    }

    /// Takes all the resources or none. It is HELD if they are not free within `wait_ms`.
    ///
    /// A proxy may cut a wait short. If the request has an id, it is then sent again for the time
    /// that is left, and keeps its place in line.
    pub fn acquire(&self, request: &wire::Acquire) -> Result<Grant, Refusal> {
        let mut request = request.clone();
        loop {
            let wait = Duration::from_millis(request.wait_ms.unwrap_or(0));
            let started = Instant::now();
            let reply = self.post_raw("acquire", &request, self.deadline.saturating_add(wait));
            let is_cut_off = match &reply {
                Ok(reply) => matches!(reply.status, 408 | 502 | 504 | 524),
                Err(error) => matches!(error, ureq::Error::Io(_)),
            };
            let waited = started.elapsed();
            let may_go_on = request.request_id.is_some() && !wait.is_zero();
            if !(is_cut_off && may_go_on && waited >= WAIT_CUT_OFF_MIN) {
                return self.understand(reply, self.deadline.saturating_add(wait));
            }
            request.wait_ms = Some(millis(wait.saturating_sub(waited)));
        }
    }

    /// Starts the lease again, under the same token. It is FENCED if the grant is no longer
    /// current.
    pub fn renew(&self, request: &wire::Renew) -> Result<Grant, Refusal> {
        self.post("renew", request, self.deadline)
    }

    /// Gives a grant up, and tells what is left of it. It is safe to repeat.
    pub fn release(&self, request: &wire::Release) -> Result<Lease, Refusal> {
        self.post("release", request, self.deadline)
    }

    /// The grant if it is current, and otherwise FENCED. It renews nothing.
    pub fn check(&self, request: &wire::Check) -> Result<Lease, Refusal> {
        self.check_within(request, None, self.deadline)
    }

    /// As [`check`](Self::check), and the check's event also tells of `push`, whose lists are cut to
    /// the limits.
    ///
    /// `push` never changes the verdict. If the issuer answers INVALID, as one does that is too old
    /// to know the field, it is asked again without it, within the same deadline.
    pub fn check_push(
        &self,
        request: &wire::Check,
        push: &wire::PushFacts,
    ) -> Result<Lease, Refusal> {
        let started = Instant::now();
        match self.check_within(request, Some(push.cut_to_limits()), self.deadline) {
            Err(refusal) if refusal.code == Code::Invalid => {
                let left = self.deadline.saturating_sub(started.elapsed());
                self.check_within(request, None, left)
            }
            verdict => verdict,
        }
    }

    fn check_within(
        &self,
        request: &wire::Check,
        push: Option<wire::PushFacts>,
        deadline: Duration,
    ) -> Result<Lease, Refusal> {
        let lease: Lease = self.post("check", &CheckBody { request, push }, deadline)?;
        if lease.token != request.token || !lease.state.is_current() {
            return Err(self.failed("answered about something other than this grant"));
        }
        Ok(lease)
    }

    /// Tells the issuer that a push which it had passed was refused after all. Where the issuer has
    /// keys, it takes a hook's or an admin's. One that is too old answers INVALID.
    pub fn report_refused(&self, report: &wire::Refused) -> Result<(), Refusal> {
        let report = wire::Refused { push: report.push.cut_to_limits(), ..report.clone() };
        self.post::<serde::de::IgnoredAny>("refused", &report, self.deadline).map(drop)
    }

    /// Ends anyone's grant. Where the issuer has keys, it takes an admin's.
    pub fn revoke(&self, request: &wire::Revoke) -> Result<Lease, Refusal> {
        self.post("revoke", request, self.deadline)
    }

    /// One page of current grants, by rising token. `after` is the `next` of the page before.
    pub fn leases(&self, scope: Option<&Scope>, after: Option<u64>) -> Result<LeasesPage, Refusal> {
        self.get("leases", scope, ("after", after.unwrap_or(0)))
    }

    /// One page of the events whose ids are below `before`, newest first.
    pub fn events_before(&self, scope: Option<&Scope>, before: u64) -> Result<EventsPage, Refusal> {
        self.get("events", scope, ("before", before))
    }

    /// One page of incidents, newest first. `before` is the `next` of the page before. An issuer
    /// that is too old to keep incidents answers INVALID.
    pub fn incidents(
        &self,
        scope: Option<&Scope>,
        before: Option<u64>,
    ) -> Result<IncidentsPage, Refusal> {
        self.get("incidents", scope, ("before", before.unwrap_or(TOKEN_MAX)))
    }

    fn get<A: DeserializeOwned>(
        &self,
        route: &str,
        scope: Option<&Scope>,
        (direction, cursor): (&str, u64),
    ) -> Result<A, Refusal> {
        let mut query = form_urlencoded::Serializer::new(String::new());
        query.extend_pairs(scope.map(|scope| ("scope", scope.as_str())));
        if cursor > 0 {
            query.append_pair(direction, &cursor.to_string());
        }
        query.append_pair("limit", &PAGE_MAX.to_string());
        let request = Request::get(format!("{}/v1/{route}?{}", self.url, query.finish()));
        self.understand(self.send(request, (), self.deadline), self.deadline)
    }

    fn post<A: DeserializeOwned>(
        &self,
        route: &str,
        body: &impl Serialize,
        deadline: Duration,
    ) -> Result<A, Refusal> {
        self.understand(self.post_raw(route, body, deadline), deadline)
    }

    fn post_raw(
        &self,
        route: &str,
        body: &impl Serialize,
        deadline: Duration,
    ) -> Result<Reply, ureq::Error> {
        let body = serde_json::to_vec(body).map_err(std::io::Error::from)?;
        let request = Request::post(format!("{}/v1/{route}", self.url))
            .header(header::CONTENT_TYPE, "application/json");
        self.send(request, body, deadline)
    }

    fn send(
        &self,
        mut request: ureq::http::request::Builder,
        body: impl ureq::AsSendBody,
        deadline: Duration,
    ) -> Result<Reply, ureq::Error> {
        if let Some(value) = &self.authorization {
            request = request.header(header::AUTHORIZATION, value);
        }
        let request = self.agent.configure_request(request.body(body)?);
        let mut response = self.agent.run(request.timeout_global(Some(deadline)).build())?;
        let body = response.body_mut().with_config().limit(ANSWER_BYTES as u64).read_to_vec()?;
        Ok(Reply { status: response.status().as_u16(), body })
    }

    fn understand<A: DeserializeOwned>(
        &self,
        reply: Result<Reply, ureq::Error>,
        deadline: Duration,
    ) -> Result<A, Refusal> {
        let Reply { status, body } = reply.map_err(|error| self.unanswered(&error, deadline))?;
        let nonsense =
            || self.failed(&format!("answered HTTP {status}, but not as an issuer does"));
        if status == 200 {
            return serde_json::from_slice(&body).map_err(|_| nonsense());
        }
        let refusal: Refusal =
            serde_json::from_slice::<ErrorBody>(&body).map_err(|_| nonsense())?.into();
        if refusal.code == Code::Fenced && status != Code::Fenced.http_status() {
            return Err(nonsense());
        }
        Err(refusal)
    }

    /// Says why a request got no answer.
    fn unanswered(&self, error: &ureq::Error, deadline: Duration) -> Refusal {
        let text = error.to_string();
        match error {
            ureq::Error::Timeout(_) => self.failed(&format!("did not answer within {deadline:?}")),
            _ if text.contains("invalid peer certificate") => {
                let why = text.split_once("certificate: ").map_or(text.as_str(), |(_, why)| why);
                let how = format!("has a certificate that is not trusted: {}", clipped(why, 120));
                self.failed(&how).with_remedy(HOW_TO_TRUST)
            }
            ureq::Error::Io(error) => self.failed(&format!("cannot be reached: {error}")),
            _ => self.failed(&format!("gave no usable answer: {text}")),
        }
    }

    fn failed(&self, how: &str) -> Refusal {
        let way = if self.has_proxy { ", asked through the proxy," } else { "" };
        Refusal::unavailable(format!("the issuer at {}{way} {how}", self.url))
    }
}

/// What came back, from an issuer or from something in front of it.
struct Reply {
    status: u16,
    body: Vec<u8>,
}

#[derive(Serialize)]
struct CheckBody<'a> {
    #[serde(flatten)]
    request: &'a wire::Check,
    #[serde(skip_serializing_if = "Option::is_none")]
    push: Option<wire::PushFacts>,
}

/// ureq starts a thread for every look-up that has a deadline. An IP address needs neither.
#[derive(Debug, Default)]
struct Addresses(DefaultResolver);

impl Resolver for Addresses {
    fn resolve(
        &self,
        uri: &Uri,
        config: &ureq::config::Config,
        timeout: NextTimeout,
    ) -> Result<ResolvedSocketAddrs, ureq::Error> {
        let Some(address) = uri.authority().and_then(|authority| authority.as_str().parse().ok())
        else {
            return self.0.resolve(uri, config, timeout);
        };
        let mut addresses = self.empty();
        addresses.push(address);
        Ok(addresses)
    }
}

fn read(what: &str, path: &Path) -> Result<Vec<u8>, Refusal> {
    File::open(path).and_then(|file| read_at_most(file, SETTINGS_BYTES)).map_err(|error| {
        // Someone may have given the key itself in place of its file.
        let is_key = path.to_string_lossy().starts_with("fence_");
        let shown = if is_key {
            "(give a file, not the key itself)".into()
        } else {
            path.to_string_lossy()
        };
        Refusal::unavailable(format!("cannot read the {what} {shown}: {error}"))
    })
}

fn authorization(key_file: &Path) -> Result<String, Refusal> {
    let content = read("key file", key_file)?;
    let text = String::from_utf8_lossy(&content);
    let key = text.trim_start_matches('\u{feff}').trim();
    if key.is_empty() || !key.bytes().all(|byte| byte.is_ascii_graphic()) {
        return Err(Refusal::unavailable(format!("{} does not hold a key", key_file.display()))
            .with_remedy("It must hold only the one line that `fence-issuer keygen` printed."));
    }
    Ok(format!("Bearer {key}"))
}

fn roots(ca_file: Option<&Path>) -> Result<RootCerts, Refusal> {
    let Some(path) = ca_file else {
        let system = rustls_native_certs::load_native_certs().certs;
        if system.is_empty() {
            return Ok(RootCerts::WebPki);
        }
        return Ok(system.iter().map(|der| Certificate::from_der(der).to_owned()).into());
    };
    let pem = read("CA file", path)?;
    let certificates: Vec<Certificate<'static>> = ureq::tls::parse_pem(&pem)
        .filter_map(|item| match item {
            Ok(PemItem::Certificate(certificate)) => Some(certificate),
            _ => None,
        })
        .collect();
    if certificates.is_empty() {
        return Err(Refusal::unavailable(format!("{} holds no PEM certificate", path.display())));
    }
    Ok(certificates.into())
}
