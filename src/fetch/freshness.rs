//! How long a response may be used without asking again (RFC 9111).

use std::time::{Duration, SystemTime};

use reqwest::header::{self, HeaderMap, HeaderName};

/// Zero when the server does not say: a source's new upload is never missed on a guess.
pub fn lifetime(headers: &HeaderMap) -> Duration {
    let lines = headers.get_all(header::CACHE_CONTROL).iter().filter_map(|line| line.to_str().ok());
    let mut max_age = None;
    for directive in lines.flat_map(|line| line.split(',')) {
        let directive = directive.trim().to_ascii_lowercase();
        if directive == "no-cache" || directive == "no-store" {
            return Duration::ZERO;
        }
        max_age = max_age.or_else(|| seconds(directive.strip_prefix("max-age=")?));
    }
    let expires = || {
        let sent = date(headers, header::DATE).unwrap_or_else(SystemTime::now);
        date(headers, header::EXPIRES)?.duration_since(sent).ok()
    };
    max_age.or_else(expires).unwrap_or_default()
}

/// When the origin last vouched for the response, which a proxy may have held since.
pub fn validated_at(headers: &HeaderMap) -> SystemTime {
    let age = headers.get(header::AGE).and_then(|age| seconds(age.to_str().ok()?));
    SystemTime::now().checked_sub(age.unwrap_or_default()).unwrap_or(SystemTime::UNIX_EPOCH)
}

fn seconds(text: &str) -> Option<Duration> {
    text.trim().trim_matches('"').parse().ok().map(Duration::from_secs)
}

fn date(headers: &HeaderMap, name: HeaderName) -> Option<SystemTime> {
    httpdate::parse_http_date(headers.get(name)?.to_str().ok()?).ok()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn seconds_for(lines: &[(HeaderName, &str)]) -> u64 {
        let headers = lines.iter().map(|(name, value)| (name.clone(), value.parse().unwrap()));
        lifetime(&headers.collect()).as_secs()
    }

    #[test]
    fn lifetime_follows_the_headers() {
        assert_eq!(seconds_for(&[]), 0);
        assert_eq!(seconds_for(&[(header::CACHE_CONTROL, "public, Max-Age=600")]), 600);
        assert_eq!(seconds_for(&[(header::CACHE_CONTROL, "max-age=600, no-cache")]), 0);
        assert_eq!(seconds_for(&[(header::CACHE_CONTROL, "s-maxage=600")]), 0);
        let dates = [
            (header::DATE, "Sun, 06 Nov 1994 08:00:00 GMT"),
            (header::EXPIRES, "Sun, 06 Nov 1994 08:01:00 GMT"),
        ];
        assert_eq!(seconds_for(&dates), 60);
    }
}
