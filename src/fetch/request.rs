//! One GET: its redirects, its retries, and the words for its failures.

use std::time::{Duration, SystemTime};

use reqwest::StatusCode;
use reqwest::blocking::Response;
use reqwest::header::{self, HeaderName};
use url::Url;

use super::{Http, redacted};
use crate::diagnostic::{Error, Result};

const REDIRECT_LIMIT: usize = 10;
const LONGEST_WAIT: Duration = Duration::from_secs(60);

pub type Headers = Vec<(HeaderName, String)>;

/// An answer that is neither a redirect nor worth another try.
pub struct Reply {
    pub response: Response,
    /// The address after redirects.
    pub url: Url,
    pub was_anonymous: bool,
}

impl Reply {
    pub fn status(&self) -> u16 {
        self.response.status().as_u16()
    }

    pub fn is_absent(&self) -> bool {
        matches!(self.status(), 404 | 410)
    }

    pub fn header(&self, name: HeaderName) -> Option<&str> {
        self.response.headers().get(name)?.to_str().ok()
    }

    /// What `If-Range` can use to name this version of the file.
    pub fn validator(&self) -> Option<String> {
        let strong = self.header(header::ETAG).filter(|etag| !etag.starts_with("W/"));
        strong.or_else(|| self.header(header::LAST_MODIFIED)).map(str::to_owned)
    }

    /// A partial answer's first byte, and the size of the whole file.
    pub fn content_range(&self) -> Option<(u64, u64)> {
        let (range, total) = self.header(header::CONTENT_RANGE)?.split_once('/')?;
        let (start, _) = range.strip_prefix("bytes")?.split_once('-')?;
        Some((start.trim().parse().ok()?, total.trim().parse().ok()?))
    }

    /// The error for a status that the caller has no use for.
    pub fn refusal(&self) -> Error {
        let error =
            Error::io(format!("{} answered {}", redacted(&self.url), self.response.status()));
        let host = self.url.host_str().unwrap_or_default();
        match self.status() {
            401 | 403 if self.was_anonymous => error.hint(format!(
                "no credentials were sent: add `machine {host}` to ~/.netrc, or set the source's \
                 variables (GPUENV_INDEX_<NAME>_USERNAME and _PASSWORD, or _TOKEN; \
                 GPUENV_CHANNEL_<NAME>_... for a channel)"
            )),
            401 | 403 => error.hint(format!("{host} refused the credentials that were sent")),
            407 => error.hint("put the proxy's user and password in HTTPS_PROXY or HTTP_PROXY"),
            _ => error,
        }
    }
}

/// The tries that one transfer has left.
pub struct Retry {
    http: Http,
    failures: u32,
}

impl Retry {
    pub fn new(http: &Http) -> Self {
        Self { http: http.clone(), failures: 0 }
    }

    /// A transfer that got somewhere starts afresh, so a long one outlasts any number of cuts.
    pub fn reset(&mut self) {
        self.failures = 0;
    }

    /// Waits before the next try, or gives up.
    pub fn wait(&mut self, url: &Url, cause: &str, asked: Option<Duration>) -> Result<()> {
        let settings = self.http.0.clients.settings()?;
        self.failures += 1;
        if self.failures > settings.retries {
            let tries = if self.failures > 1 {
                format!(" in {} tries", self.failures)
            } else {
                String::new()
            };
            return Err(Error::io(format!("cannot fetch {}{tries}: {cause}", redacted(url)))
                .hint("check the network and the source, or pass --offline to use the cache"));
        }
        let backoff = settings.backoff.saturating_mul(1 << (self.failures - 1).min(16));
        let pause = asked.unwrap_or_default().max(backoff).min(LONGEST_WAIT);
        let message = format!("{}: {cause}; trying again in {pause:.1?}", redacted(url));
        if pause >= Duration::from_secs(2) {
            self.http.0.progress.status(message);
        } else {
            self.http.0.progress.detail(message);
        }
        std::thread::sleep(pause);
        Ok(())
    }
}

impl Http {
    pub(super) fn get(&self, url: &Url, headers: &Headers, retry: &mut Retry) -> Result<Reply> {
        if self.is_offline() {
            return Err(not_cached(url));
        }
        let mut current = url.clone();
        for _ in 0..=REDIRECT_LIMIT {
            let reply = self.get_one(current, headers, retry)?;
            let is_redirect = matches!(reply.status(), 301..=303 | 307 | 308);
            let Some(location) = reply.header(header::LOCATION).filter(|_| is_redirect) else {
                return Ok(reply);
            };
            let next = reply.url.join(location).ok();
            current =
                next.filter(|next| matches!(next.scheme(), "http" | "https")).ok_or_else(|| {
                    Error::io(format!("{} redirects to no HTTP address", redacted(&reply.url)))
                })?;
        }
        Err(Error::io(format!("{} redirects more than {REDIRECT_LIMIT} times", redacted(url))))
    }

    fn get_one(&self, url: Url, headers: &Headers, retry: &mut Retry) -> Result<Reply> {
        let client = self.0.clients.for_url(&url)?;
        let signed = self.0.keyring.sign(&url, &self.0.progress);
        loop {
            let mut request = client.get(signed.url.clone());
            for (name, value) in headers {
                request = request.header(name, value);
            }
            if let Some(authorization) = &signed.authorization {
                request = request.header(header::AUTHORIZATION, authorization);
            }
            let response = match request.send() {
                Ok(response) => response,
                Err(error) => {
                    let cause = root_cause(&error);
                    lasting_failure(&url, &error, &cause)?;
                    retry.wait(&url, &cause, None)?;
                    continue;
                }
            };
            let status = response.status();
            let size = response.content_length().map(|size| format!(", {size} bytes"));
            let size = size.unwrap_or_default();
            self.0.progress.detail(format_args!("GET {}: {status}{size}", redacted(&url)));
            let reply = Reply { response, url: url.clone(), was_anonymous: signed.is_anonymous };
            if !is_passing(status) {
                return Ok(reply);
            }
            let asked = reply.header(header::RETRY_AFTER).and_then(retry_after);
            drop(reply);
            retry.wait(&url, &format!("the server answered {status}"), asked)?;
        }
    }
}

pub fn not_cached(url: &Url) -> Error {
    Error::io(format!("{} is not in the cache, and --offline allows no request", redacted(url)))
        .hint(
            "run the command once without --offline; `gpuenv sync --download-only` fills the cache",
        )
}

/// Fails for what no retry can mend.
fn lasting_failure(url: &Url, error: &reqwest::Error, cause: &str) -> Result<()> {
    let failure = || Error::io(format!("cannot fetch {}: {cause}", redacted(url)));
    if cause.contains("certificate") {
        return Err(
            failure().hint("to trust a private authority, name its PEM file in SSL_CERT_FILE")
        );
    }
    if error.is_builder() { Err(failure()) } else { Ok(()) }
}

fn is_passing(status: StatusCode) -> bool {
    matches!(status.as_u16(), 408 | 429 | 500 | 502..=504 | 520..=527)
}

fn retry_after(value: &str) -> Option<Duration> {
    let date = || httpdate::parse_http_date(value).ok()?.duration_since(SystemTime::now()).ok();
    value.trim().parse().ok().map(Duration::from_secs).or_else(date)
}

/// The innermost cause. The outer ones say little, and quote the address with its secrets.
pub fn root_cause(error: &(dyn std::error::Error + 'static)) -> String {
    let chain = || std::iter::successors(Some(error), |error| error.source());
    let timed_out =
        chain().any(|error| error.downcast_ref().is_some_and(reqwest::Error::is_timeout));
    let innermost = chain().last().unwrap_or(error).to_string();
    if timed_out || innermost.contains("timed out") {
        return "timed out waiting for the server (GPUENV_HTTP_TIMEOUT sets the limit)".to_owned();
    }
    innermost.split(" for url").next().unwrap_or_default().to_owned()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn retry_after_is_seconds_or_a_date() {
        assert_eq!(retry_after(" 7"), Some(Duration::from_secs(7)));
        let later = httpdate::fmt_http_date(SystemTime::now() + Duration::from_secs(100));
        assert!(retry_after(&later).is_some_and(|wait| (90..=100).contains(&wait.as_secs())));
        assert_eq!(retry_after("Sun, 06 Nov 1994 08:49:37 GMT"), None);
        assert_eq!(retry_after("soon"), None);
    }
}
