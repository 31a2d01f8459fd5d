//! Project folders, editable or not.

use super::*;
use crate::kit::wheel;

const VALUE: &str = "import demo; print(demo.VALUE)";

fn with_folder(demo: &Source, editable: bool) -> Project {
    let project = project();
    project.publish([wheel("dependency", "1.0")]);
    demo.write(&project.path("lib"));
    project
        .manifest(format!("[pypi-dependencies]\ndemo = {{ path = 'lib', editable = {editable} }}"));
    project
}

fn append(project: &Project, path: &str, text: &str) {
    project.write(path, project.read(path) + text);
}

#[test]
fn an_editable_project_follows_its_files_and_its_wheel_is_never_cached() {
    let project = with_folder(&source("demo", "1.0").stated(), true);
    project.python(VALUE).stdout_is("1.0");
    assert_eq!(direct_url(&project, "demo")["dir_info"]["editable"], true);
    project.write("lib/demo/__init__.py", "VALUE = 'edited'");
    project.run("sync --locked").success();
    project.python(VALUE).stdout_is("edited");
    project.run("verify").success();
    assert_eq!(calls(&project), ["demo editable"]);
    assert!(!project.read("gpuenv.lock").contains(project.root.to_str().unwrap()));

    project.run("sync --prefix other").success();
    assert_eq!(calls(&project), ["demo editable"]);
}

#[test]
fn only_a_change_of_metadata_makes_the_lock_stale() {
    let demo = source("demo", "1.0").stated();
    let project = with_folder(&demo, true);
    project.run("sync").success();
    calls(&project);
    append(
        &project,
        "lib/pyproject.toml",
        "[project.scripts]\nx = 'demo:x'\n[tool.ruff]\nfix = true\n",
    );
    project.run("sync --locked").success();
    assert_eq!(calls(&project), ["demo editable"], "new scripts need a new install");

    demo.requires(&["dependency"]).write(&project.path("lib"));
    project.run("sync --locked").exits(1).stderr_has("metadata of the project in `lib` changed");
    project.python("import dependency").success();
}

#[test]
fn a_file_that_setup_py_reads_counts_as_metadata() {
    let demo =
        source("demo", "1.0").setup("open('requirements.txt')").file("requirements.txt", "a\n");
    let project = with_folder(&demo, true);
    project.run("lock").success();
    project.write("lib/requirements-docs.txt", "sphinx\n");
    project.write("lib/requirements.txt", "a\r\n");
    project.run("check --offline").success();
    append(&project, "lib/requirements.txt", "b\n");
    project.run("sync --locked").exits(1).stderr_has("lock-stale");
}

#[test]
fn a_computed_version_moves_only_on_update() {
    let project = with_folder(&source("demo", "1.0"), false);
    project.run("lock").success();
    source("demo", "1.1").write(&project.path("lib"));
    project.clear_cache();
    project.run("update python").success();
    project.assert_locked(["demo 1.0 path"]);
    project.run("update demo").success();
    project.assert_locked(["demo 1.1 path"]);
}

#[test]
fn a_changed_folder_is_built_and_installed_again() {
    let project = project();
    let leaves_litter = "os.makedirs('build', exist_ok=True); open(f'build/{os.getpid()}', 'w')";
    source("demo", "1.0").stated().setup(leaves_litter).write(&project.root);
    project.manifest("[pypi-dependencies]\ndemo = { path = '.' }");
    let installed = || project.run(&format!("run python -I -c '{VALUE}'"));
    installed().stdout_is("1.0");
    project.run("sync").success();
    assert_eq!(calls(&project), ["demo build"]);
    project.write("demo/__init__.py", "VALUE = '1.X'\n");
    installed().stdout_is("1.X");
    assert_eq!(calls(&project), ["demo build"]);
}

#[test]
fn what_git_ignores_is_no_change() {
    let demo = source("demo", "1.0").stated().file(".gitignore", "runs/\n");
    let project = with_folder(&demo, false);
    commit_all(&project.root);
    project.run("sync").success();
    calls(&project);
    project.write("lib/runs/checkpoint.pt", "weights");
    project.run("sync").success();
    assert_no_calls(&project);
    project.write("lib/demo/new.py", "");
    project.python("import demo.new").success();
}

#[test]
fn a_bad_folder_is_named_with_its_fault() {
    let project = with_folder(&source("demo", "1.0").stated(), false);
    project.run("lock").success();
    append(&project, "lib/pyproject.toml", "dynamic = 3\n");
    project.run("lock").exits(2).stderr_has("lib/pyproject.toml:9:11");
    std::fs::remove_file(project.path("lib/pyproject.toml")).unwrap();
    project.run("lock").exits(2).stderr_has("no pyproject.toml and no setup.py");
    std::fs::remove_dir_all(project.path("lib")).unwrap();
    project.run("lock").exits(2).stderr_has("lib does not exist");
}

#[test]
fn a_backend_path_must_stay_within_the_project() {
    let project = with_folder(&source("demo", "1.0").stated(), false);
    project
        .write("lib/pyproject.toml", project.read("lib/pyproject.toml").replace("['.']", "['..']"));
    project.run("sync").exits(1).stderr_has("backend-path `..`");
}
