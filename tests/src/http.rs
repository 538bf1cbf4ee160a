//! Just enough HTTP to say exactly what is sent. It talks only to loopback.

use std::io::{self, Read, Write};
use std::net::TcpStream;

use serde_json::Value;

use crate::process::PATIENCE;

#[derive(Debug)]
pub struct Reply {
    pub status: u16,
    pub head: String,
    pub text: String,
    /// `Null` if the body is not JSON.
    pub body: Value,
}

impl Reply {
    #[track_caller]
    pub fn ok(self) -> Value {
        assert_eq!(self.status, 200, "{}", self.text);
        self.body
    }

    /// The error object.
    #[track_caller]
    pub fn refused(self, status: u16, code: &str) -> Value {
        assert_eq!(
            (self.status, self.body["error"]["code"].as_str()),
            (status, Some(code)),
            "{}",
            self.text
        );
        assert!(self.body["error"]["message"].as_str().unwrap().starts_with(code));
        self.body["error"].clone()
    }
}

pub struct Connection {
    pub stream: TcpStream,
    buffer: Vec<u8>,
}

/// `headers` are whole lines. A request with no body is a GET.
pub fn request(path: &str, headers: &str, body: Option<&str>) -> String {
    let host = if headers.contains("Host:") { "" } else { "Host: 127.0.0.1\r\n" };
    match body {
        None => format!("GET {path} HTTP/1.1\r\n{host}{headers}\r\n"),
        Some(body) => format!(
            "POST {path} HTTP/1.1\r\n{host}{headers}Content-Length: {}\r\n\r\n{body}",
            body.len()
        ),
    }
}

/// The status, and where the body starts and ends, once the head is all there.
pub fn frame(buffer: &[u8]) -> Option<(u16, usize, usize)> {
    let mut headers = [httparse::EMPTY_HEADER; 32];
    let mut response = httparse::Response::new(&mut headers);
    let httparse::Status::Complete(start) = response.parse(buffer).unwrap() else { return None };
    let header =
        response.headers.iter().find(|header| header.name.eq_ignore_ascii_case("content-length"));
    let length: usize =
        header.map_or(0, |header| str::from_utf8(header.value).unwrap().parse().unwrap());
    Some((response.code.unwrap(), start, start + length))
}

impl Connection {
    pub fn open(port: u16) -> io::Result<Self> {
        let stream = TcpStream::connect(("127.0.0.1", port))?;
        stream.set_read_timeout(Some(PATIENCE))?;
        stream.set_nodelay(true)?;
        Ok(Self { stream, buffer: Vec::new() })
    }

    pub fn send(&mut self, bytes: impl AsRef<[u8]>) -> io::Result<&mut Self> {
        self.stream.write_all(bytes.as_ref()).map(|()| self)
    }

    pub fn receive(&mut self) -> io::Result<Reply> {
        loop {
            if let Some((status, start, end)) =
                frame(&self.buffer).filter(|frame| frame.2 <= self.buffer.len())
            {
                let whole: Vec<u8> = self.buffer.drain(..end).collect();
                let [head, text] = [&whole[..start], &whole[start..]]
                    .map(|b| String::from_utf8_lossy(b).into_owned());
                return Ok(Reply {
                    status,
                    head,
                    body: serde_json::from_str(&text).unwrap_or_default(),
                    text,
                });
            }
            let mut piece = [0_u8; 8192];
            match self.stream.read(&mut piece)? {
                0 => return Err(io::ErrorKind::UnexpectedEof.into()),
                count => self.buffer.extend_from_slice(&piece[..count]),
            }
        }
    }
}
