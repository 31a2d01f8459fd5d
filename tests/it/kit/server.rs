//! Channels and indexes on loopback.
//!
//! A source named `NAME` is at `/NAME`. As a channel it has `/NAME/SUBDIR/repodata.json` and
//! `/NAME/SUBDIR/FILE`; as an index, `/NAME/PROJECT/` and `/NAME/files/FILE`. A name may have
//! slashes: `pytorch/cu128`.

use std::collections::{BTreeMap, BTreeSet};
use std::io::BufReader;
use std::net::{SocketAddr, TcpListener, TcpStream};
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError, Weak};

use serde_json::Value;

use super::http::{Fault, Request, Response};
use super::{Conda, IndexFile, Wheel, listing};

/// What the server can do. All are on at first.
#[derive(Clone, Copy, Default)]
pub struct Settings {
    /// JSON project pages for clients that accept them; else HTML.
    pub json: bool,
    pub ranges: bool,
    pub metadata_files: bool,
    pub etags: bool,
}

type Hook = Arc<dyn Fn(&Request) -> Option<Fault> + Send + Sync>;

#[derive(Default)]
struct State {
    settings: Settings,
    sources: BTreeSet<String>,
    files: BTreeMap<String, Vec<u8>>,
    /// Records by the path of their repodata, then by file name.
    repodata: BTreeMap<String, BTreeMap<String, Value>>,
    /// Files by the path of their page, then by file name.
    pages: BTreeMap<String, BTreeMap<String, IndexFile>>,
    hooks: Vec<Hook>,
    log: Vec<Request>,
}

/// Stops when it is dropped.
pub struct Server {
    address: SocketAddr,
    state: Arc<Mutex<State>>,
}

/// Something that a source can offer.
pub trait Artifact {
    const DEFAULT_SOURCE: &'static str;
    fn add_to(&self, server: &Server, source: &str);
}

impl Artifact for Conda {
    const DEFAULT_SOURCE: &'static str = "conda-forge";

    fn add_to(&self, server: &Server, source: &str) {
        let (bytes, folder) = (self.bytes(), format!("/{source}/{}", self.text("subdir")));
        let mut state = server.state();
        let records = state.repodata.entry(format!("{folder}/repodata.json")).or_default();
        records.insert(self.filename(), self.record(&bytes));
        state.repodata.entry(format!("/{source}/noarch/repodata.json")).or_default();
        state.files.insert(format!("{folder}/{}", self.filename()), bytes);
    }
}

impl Artifact for IndexFile {
    const DEFAULT_SOURCE: &'static str = "pypi";

    fn add_to(&self, server: &Server, source: &str) {
        let path = format!("/{source}/files/{}", self.filename);
        let mut state = server.state();
        state
            .files
            .extend(self.metadata.clone().map(|text| (format!("{path}.metadata"), text.into())));
        state.files.insert(path, self.bytes.clone());
        let page = state.pages.entry(format!("/{source}/{}/", self.project)).or_default();
        page.insert(self.filename.clone(), self.clone());
    }
}

impl Artifact for Wheel {
    const DEFAULT_SOURCE: &'static str = "pypi";

    fn add_to(&self, server: &Server, source: &str) {
        self.index_file().add_to(server, source);
    }
}

impl<A: Artifact> Artifact for &A {
    const DEFAULT_SOURCE: &'static str = A::DEFAULT_SOURCE;

    fn add_to(&self, server: &Server, source: &str) {
        A::add_to(self, server, source);
    }
}

impl Server {
    /// With the built-in sources, all empty.
    pub fn start() -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let channels = ["conda-forge", "nvidia", "pytorch"];
        let state = Arc::new(Mutex::new(State {
            settings: Settings { json: true, ranges: true, metadata_files: true, etags: true },
            sources: super::strings(channels.into_iter().chain(["pypi"])).collect(),
            repodata: channels
                .map(|name| (format!("/{name}/noarch/repodata.json"), BTreeMap::new()))
                .into(),
            ..State::default()
        }));
        let (address, shared) = (listener.local_addr().unwrap(), Arc::downgrade(&state));
        std::thread::spawn(move || {
            for stream in listener.incoming().flatten().take_while(|_| shared.strong_count() > 0) {
                let shared = shared.clone();
                std::thread::spawn(move || serve(&stream, &shared));
            }
        });
        Self { address, state }
    }

    fn state(&self) -> MutexGuard<'_, State> {
        lock(&self.state)
    }

    /// The address of a source or a path.
    pub fn url(&self, path: &str) -> String {
        format!("http://{}/{}", self.address, path.trim_start_matches('/'))
    }

    pub fn sources(&self) -> BTreeSet<String> {
        self.state().sources.clone()
    }

    pub fn configure(&self, change: impl FnOnce(&mut Settings)) {
        change(&mut self.state().settings);
    }

    /// Adds to a source, replacing what has the same file name.
    pub fn publish(&self, source: &str, artifacts: impl IntoIterator<Item = impl Artifact>) {
        let name = if source.contains("/label/") { Some(source) } else { source.split('/').next() };
        self.state().sources.extend(name.map(str::to_owned));
        artifacts.into_iter().for_each(|artifact| artifact.add_to(self, source));
    }

    /// Takes a file out of every listing and stops serving it.
    pub fn remove(&self, filename: &str) {
        self.unlist(filename);
        self.state().files.retain(|path, _| !path.contains(&format!("/{filename}")));
    }

    /// Takes a file out of every listing, and goes on serving it.
    pub fn unlist(&self, filename: &str) {
        let mut state = self.state();
        state.repodata.values_mut().for_each(|records| records.retain(|name, _| name != filename));
        state.pages.values_mut().for_each(|files| files.retain(|name, _| name != filename));
    }

    /// Serves bytes at a path, in place of what is generated there. A path ending in `/` is HTML.
    pub fn put(&self, path: &str, bytes: impl AsRef<[u8]>) {
        self.state()
            .files
            .insert(format!("/{}", path.trim_start_matches('/')), bytes.as_ref().to_vec());
    }

    /// Asks `hook` about each request. The first hook with a fault decides.
    pub fn intercept(&self, hook: impl Fn(&Request) -> Option<Fault> + Send + Sync + 'static) {
        self.state().hooks.push(Arc::new(hook));
    }

    /// Spoils the next `times` requests whose path has `part`.
    pub fn fail(&self, part: &str, times: usize, fault: Fault) {
        let (part, seen) = (part.to_owned(), AtomicUsize::new(0));
        self.intercept(move |request| {
            (request.path.contains(&part) && seen.fetch_add(1, Ordering::SeqCst) < times)
                .then(|| fault.clone())
        });
    }

    /// Answers 401 under a source unless the `Authorization` header is exactly this.
    pub fn require_auth(&self, source: &str, authorization: &str) {
        let (prefix, expected) = (format!("/{source}/"), authorization.to_owned());
        self.intercept(move |request| {
            (request.path.starts_with(&prefix)
                && request.header("authorization") != Some(&expected))
            .then(|| Fault::status_with(401, "WWW-Authenticate", "Basic realm=\"kit\""))
        });
    }

    pub fn require_login(&self, source: &str, user: &str, password: &str) {
        use base64::Engine;
        let login = base64::prelude::BASE64_STANDARD.encode(format!("{user}:{password}"));
        self.require_auth(source, &format!("Basic {login}"));
    }

    /// Removes every hook.
    pub fn heal(&self) {
        self.state().hooks.clear();
    }

    pub fn requests(&self) -> Vec<Request> {
        self.state().log.clone()
    }

    /// The requests whose path ends with `suffix`.
    pub fn requests_for(&self, suffix: &str) -> Vec<Request> {
        self.requests().into_iter().filter(|request| request.path.ends_with(suffix)).collect()
    }

    /// Returns the log and empties it.
    pub fn take_requests(&self) -> Vec<Request> {
        std::mem::take(&mut self.state().log)
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        // A last connection wakes the listener, which finds the state gone.
        self.state = Arc::default();
        let _ = TcpStream::connect(self.address);
    }
}

fn lock(state: &Mutex<State>) -> MutexGuard<'_, State> {
    state.lock().unwrap_or_else(PoisonError::into_inner)
}

fn serve(mut stream: &TcpStream, state: &Weak<Mutex<State>>) -> Option<()> {
    stream.set_nodelay(true).ok()?;
    let mut reader = BufReader::new(stream);
    loop {
        let mut request = Request::read(&mut reader)?;
        let hooks = lock(&*state.upgrade()?).hooks.clone();
        let fault = hooks.iter().find_map(|hook| hook(&request));
        let response = lock(&*state.upgrade()?).answer(&request, fault.as_ref());
        let length = match fault {
            _ if request.method == "HEAD" => 0,
            Some(Fault::Cut(after)) => after.min(response.body.len()),
            _ => response.body.len(),
        };
        // Logged first, so that the log is whole by the time the client exits.
        (request.status, request.sent) = (response.status, length);
        let closes = request.header("connection") == Some("close");
        lock(&*state.upgrade()?).log.push(request);
        if let Some(Fault::Delay(pause)) = fault {
            std::thread::sleep(pause);
        }
        response.send(&mut stream, length, fault.as_ref()).ok()?;
        if closes || matches!(fault, Some(Fault::Cut(_))) {
            return None;
        }
    }
}

impl State {
    fn answer(&self, request: &Request, fault: Option<&Fault>) -> Response {
        let mut response = self.content(request);
        match fault {
            Some(Fault::Status(status, headers)) => {
                return Response { headers: headers.clone(), ..Response::empty(*status) };
            }
            Some(Fault::Body(bytes)) => (response.status, response.body) = (200, bytes.clone()),
            Some(Fault::Corrupt) => {
                let middle = response.body.len() / 2;
                response.body.iter_mut().skip(middle).take(1).for_each(|byte| *byte ^= 1);
            }
            Some(Fault::Header(name, value)) => {
                return response
                    .narrowed(request, self.settings.etags, self.settings.ranges)
                    .with(name, value);
            }
            Some(Fault::IgnoreRange) => {
                return response
                    .narrowed(request, self.settings.etags, false)
                    .with("Accept-Ranges", "bytes");
            }
            _ => {}
        }
        response.narrowed(request, self.settings.etags, self.settings.ranges)
    }

    fn content(&self, request: &Request) -> Response {
        let path = &request.path;
        let hidden = path.ends_with(".metadata") && !self.settings.metadata_files;
        if !path.starts_with('/') {
            Response::empty(403)
        } else if let Some(bytes) = self.files.get(path).filter(|_| !hidden) {
            let kind = if path.ends_with('/') || path.ends_with(".html") {
                "text/html"
            } else {
                "application/octet-stream"
            };
            Response::file(kind, bytes.clone())
        } else if let Some(records) = self.repodata.get(path) {
            Response::file("application/json", listing::repodata(path, records))
        } else if let Some(files) = self.pages.get(path) {
            let wants_json =
                request.header("accept").is_some_and(|accept| accept.contains("+json"));
            let metadata = self.settings.metadata_files;
            if self.settings.json && wants_json {
                Response::file(
                    "application/vnd.pypi.simple.v1+json",
                    listing::json_page(files, metadata),
                )
            } else {
                Response::file("text/html", listing::html_page(files, metadata))
            }
        } else {
            Response::empty(404)
        }
    }
}
