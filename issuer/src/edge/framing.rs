//! Finds one whole request in what a client has sent. No I/O, and nothing is allocated by a
//! length that the client merely claims.

use std::io::Write;

use fence_common::Refusal;
use fence_common::limits::{REQUEST_BODY_BYTES, REQUEST_HEAD_BYTES, REQUEST_HEADERS};
use httparse::Status;

use super::answer::Answer;

/// The only headers that the API reads.
const FORWARDED: [&str; 3] = ["Host", "Authorization", "Origin"];
/// Headers that only a proxy adds.
const FROM_A_PROXY: [&str; 6] =
    ["Forwarded", "Via", "X-Forwarded-For", "X-Forwarded-Host", "X-Forwarded-Proto", "X-Real-IP"];
/// A chunked body may take this much with its framing.
const CHUNKED_BYTES: usize = 2 * REQUEST_BODY_BYTES;

#[derive(Debug)]
pub struct Head {
    pub length: usize,
    pub is_head_only: bool,
    pub keeps_alive: bool,
    pub expects_continue: bool,
    /// `None` if the body is chunked.
    content_length: Option<usize>,
    /// The request line and headers for tiny_http, without a length.
    forwarded: Vec<u8>,
}

fn malformed(what: &str, problem: impl std::fmt::Display) -> Answer {
    Answer::refusal(Refusal::invalid(what, problem))
}

fn head_too_large() -> Answer {
    malformed(
        "headers",
        format!("the limit is {REQUEST_HEAD_BYTES} bytes and {REQUEST_HEADERS} headers"),
    )
    .with_status(431)
}

fn body_too_large() -> Answer {
    malformed("body", format!("the limit is {REQUEST_BODY_BYTES} bytes")).with_status(413)
}

/// `None` until the head is all there.
pub fn head(buffer: &[u8]) -> Result<Option<Head>, Answer> {
    let mut headers = [httparse::EMPTY_HEADER; REQUEST_HEADERS];
    let mut request = httparse::Request::new(&mut headers);
    let length = match request.parse(&buffer[..buffer.len().min(REQUEST_HEAD_BYTES)]) {
        Ok(Status::Complete(length)) => length,
        Ok(Status::Partial) if buffer.len() < REQUEST_HEAD_BYTES => return Ok(None),
        Ok(Status::Partial) | Err(httparse::Error::TooManyHeaders) => return Err(head_too_large()),
        Err(error) => return Err(malformed("request", format!("it is not HTTP/1.1: {error}"))),
    };
    let (method, target) = (request.method.unwrap_or_default(), request.path.unwrap_or_default());
    if !target.starts_with('/') || !target.bytes().all(|byte| byte.is_ascii_graphic()) {
        return Err(malformed("path", "it must start with / and be percent-encoded"));
    }
    let named = |name: &'static str| {
        let matching =
            request.headers.iter().filter(move |header| header.name.eq_ignore_ascii_case(name));
        matching.map(|header| header.value.trim_ascii())
    };
    let only = |name: &'static str| match (named(name).next(), named(name).nth(1)) {
        (_, Some(_)) => Err(malformed(name, "it is given twice")),
        (Some(value), _) if !value.iter().all(|byte| (b' '..=b'~').contains(byte)) => {
            Err(malformed(name, "it must be ASCII"))
        }
        (value, _) => Ok(value),
    };
    let content_length = match (only("Content-Length")?, only("Transfer-Encoding")?) {
        (None, None) => Some(0),
        (Some(digits), None) => Some(content_length(digits)?),
        (None, Some(coding)) if coding.eq_ignore_ascii_case(b"chunked") => None,
        _ => {
            return Err(malformed(
                "Transfer-Encoding",
                "only `chunked` is accepted, and not with Content-Length",
            ));
        }
    };
    let mut forwarded: Vec<u8> =
        Vec::with_capacity(length + content_length.unwrap_or(0).min(1024) + 32);
    let inner_method = match method {
        "GET" | "HEAD" => "GET",
        "POST" => "POST",
        _ => "PUT",
    };
    forwarded
        .extend([inner_method, " ", target, " HTTP/1.1\r\n"].iter().flat_map(|part| part.bytes()));
    for name in FORWARDED {
        if let Some(value) = only(name)? {
            [name.as_bytes(), b": ", value, b"\r\n"]
                .iter()
                .for_each(|part| forwarded.extend_from_slice(part));
        }
    }
    let says = |name: &'static str, word: &[u8]| {
        named(name)
            .flat_map(|value| value.split(|byte| *byte == b','))
            .any(|w| w.trim_ascii().eq_ignore_ascii_case(word))
    };
    // By default nginx adds no header. It gives itself away by asking to close a connection that
    // HTTP/1.0 closes anyway.
    if (request.version == Some(0) && says("Connection", b"close"))
        || FROM_A_PROXY.into_iter().any(|name| named(name).next().is_some())
    {
        forwarded.extend_from_slice(b"Via: proxy\r\n");
    }
    Ok(Some(Head {
        length,
        is_head_only: method == "HEAD",
        keeps_alive: request.version == Some(1) && !says("Connection", b"close"),
        expects_continue: says("Expect", b"100-continue"),
        content_length,
        forwarded,
    }))
}

fn content_length(digits: &[u8]) -> Result<usize, Answer> {
    if digits.is_empty() || !digits.iter().all(u8::is_ascii_digit) {
        return Err(malformed("Content-Length", "it must be a whole number"));
    }
    let length = str::from_utf8(digits).ok().and_then(|digits| digits.parse().ok());
    length.filter(|length| *length <= REQUEST_BODY_BYTES).ok_or_else(body_too_large)
}

impl Head {
    /// Given what follows the head: how much of it is this request's, and the request as tiny_http
    /// is to get it. `None` until the body is all there.
    pub fn complete(&mut self, rest: &[u8]) -> Result<Option<(usize, Vec<u8>)>, Answer> {
        let joined: Vec<u8>;
        let (used, body) = match self.content_length {
            Some(length) if rest.len() < length => return Ok(None),
            Some(length) => (length, &rest[..length]),
            None => match unchunk(&rest[..rest.len().min(CHUNKED_BYTES)])? {
                None if rest.len() < CHUNKED_BYTES => return Ok(None),
                None => return Err(body_too_large()),
                Some((used, body)) => {
                    joined = body;
                    (used, joined.as_slice())
                }
            },
        };
        let mut request = std::mem::take(&mut self.forwarded);
        let _ = write!(request, "Content-Length: {}\r\n\r\n", body.len());
        request.extend_from_slice(body);
        Ok(Some((used, request)))
    }
}

fn unchunk(input: &[u8]) -> Result<Option<(usize, Vec<u8>)>, Answer> {
    let broken = || malformed("body", "its chunks are malformed, or it has trailers");
    let (mut body, mut at): (Vec<u8>, usize) = (Vec::new(), 0);
    loop {
        let Status::Complete((used, size)) =
            httparse::parse_chunk_size(&input[at..]).map_err(|_| broken())?
        else {
            return Ok(None);
        };
        if size > (REQUEST_BODY_BYTES - body.len()) as u64 {
            return Err(body_too_large());
        }
        let Some(chunk) = input.get(at + used..at + used + size as usize + 2) else {
            return Ok(None);
        };
        body.extend_from_slice(chunk.strip_suffix(b"\r\n").ok_or_else(broken)?);
        at += used + chunk.len();
        if size == 0 {
            return Ok(Some((at, body)));
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// tiny_http must never be handed anything but one whole request with a true length.
    #[test]
    fn whatever_is_sent_only_well_framed_requests_are_passed_on() {
        let pieces = [
            "Content-Length: 3\r\n",
            "Transfer-Encoding: chunked\r\n",
            "Host: a\r\n",
            "Origin:\r\n",
            "Authorization: \t\u{e9}\r\n",
            "\r\n",
            "\r\n",
            "\n",
            "3\r\nabc\r\n",
            "0\r\n\r\n",
            "fffffffffffffffff",
            ";",
            " ",
            "\0",
        ];
        let (mut random, mut passed) = (fastrand::Rng::with_seed(1), 0);
        for _ in 0..50_000 {
            let rest: String =
                (0..random.usize(..8)).map(|_| pieces[random.usize(..pieces.len())]).collect();
            let sent = format!("POST /x HTTP/1.1\r\n{rest}").into_bytes();
            let Ok(Some(mut first)) = head(&sent) else { continue };
            let Ok(Some((used, request))) = first.complete(&sent[first.length..]) else { continue };
            let second = head(&request).unwrap().unwrap();
            assert!(
                first.length + used <= sent.len() && request[..second.length].is_ascii(),
                "{rest:?}"
            );
            assert_eq!(second.content_length, Some(request.len() - second.length), "{rest:?}");
            passed += 1;
        }
        assert!(passed > 1000);
    }
}
