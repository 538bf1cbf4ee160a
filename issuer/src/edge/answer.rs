use fence_common::Refusal;
use fence_common::wire::ErrorBody;
use serde::Serialize;

/// Scripts and styles come only from the issuer, so a holder's name could not run even as markup.
const PAGE_POLICY: &str = "default-src 'none'; script-src 'self'; style-src 'self'; connect-src 'self'; \
                           img-src data:; base-uri 'none'; form-action 'none'; frame-ancestors 'none'";

#[derive(Debug)]
pub struct Answer {
    pub status: u16,
    pub content_type: &'static str,
    pub allow: Option<&'static str>,
    pub body: Vec<u8>,
}

impl Answer {
    pub fn ok(content_type: &'static str, body: Vec<u8>) -> Self {
        Self { status: 200, content_type, allow: None, body }
    }

    pub fn json(value: &impl Serialize) -> Self {
        // Wire types have only string keys, and so always serialise.
        let mut body = serde_json::to_vec(value).unwrap_or_default();
        body.push(b'\n');
        Self::ok("application/json", body)
    }

    pub fn refusal(refusal: Refusal) -> Self {
        let status = refusal.code.http_status();
        Self::json(&ErrorBody::from(refusal)).with_status(status)
    }

    #[must_use]
    pub fn with_status(self, status: u16) -> Self {
        Self { status, ..self }
    }

    /// No header ever holds text from a request.
    pub fn headers(&self) -> impl Iterator<Item = (&'static str, &'static str)> + use<> {
        let is_page = self.content_type.starts_with("text/html");
        [
            Some(("Content-Type", self.content_type)),
            Some(("Cache-Control", "no-store")),
            Some(("X-Content-Type-Options", "nosniff")),
            is_page.then_some(("Content-Security-Policy", PAGE_POLICY)),
            (self.status == 401).then_some(("WWW-Authenticate", "Bearer")),
            self.allow.map(|method| ("Allow", method)),
        ]
        .into_iter()
        .flatten()
    }

    /// For the answers that the edge sends itself.
    pub fn into_wire(self) -> Wire {
        let reason = tiny_http::StatusCode(self.status).default_reason_phrase();
        let mut head =
            format!("HTTP/1.1 {} {reason}\r\nContent-Length: {}\r\n", self.status, self.body.len());
        head.extend(self.headers().flat_map(|(name, value)| [name, ": ", value, "\r\n"]));
        head.push_str("\r\n");
        Wire { body_at: head.len(), bytes: [head.into_bytes(), self.body].concat() }
    }
}

/// An HTTP response as it is sent.
pub struct Wire {
    pub bytes: Vec<u8>,
    pub body_at: usize,
}

impl Wire {
    pub fn drop_body(&mut self) {
        self.bytes.truncate(self.body_at);
    }

    pub fn announce_close(&mut self) {
        const HEADER: &[u8] = b"Connection: close\r\n";
        let before_blank_line = self.body_at - 2;
        self.bytes.splice(before_blank_line..before_blank_line, HEADER.iter().copied());
        self.body_at += HEADER.len();
    }
}
