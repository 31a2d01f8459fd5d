//! A remote file that can be read anywhere, by range requests.

use std::io::{self, Read, Seek, SeekFrom};
use std::ops::Range;

use reqwest::header;
use url::Url;

use super::download::{Download, identity};
use super::request::{Reply, Retry, root_cause};
use super::{Http, redacted};
use crate::diagnostic::{Error, Result};

/// The least that a request fetches, and how far it looks behind a zip's directory: wheels keep
/// their metadata there.
const BLOCK: u64 = 32 << 10;
const LARGEST_REQUEST: u64 = 8 << 20;
/// Chunks kept besides the tail.
const KEPT: usize = 4;

pub enum Opened {
    Ranges(Box<RangeReader>),
    /// The server sends whole files only.
    Whole(Download),
}

pub struct RangeReader {
    http: Http,
    /// After redirects, so that each is followed once.
    url: Url,
    validator: Option<String>,
    size: u64,
    position: u64,
    tail: Chunk,
    chunks: Vec<Chunk>,
    /// What the reader is about to be asked for. Until it is set, that is the rest of the file.
    expected: Option<Range<u64>>,
}

#[derive(Default)]
struct Chunk {
    start: u64,
    bytes: Vec<u8>,
}

impl Chunk {
    fn from(&self, position: u64) -> Option<&[u8]> {
        let offset = usize::try_from(position.checked_sub(self.start)?).ok()?;
        self.bytes.get(offset..).filter(|rest| !rest.is_empty())
    }
}

impl Http {
    /// Fetches the end of a file, in one request where possible. `None` if it does not exist.
    pub(super) fn open_ranges(&self, url: &Url, size: Option<u64>) -> Result<Option<Opened>> {
        let tail = |size: u64| {
            let length = (size / 64).clamp(BLOCK, 8 * BLOCK);
            format!("{}-{}", size.saturating_sub(length), size.saturating_sub(1))
        };
        // Some servers refuse a range counted from the end. The first byte then reveals the size.
        let mut ranges = vec!["0-0".to_owned(), size.map_or(format!("-{}", 2 * BLOCK), tail)];
        let mut retry = Retry::new(self);
        let mut size_is_confirmed = false;
        while let Some(range) = ranges.pop() {
            let (reply, chunk) = self.get_range(url, &range, None, &mut retry)?;
            match (chunk, reply.content_range()) {
                (Some(tail), Some((_, size)))
                    if tail.start + tail.bytes.len() as u64 == size
                        && tail.bytes.len() as u64 >= size.min(BLOCK) =>
                {
                    return Ok(Some(Opened::Ranges(Box::new(RangeReader {
                        http: self.clone(),
                        validator: reply.validator(),
                        url: reply.url,
                        size,
                        position: 0,
                        tail,
                        chunks: Vec::new(),
                        expected: None,
                    }))));
                }
                (Some(_), Some((_, size))) if !size_is_confirmed => {
                    ranges = vec![tail(size)];
                    size_is_confirmed = true;
                }
                _ if reply.status() == 200 => {
                    return Ok(Some(Opened::Whole(Download::from_reply(self, url, reply))));
                }
                _ if reply.is_absent() => return Ok(None),
                _ if reply.status() == 401 => return Err(reply.refusal()),
                _ => {}
            }
        }
        Ok(self.download(url)?.map(Opened::Whole))
    }

    /// The chunk is there if the answer was partial.
    fn get_range(
        &self,
        url: &Url,
        range: &str,
        validator: Option<&String>,
        retry: &mut Retry,
    ) -> Result<(Reply, Option<Chunk>)> {
        let mut headers = identity();
        headers.push((header::RANGE, format!("bytes={range}")));
        headers.extend(validator.map(|validator| (header::IF_RANGE, validator.clone())));
        loop {
            let mut reply = self.get(url, &headers, retry)?;
            let Some((start, _)) = reply.content_range().filter(|_| reply.status() == 206) else {
                return Ok((reply, None));
            };
            let mut bytes = Vec::new();
            match (&mut reply.response).take(2 * LARGEST_REQUEST).read_to_end(&mut bytes) {
                Ok(_) => return Ok((reply, Some(Chunk { start, bytes }))),
                Err(error) => retry.wait(url, &root_cause(&error), None)?,
            }
        }
    }
}

impl RangeReader {
    pub fn size(&self) -> u64 {
        self.size
    }

    pub fn tail(&self) -> &[u8] {
        &self.tail.bytes
    }

    fn cached(&self) -> Option<&[u8]> {
        self.chunks.iter().chain([&self.tail]).find_map(|chunk| chunk.from(self.position))
    }

    /// Announces the next reads, so that one request serves them.
    pub fn expect(&mut self, range: Range<u64>) {
        self.expected = Some(range);
    }

    fn fetch(&mut self) -> Result<()> {
        let (start, end) = match &self.expected {
            None => (self.position.saturating_sub(BLOCK), self.size),
            Some(range) if range.contains(&self.position) => (self.position, range.end),
            Some(_) => (self.position, self.position + BLOCK),
        };
        let starts = self.chunks.iter().chain([&self.tail]).map(|chunk| chunk.start);
        let next_held = starts.filter(|held| *held > self.position).min().unwrap_or(self.size);
        let end = end.min(next_held).min(start + LARGEST_REQUEST);
        let range = format!("{start}-{}", end - 1);
        let retry = &mut Retry::new(&self.http);
        let (mut reply, mut chunk) =
            self.http.get_range(&self.url, &range, self.validator.as_ref(), retry)?;
        if reply.status() == 200 && reply.response.content_length() == Some(self.size) {
            // Servers behind one name may disagree on validators. The zip's checksums still hold.
            self.validator = None;
            (reply, chunk) = self.http.get_range(&self.url, &range, None, retry)?;
        }
        let is_same_file = reply.content_range().is_some_and(|(_, size)| size == self.size);
        let chunk = chunk.filter(|chunk| is_same_file && chunk.from(self.position).is_some());
        let chunk = chunk.ok_or_else(|| match reply.status() {
            200 | 206 | 416 => {
                Error::io(format!("{} changed while it was read", redacted(&self.url)))
                    .hint("run the command again")
            }
            _ => reply.refusal(),
        })?;
        self.chunks.truncate(KEPT - 1);
        self.chunks.insert(0, chunk);
        Ok(())
    }
}

impl Read for RangeReader {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        if self.position >= self.size || buffer.is_empty() {
            return Ok(0);
        }
        if self.cached().is_none() {
            self.fetch()?;
        }
        let count = self.cached().unwrap_or_default().read(buffer)?;
        self.position += count as u64;
        Ok(count)
    }
}

impl Seek for RangeReader {
    fn seek(&mut self, to: SeekFrom) -> io::Result<u64> {
        let position = match to {
            SeekFrom::Start(offset) => Some(offset),
            SeekFrom::End(offset) => self.size.checked_add_signed(offset),
            SeekFrom::Current(offset) => self.position.checked_add_signed(offset),
        };
        self.position = position.ok_or(io::ErrorKind::InvalidInput)?;
        Ok(self.position)
    }
}
