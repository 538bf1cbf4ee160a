//! A model server on loopback that hands each request to the test.

use std::io::{self, BufRead, BufReader, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::sync::mpsc::{self, Receiver, Sender};

use serde_json::Value;

use super::wire::{self, Move};

pub struct Model {
    pub url: String,
    requests: Receiver<Request>,
}

pub struct Request {
    pub body: Value,
    path: String,
    stream: TcpStream,
}

impl Model {
    pub fn start() -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let url = format!("http://{}", listener.local_addr().unwrap());
        let (sender, requests) = mpsc::channel::<Request>();
        std::thread::spawn(move || {
            for stream in listener.incoming().flatten() {
                let sender = sender.clone();
                std::thread::spawn(move || receive(stream, &sender));
            }
        });
        Self { url, requests }
    }

    pub fn next_request(&self) -> Option<Request> {
        self.requests.try_recv().ok()
    }
}

fn receive(stream: TcpStream, test: &Sender<Request>) -> io::Result<()> {
    let mut reader = BufReader::new(&stream);
    let lines = reader.by_ref().lines().map_while(Result::ok);
    let head: Vec<String> = lines.take_while(|line| !line.is_empty()).collect();
    let path = head.first().and_then(|line| line.split(' ').nth(1)).unwrap_or_default().to_owned();
    let length = head.iter().find_map(|line| {
        line.to_lowercase().strip_prefix("content-length:")?.trim().parse::<usize>().ok()
    });
    let mut body = vec![0_u8; length.unwrap_or(0)];
    reader.read_exact(&mut body)?;
    let request = Request { body: serde_json::from_slice(&body).unwrap_or_default(), path, stream };
    // A request with no tools is a side job, such as making up a title.
    let has_tools = request.body["tools"].as_array().is_some_and(|tools| !tools.is_empty());
    if has_tools && !request.path.contains("count") {
        let _ = test.send(request);
    } else {
        request.answer(&Move::Say("Work"));
    }
    Ok(())
}

impl Request {
    pub fn answer(mut self, next: &Move) {
        let (status, body) = match wire::events(&self.path, next) {
            Some(events) => ("200 OK", events),
            None => ("404 Not Found", String::new()),
        };
        // The harness may have given up on a side job.
        let _ = write!(
            self.stream,
            "HTTP/1.1 {status}\r\nContent-Type: text/event-stream\r\nConnection: close\r\n\
             Content-Length: {}\r\n\r\n{body}",
            body.len()
        );
    }
}
