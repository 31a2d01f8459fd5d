//! Networks and servers that fail.

use std::io::Write;
use std::time::{Duration, Instant};

use super::{DEMO_WHEEL, noise, project_with, statuses};
use crate::kit::{Fault, Project, wheel};

const FILE: &str = "demo-1.0-py3-none-any.whl";

fn published() -> Project {
    let project = project_with(DEMO_WHEEL);
    project.publish([wheel("demo", "1.0").file("demo/weights.bin", noise(100_000))]);
    project
}

fn locked() -> Project {
    let project = published();
    project.run("lock").success();
    project
}

#[test]
fn passing_failures_are_retried() {
    let project = published();
    for status in [429, 500, 502, 503] {
        project.server.fail("/pypi/demo/", 1, Fault::status(status));
    }
    project.run("lock").success();
    assert_eq!(statuses(&project, "/pypi/demo/"), [429, 500, 502, 503, 200]);
}

#[test]
fn retry_after_is_honoured() {
    let project = published();
    project.server.fail("/pypi/demo/", 1, Fault::status_with(429, "Retry-After", "1"));
    let start = Instant::now();
    project.run("lock").success();
    assert!(start.elapsed() >= Duration::from_secs(1));
}

#[test]
fn a_lasting_failure_is_exit_3_and_never_a_missing_package() {
    for part in ["/pypi/demo/", "linux-64/repodata.json", "demo-1.0"] {
        let mut project = published();
        project.set_env("GPUENV_HTTP_RETRIES", "2");
        project.server.fail(part, 99, Fault::status(503));
        project.run("lock").exits(3).stderr_has("503").stderr_has("3 tries");
        assert!(!project.exists("gpuenv.lock"));
    }
}

#[test]
fn a_cut_document_is_fetched_again_and_never_cached() {
    let mut project = published();
    project.server.configure(|settings| settings.json = false);
    project.server.fail("/pypi/demo/", 2, Fault::Cut(20));
    project.server.fail("linux-64/repodata.json", 3, Fault::Cut(20));
    project.set_env("GPUENV_HTTP_RETRIES", "0");
    project.run("lock").exits(3);
    project.run("lock --offline").exits(3);
    project.unset_env("GPUENV_HTTP_RETRIES");
    project.run("lock").success();
}

#[test]
fn a_download_resumes_after_more_cuts_than_it_has_retries() {
    let project = locked();
    project.server.fail(FILE, 8, Fault::Cut(10_000));
    project.run("sync").success();
    let requests = project.server.requests_for(FILE);
    assert_eq!(requests[0].header("accept-encoding"), Some("identity"));
    assert_eq!(requests[8].header("range"), Some("bytes=80000-"));
    assert!(requests[1..].iter().all(|request| request.header("if-range").is_some()));
}

#[test]
fn a_download_survives_a_server_that_starts_over_or_answers_from_elsewhere() {
    let wrong_offset = Fault::status_with(206, "Content-Range", "bytes 50000-50001/100900");
    for fault in [Fault::IgnoreRange, wrong_offset] {
        let project = locked();
        project.server.fail(FILE, 1, Fault::Cut(10_000));
        project.server.fail(FILE, 1, fault);
        project.run("sync").success();
        assert_eq!(statuses(&project, FILE).last(), Some(&200));
    }
}

#[test]
fn a_stall_times_out_and_the_download_goes_on() {
    let mut project = locked();
    project.set_env("GPUENV_HTTP_TIMEOUT", "1");
    project.server.fail(FILE, 1, Fault::Stall(30_000, Duration::from_secs(20)));
    project.run("sync").success();
    assert_eq!(project.server.requests_for(FILE)[1].header("range"), Some("bytes=30000-"));
}

#[test]
fn a_silent_server_is_a_timeout() {
    let mut project = published();
    project.set_env("GPUENV_HTTP_TIMEOUT", "0.3");
    project.set_env("GPUENV_HTTP_RETRIES", "0");
    project.server.fail("/", 9, Fault::Delay(Duration::from_secs(20)));
    project.run("lock").exits(3).stderr_has("timed out");
}

#[test]
fn wrong_bytes_are_refused_and_not_kept() {
    let project = locked();
    project.server.fail(FILE, 9, Fault::Corrupt);
    assert_ne!(project.run("sync").stderr_has("sha256").code, Some(0));
    project.server.heal();
    project.run("sync").success();
}

#[test]
fn a_page_is_decoded_and_an_archive_never_is() {
    let project = published();
    let mut page = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::fast());
    write!(page, "<a href='../files/{FILE}'>x</a>").unwrap();
    project.server.put("pypi/demo/", page.finish().unwrap());
    project.server.fail("/pypi/", 99, Fault::Header("Content-Encoding".into(), "gzip".into()));
    project.run("sync").success();
}

#[test]
fn a_redirect_loop_ends() {
    let project = published();
    project.server.fail("/pypi/demo/", 99, Fault::status_with(302, "Location", "/pypi/demo/"));
    project.run("lock").exits(3).stderr_has("redirects more than");
}

#[test]
fn a_bad_setting_is_named() {
    let mut project = published();
    project.set_env("GPUENV_HTTP_TIMEOUT", "30s");
    project.run("lock").exits(2).stderr_has("GPUENV_HTTP_TIMEOUT is `30s`");
}
