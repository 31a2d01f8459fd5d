//! Just enough HTTP/1.1, and the ways in which it goes wrong.

use std::collections::BTreeMap;
use std::io::{BufRead, Write};
use std::time::Duration;

use super::archive::sha256;

#[derive(Clone, Debug)]
pub struct Request {
    pub method: String,
    /// Percent-decoded, without the query.
    pub path: String,
    pub query: String,
    /// By lower-case name.
    pub headers: BTreeMap<String, String>,
    /// Of the answer; zero inside a hook.
    pub status: u16,
    /// The size of the answer's body, as far as the server meant to send it.
    pub sent: usize,
}

impl Request {
    pub fn header(&self, name: &str) -> Option<&str> {
        self.headers.get(&name.to_lowercase()).map(String::as_str)
    }

    pub(super) fn read(stream: &mut impl BufRead) -> Option<Self> {
        let mut lines = stream.lines().map_while(Result::ok);
        let first = lines.next()?;
        let mut words = first.split(' ');
        let (method, target) = (words.next()?, words.next()?);
        let (path, query) = target.split_once('?').unwrap_or((target, ""));
        let header = |line: String| {
            let (name, value) = line.split_once(':')?;
            Some((name.to_lowercase(), value.trim().to_owned()))
        };
        Some(Self {
            method: method.to_owned(),
            path: percent_encoding::percent_decode_str(path).decode_utf8_lossy().into_owned(),
            query: query.to_owned(),
            headers: lines.map_while(header).collect(),
            status: 0,
            sent: 0,
        })
    }
}

/// What a hook does to one answer.
#[derive(Clone, Debug)]
pub enum Fault {
    /// This status and these headers, with no body.
    Status(u16, Vec<(String, String)>),
    /// These bytes in place of the file's.
    Body(Vec<u8>),
    /// The file with one bit changed.
    Corrupt,
    /// Closes the connection after so many bytes of the body.
    Cut(usize),
    /// Pauses after so many bytes of the body.
    Stall(usize, Duration),
    /// Waits before answering.
    Delay(Duration),
    /// Answers a range request with the whole file.
    IgnoreRange,
    /// The usual answer with this header set, or removed if the value is empty.
    Header(String, String),
}

impl Fault {
    pub fn status(code: u16) -> Self {
        Self::Status(code, Vec::new())
    }

    pub fn status_with(code: u16, header: &str, value: &str) -> Self {
        Self::Status(code, vec![(header.to_owned(), value.to_owned())])
    }
}

pub(super) struct Response {
    pub status: u16,
    pub headers: Vec<(String, String)>,
    pub body: Vec<u8>,
}

impl Response {
    pub fn empty(status: u16) -> Self {
        Self { status, headers: Vec::new(), body: Vec::new() }
    }

    pub fn file(content_type: &str, body: impl Into<Vec<u8>>) -> Self {
        Self { body: body.into(), ..Self::empty(200) }.with("Content-Type", content_type)
    }

    pub fn with(mut self, name: &str, value: &str) -> Self {
        self.headers.retain(|(other, _)| !other.eq_ignore_ascii_case(name));
        if !value.is_empty() {
            self.headers.push((name.to_owned(), value.to_owned()));
        }
        self
    }

    /// Applies the request's `If-None-Match`, `If-Range` and `Range`.
    pub fn narrowed(mut self, request: &Request, etags: bool, ranges: bool) -> Self {
        if self.status != 200 {
            return self;
        }
        let etag = format!("\"{:.16}\"", sha256(&self.body));
        if etags {
            if request.header("if-none-match") == Some(&etag) {
                return Self::empty(304).with("ETag", &etag);
            }
            self = self.with("ETag", &etag);
        }
        if !ranges {
            return self;
        }
        self = self.with("Accept-Ranges", "bytes");
        let unchanged = request.header("if-range").is_none_or(|known| known == etag);
        let range =
            request.header("range").and_then(|range| range.strip_prefix("bytes=")?.split_once('-'));
        let Some((first, last)) = range.filter(|_| unchanged) else { return self };
        let size = self.body.len();
        let (start, end) = match (first.parse::<usize>(), last.parse::<usize>()) {
            (Ok(first), Ok(last)) => (first, size.min(last + 1)),
            (Ok(first), Err(_)) => (first, size),
            (Err(_), suffix) => (size.saturating_sub(suffix.unwrap_or(0)), size),
        };
        if start >= end {
            return Self::empty(416).with("Content-Range", &format!("bytes */{size}"));
        }
        self.status = 206;
        self.body = self.body[start..end].to_vec();
        self.with("Content-Range", &format!("bytes {start}-{}/{size}", end - 1))
    }

    /// Sends the head and `length` bytes of the body.
    pub fn send(
        &self,
        stream: &mut impl Write,
        length: usize,
        fault: Option<&Fault>,
    ) -> std::io::Result<()> {
        let mut head =
            format!("HTTP/1.1 {} Kit\r\nContent-Length: {}\r\n", self.status, self.body.len());
        head.extend(self.headers.iter().map(|(name, value)| format!("{name}: {value}\r\n")));
        let (before, pause) = match fault {
            Some(Fault::Stall(after, pause)) => (length.min(*after), *pause),
            _ => (length, Duration::ZERO),
        };
        stream.write_all(&[head.as_bytes(), b"\r\n", &self.body[..before]].concat())?;
        std::thread::sleep(pause);
        stream.write_all(&self.body[before..length])
    }
}
