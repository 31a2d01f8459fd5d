use crate::kit::{Project, conda, conda_py, python, wheel};

const CUDA: &str = "[targets.a]\nplatform = 'linux-64'\naccelerator = 'cuda'\n";

#[test]
fn each_mistake_is_shown_at_its_line_with_the_way_out() {
    let project = Project::new();
    let target = |rest: &str| format!("{CUDA}{rest}");
    for (text, line, advice) in [
        ("[project]\n[dependancies]".to_owned(), 2, "did you mean `dependencies`?"),
        ("[project]\nchanels = []".into(), 2, "did you mean `channels`?"),
        ("[project]\nprefer = 'pipy'".into(), 2, "`pypi`"),
        ("[project]\nexclude-newer = '1/2/2026'".into(), 2, "2026-12-01"),
        ("[dependencies]\na = { verison = '1' }".into(), 2, "did you mean `version`?"),
        ("[dependencies]\na\u{a0}= '*'".into(), 2, "no-break"),
        ("[dependencies]\npython = 3.10".into(), 2, "write \"3.10\""),
        ("[dependencies]\nruamel.yaml = '*'".into(), 2, "needs quotes"),
        ("[dependencies]\na = '^2.5'".into(), 2, ">=2.5,<3"),
        ("[dependencies]\na = '>=1; os_name == \"nt\"'".into(), 2, "marker has its own key"),
        ("[dependencies]\n'a[b]' = '*'".into(), 2, "extras go in the value"),
        ("[dependencies]\na = { marker = 'linux' }".into(), 2, "not a marker"),
        ("[dependencies]\na = { tag = 'v1' }".into(), 2, "`tag` needs `git`"),
        ("[dependencies]\na = { git = 'x', path = 'y' }".into(), 2, "cannot both be set"),
        ("[dependencies]\na = { git = 'x', subdirectory = '../y' }".into(), 2, "leads outside"),
        (
            "[dependencies]\na = { path = 'x' }\n[pypi-dependencies]\nA = { index = 'y' }".into(),
            4,
            "one source",
        ),
        ("[dependencies]\npython = { path = '.' }".into(), 2, "comes from conda"),
        ("[conda-dependencies]\n'nvidia::cuda' = '*'".into(), 2, "channel = "),
        ("[conda-dependencies]\na = '>>1'".into(), 2, "not a conda version spec"),
        ("[constraints]\na = { extras = ['b'] }".into(), 2, "only `version` and `marker`"),
        ("[variables]\n'A B' = '1'".into(), 2, "cannot name a variable"),
        ("[groups.'../x'.dependencies]".into(), 1, "cannot name a group"),
        ("[[policy.allow]]\nid = 'yanked'\nreason = ' '".into(), 3, "`reason` is empty"),
        (CUDA.replace(".a]", ".'..']"), 1, "cannot name a target"),
        (CUDA.replace("linux-64", "linux64"), 2, "did you mean `linux-64`?"),
        (CUDA.replace("linux-64", "osx-arm64"), 3, "mps or cpu"),
        (target("driver = '12.4'"), 4, "not the CUDA version"),
        (target("gpus = ['gfx942']"), 4, "accelerator = \"rocm\""),
        (target("gpus = ['A1OO']"), 4, "A1OO"),
        (target("macos = '14'"), 4, "remove `macos`"),
        (target("driver = '535'").replace("cuda", "cpu"), 4, "remove `driver`"),
    ] {
        project.write("gpuenv.toml", &text);
        project.run("lock").exits(2).stderr_has(&format!("gpuenv.toml:{line}:")).stderr_has(advice);
    }
    assert!(!project.exists("gpuenv.lock"));
}

#[test]
fn a_credential_that_would_reach_the_lock_is_refused_and_not_shown() {
    let project = Project::new();
    for text in [
        "[project]\nchannels = ['https://example.com/t/hunter2/main']",
        "[project]\nindexes = ['https://me:hunter2@example.com/simple']",
        "[dependencies]\na = { git = 'https://hunter2@example.com/a.git' }",
        "[dependencies]\na = { url = 'https://example.com/a.zip?token=hunter2' }",
    ] {
        project.write("gpuenv.toml", text);
        project.run("lock").exits(2).stderr_has(".netrc").never_says("hunter2");
    }
    project.write("gpuenv.toml", "[sources.a]\nurk = 'https://me:hunter2@example.com'");
    project.run("lock").exits(2).stderr_has("did you mean `url`?").never_says("hunter2");
}

#[test]
fn an_empty_or_oversized_manifest_is_refused() {
    let project = Project::new();
    project.write("gpuenv.toml", "");
    project.run("sync").exits(2).stderr_has("is empty");
    project.write("gpuenv.toml", "# padding\n".repeat(110_000));
    project.run("lock").exits(2).stderr_has("larger than the limit of 1.00 MiB");
}

#[test]
fn bare_versions_and_repeated_projects_lock_as_meant() {
    let project = Project::new();
    project.publish([python("3.12.0"), python("3.12.4"), python("3.13.0")]);
    project.publish([
        conda("tool", "1.8"),
        conda("tool", "1.8.1"),
        conda_py("both", "1.0"),
        conda_py("both", "2.0"),
    ]);
    project.publish([wheel("lib", "2.5.1"), wheel("lib", "2.5.2")]);
    project.manifest(
        "[dependencies]\nboth = '<2'\n[conda-dependencies]\ntool = '1.8'\nboth = '*'\n\
         [pypi-dependencies]\npython = '3.12'\nlib = '2.5.1'",
    );
    project.run("lock").success();
    project.assert_locked(["python 3.12.4", "tool 1.8", "lib 2.5.1", "both 1.0 conda"]);
}

#[test]
fn the_committed_schema_is_current() {
    let schema = Project::new().run("schema").success().json();
    let committed: serde_json::Value =
        serde_json::from_str(include_str!("../../../docs/gpuenv.schema.json")).unwrap();
    assert!(schema == committed, "run `cargo run -- schema > docs/gpuenv.schema.json`");
}

#[test]
fn bash_takes_the_completions() {
    let project = Project::new();
    let script = project.run("completions bash").success().stdout_has("shell-hook");
    project.write("complete.sh", script.stdout);
    project.finish(project.program("bash").args(["-n", "complete.sh"])).success();
}
