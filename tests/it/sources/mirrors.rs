//! Re-pointing sources without touching the manifest or the lock.

use super::{DEMO_WHEEL, project_with, relock};
use crate::kit::{Project, Server, conda, python, wheel};

fn mirror() -> Server {
    let mirror = Server::start();
    mirror.publish("conda-forge", [python("3.12.4")]);
    mirror.publish("pypi", [wheel("demo", "1.0")]);
    mirror
}

/// Locks from the manifest's sources, then from the mirror that `configure` names.
fn gives_the_same_lock(configure: impl FnOnce(&mut Project, &Server)) {
    let mut project = project_with(DEMO_WHEEL);
    project.publish([wheel("demo", "1.0")]);
    project.run("lock").success();
    let (direct, mirror) = (project.read("gpuenv.lock"), mirror());
    project.server.take_requests();
    configure(&mut project, &mirror);
    project.run("sync --locked").success();
    relock(&project, "").success();
    assert_eq!(project.read("gpuenv.lock"), direct);
    assert!(project.server.requests().is_empty());
}

#[test]
fn variables_name_a_mirror() {
    gives_the_same_lock(|project, mirror| {
        project.set_env("GPUENV_CHANNEL_CONDA_FORGE_URL", mirror.url("conda-forge"));
        project.set_env("GPUENV_INDEX_PYPI_URL", mirror.url("pypi/"));
    });
}

#[test]
fn the_users_configuration_names_a_mirror() {
    gives_the_same_lock(|project, mirror| {
        let (channel, index) = (mirror.url("conda-forge"), mirror.url("pypi"));
        let text = format!("[channels]\nconda-forge = '{channel}'\n[indexes]\npypi = '{index}'\n");
        project.write(project.home.join(".config/gpuenv/config.toml"), text);
    });
}

#[test]
fn any_other_channel_lies_under_the_alias() {
    let mut project = Project::new();
    let mirror = mirror();
    mirror.publish("nvidia/label/cuda-11.8.0", [conda("demo", "1")]);
    project.write("gpuenv.toml", "[project]\nchannels = ['nvidia/label/cuda-11.8.0', 'conda-forge']\nindexes = []\n[conda-dependencies]\ndemo = '*'\npython = '*'");
    project.set_env("GPUENV_CHANNEL_ALIAS", mirror.url(""));
    project.run("sync").success();
    project.assert_locked(["demo nvidia/label/cuda-11.8.0", "python conda-forge"]);
}

#[test]
fn a_slip_in_the_configuration_is_located_and_not_quoted() {
    let project = project_with("");
    let text = "\nchanel-alias = 'http://me:s3cret@example.com'";
    project.write(project.home.join(".config/gpuenv/config.toml"), text);
    let outcome = project.run("lock").exits(2).stderr_has("config.toml:2:1");
    outcome.stderr_has("did you mean `channel-alias`").never_says("s3cret");
}
