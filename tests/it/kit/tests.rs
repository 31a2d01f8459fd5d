//! The kit's own checks, against tools that share no code with it.

use std::io::Read;

use super::*;

fn get(server: &Server, path: &str, range: &str) -> reqwest::blocking::Response {
    let client = reqwest::blocking::Client::builder().no_proxy().build().unwrap();
    client.get(server.url(path)).header("Range", range).send().unwrap()
}

#[test]
fn the_server_serves_ranges_and_faults_and_logs_them() {
    let server = Server::start();
    server.put("file", "0123456789");
    assert_eq!(get(&server, "file", "bytes=-3").text().unwrap(), "789");
    server.fail("file", 1, Fault::Cut(4));
    assert!(get(&server, "file", "").read_to_end(&mut Vec::new()).is_err());
    assert_eq!(get(&server, "file", "bytes=4-").text().unwrap(), "456789");
    let log: Vec<_> =
        server.requests().iter().map(|request| (request.status, request.sent)).collect();
    assert_eq!(log, [(206, 3), (200, 4), (206, 6)]);
}

#[test]
fn the_python_fixture_imports_from_its_own_prefix() {
    let project = Project::new();
    let packages = [python("3.7.1"), conda_py("demo", "1.0").for_python("3.7")];
    for package in packages.map(Conda::tar_bz2) {
        let bytes = package.bytes();
        tar::Archive::new(bzip2::read::BzDecoder::new(bytes.as_slice()))
            .unpack(project.path("env"))
            .unwrap();
    }
    let archive = project.write("other.whl", wheel("other", "2.0").bytes());
    let code = "import demo, other, sys; print(demo.ORIGIN, other.ORIGIN, sys.executable)";
    let program = project.path("env/bin/python");
    Outcome::of(project.program(&program).env("PYTHONPATH", archive).args(["-c", code]))
        .stdout_is(&format!("conda pypi {}", program.display()));
}
