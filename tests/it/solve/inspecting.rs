//! `list`, `tree` and `why`.

use serde_json::json;

use super::{assert_locks, project};
use crate::kit::{Project, conda_py, wheel};

fn locked() -> Project {
    let project = project();
    project.publish([conda_py("msgpack-python", "1.0"), conda_py("msgpack-python", "2.0")]);
    project.publish([
        wheel("app", "1.0").requires(["msgpack<2", "util"]),
        wheel("util", "1.0").requires(["msgpack"]),
        wheel("util", "2.0"),
    ]);
    assert_locks(&project, "[dependencies]\napp = '*'\nutil = '<2'", ["app"]);
    project
}

#[test]
fn list_gives_both_names_of_a_package() {
    let project = locked();
    let listed = project.run("list --format json").success().json();
    let facts =
        |p: &serde_json::Value| json!([p["name"], p["project"], p["ecosystem"], p["source"]]);
    assert_eq!(listed["target"], "default");
    assert_eq!(
        listed["packages"].as_array().unwrap().iter().map(facts).collect::<Vec<_>>(),
        [
            json!(["app", "app", "pypi", "pypi"]),
            json!(["msgpack-python", "msgpack", "conda", "conda-forge"]),
            json!(["python", null, "conda", "conda-forge"]),
            json!(["util", "util", "pypi", "pypi"]),
        ]
    );
}

#[test]
fn tree_crosses_the_ecosystems() {
    insta::assert_snapshot!(locked().run("tree").success().stdout, @r#"
    app 1.0 (pypi)
    ├── msgpack-python 1.0 (conda-forge)
    │   └── python 3.12.4 (conda-forge)
    └── util 1.0 (pypi)
        └── msgpack-python 1.0 (conda-forge) (*)
    util 1.0 (pypi) (*)
    "#);
}

#[test]
fn why_names_the_dependents_the_source_and_the_obstacle() {
    let project = locked();
    insta::assert_snapshot!(project.run("why msgpack").success().stdout, @r#"
    msgpack-python 1.0 pyh0_0 from conda-forge

    Needed by:
      app 1.0: msgpack<2
      util 1.0: msgpack

    Source: `prefer` is "conda", and it has a release that fits
    Version: not the newer 2.0: app 1.0 needs msgpack<2
    "#);
    project
        .run("why util")
        .success()
        .says("the manifest asks for util<2")
        .says("no channel has this project");
    project.publish([wheel("app", "1.1")]);
    project.run("why app").success().says("`gpuenv update app` moves it");
    project.clear_cache();
    project
        .run("why app --offline")
        .success()
        .says("gpuenv.toml: app")
        .says("could not look for newer releases");
    project.run("why utl").exits(2).says("did you mean `util`?");
}
