use super::{convert, lock, refusal};
use crate::kit::{Project, python, wheel};

#[test]
fn a_powershell_freeze_from_a_conda_environment() {
    let text = "\u{feff}certs @ file:///nowhere/conda-bld/certs_1/work\r\nSome_Lib==1.2\r\n";
    let bytes: Vec<_> = text.encode_utf16().flat_map(u16::to_le_bytes).collect();
    convert(&Project::new(), "freeze.txt", bytes)
        .has("[pypi-dependencies]\ncerts = '*'\nsome-lib = '==1.2'")
        .mentions(&["certs is kept by name only"]);
}

#[test]
fn includes_start_from_the_file_and_editables_from_the_working_folder() {
    let mut project = Project::new();
    project.set_env("REVISION", "v2");
    project.write("lib/setup.py", "from setuptools import setup\nsetup(\n    name='our-lib',\n)");
    project.write("reqs/base.txt", "a>=1\nb<2 ; os_name == 'nt'\n");
    project.write("reqs/limits.txt", "c<3\n");
    project.write(".python-version", "3.11.9\n");
    let hash = "0".repeat(64);
    let file = format!(
        "-rbase.txt\n--constraint=limits.txt\n-f wheels\n# a comment \\\na<2 \\\n  --hash=sha256:{hash}  # why\nb\n-e ./lib[x]\n\
         git+https://me:hunter2@example.com/r.git@${{REVISION}}#egg=d&subdirectory=p\n--pre\nsvn+https://example.com/e\n"
    );
    let converted = convert(&project, "reqs/dev.txt", file)
        .at("project.indexes", vec!["links", "pypi"])
        .has(
            r#"
            sources.links = { url = "reqs/wheels", flat = true }
            dependencies.python = "3.11.*"
            constraints.c = "<3"
            [pypi-dependencies]
            a = ">=1,<2"
            b = [{ version = "<2", marker = "os_name == 'nt'" }, {}]
            our-lib = { path = "lib", editable = true, extras = ["x"] }
            d = { git = "https://example.com/r.git", rev = "v2", subdirectory = "p" }
            "#,
        )
        .mentions(&["`--hash`", "`--pre`", "svn+https://example.com/e", "credential"]);
    converted.outcome.never_says("hunter2");
}

#[test]
fn an_extra_index_for_torch_supplies_torch_and_no_old_copies() {
    for (backend, pin, accelerator) in [("cu121", "==2.3.1+cu121", "cuda"), ("cpu", "", "cpu")] {
        let mut project = Project::new();
        if backend == "cpu" {
            project.set_gpu("NVIDIA A100, 535.104.05, 8.0");
        }
        let version = format!("2.3.1+{backend}");
        project
            .server
            .publish(&format!("whl/{backend}"), [wheel("torch", &version), wheel("array", "1.0")]);
        project.publish([wheel("torch", "2.9.0"), wheel("array", "2.0")]);
        project.publish([python("3.12.4")]);
        let file = format!(
            "--extra-index-url {}/{backend}\ntorch{pin}\narray\n",
            project.server.url("whl")
        );
        convert(&project, "requirements.txt", file).at("targets.default.accelerator", accelerator);
        lock(&project);
        project.assert_locked([format!("torch {version} {backend}"), "array 2.0".to_owned()]);
    }
}

#[test]
fn a_local_version_without_an_index_uses_pytorchs() {
    convert(&Project::new(), "requirements.txt", "torch==2.4.0+rocm6.1\n")
        .at("pypi-dependencies.torch.index", "pytorch")
        .at("targets.default.accelerator", "rocm");
}

#[test]
fn a_private_index_comes_first_and_its_variable_is_not_filled_in() {
    let mut project = Project::new();
    project.set_env("TOKEN", "hunter2");
    convert(
        &project,
        "requirements.txt",
        "--extra-index-url https://${TOKEN}@pkgs.example.com/simple\nours\n",
    )
    .at("project.indexes", vec!["pkgs-example-com", "pypi"])
    .at("sources.pkgs-example-com.url", "https://${TOKEN}@pkgs.example.com/simple");
}

#[test]
fn a_password_beside_a_variable_is_still_left_out() {
    convert(
        &Project::new(),
        "requirements.txt",
        "-i https://me:hunter2@example.com/${TEAM}\nours\n",
    )
    .at("sources.example-com.url", "https://example.com/${TEAM}");
}

#[test]
fn mistakes_are_shown_in_the_file() {
    refusal("r.txt", "a==1\nb=2\n").stderr_has("r.txt:2:");
    refusal("r.txt", "a\n-r r.txt\n").stderr_has("r.txt:2:").stderr_has("includes itself");
    refusal("r.txt", "-r gone.txt\n").stderr_has("gone.txt");
    refusal("r.txt", "--extra-index x\na").stderr_has("did you mean `--extra-index-url`?");
    refusal("r.txt", "# nothing\n").stderr_has("lists no packages");
}
