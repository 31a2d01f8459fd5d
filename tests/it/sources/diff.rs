//! `gpuenv diff`.

use serde_json::{Value, json};

use super::{DEMO_WHEEL, noise, project_with};
use crate::kit::{Conda, Fault, Project, Wheel, conda, conda_py, wheel};

const OLD: &str = "def launch():\n    call()\n";
const NEW: &str = "def launch():\n    call()\n    release()\n";

fn as_wheel(source: &str) -> Wheel {
    wheel("demo", "1.0").file("demo/__init__.py", source)
}

fn as_conda(source: &str) -> Conda {
    conda_py("demo", "1.0").module("demo/__init__.py", source)
}

fn compare(project: &Project, operands: &str, verdict: &str) -> Value {
    let code = i32::from(matches!(verdict, "rebuilt" | "patched"));
    let report = project.run(&format!("diff {operands} --format json")).exits(code).json();
    assert_eq!(report["verdict"], verdict, "{operands}: {report:#}");
    report
}

fn files(report: &Value) -> Vec<String> {
    let line = |file: &Value| ["change", "path"].map(|key| file[key].as_str().unwrap()).join(" ");
    report["files"].as_array().unwrap().iter().map(line).collect()
}

#[test]
fn files_are_compared_without_a_project() {
    let project = Project::new();
    let old = || as_wheel(OLD).file("demo/_C.so", "1");
    project.write("old.whl", old().bytes());
    project.write("copy.whl", old().bytes());
    project.write("tagged.whl", old().build_tag("1").file("demo/__pycache__/a.pyc", "").bytes());
    project.write("rebuilt.whl", old().file("demo/_C.so", "2").bytes());
    project.write("patched.whl", as_wheel(NEW).file("demo/new.py", "").bytes());
    compare(&project, "old.whl copy.whl", "identical");
    compare(&project, "old.whl tagged.whl", "repackaged");
    assert_eq!(
        files(&compare(&project, "old.whl rebuilt.whl", "rebuilt")),
        ["modified demo/_C.so"]
    );
    assert_eq!(
        files(&compare(&project, "old.whl patched.whl", "patched")),
        ["removed demo/_C.so", "modified demo/__init__.py", "added demo/new.py"]
    );
}

#[test]
fn the_same_payload_has_one_digest_in_every_format_and_from_every_place() {
    let project = Project::new();
    let launcher = as_conda(OLD)
        .for_python("3.12")
        .module("demo-1.0.dist-info/entry_points.txt", "[console_scripts]\ndemo = demo:launch\n")
        .text_with_prefix("bin/demo", "#!{prefix}/bin/python\nimport demo\n");
    let no_list = as_conda(OLD).file("info/paths.json", "{}");
    let archives = [
        ("a.whl", as_wheel(OLD).entry_point("demo = demo:launch").bytes()),
        ("b.whl", as_wheel(OLD).empty().file("{data}/purelib/demo/__init__.py", OLD).bytes()),
        ("c.whl", as_wheel(OLD).file("{dist-info}/RECORD", "demo/__init__.py,,\n").bytes()),
        ("d.conda", as_conda(OLD).bytes()),
        ("e.tar.bz2", as_conda(OLD).tar_bz2().bytes()),
        ("f.conda", launcher.bytes()),
        ("g.tar.bz2", no_list.tar_bz2().bytes()),
    ];
    project.write("first.whl", as_wheel(OLD).bytes());
    for (name, bytes) in archives {
        project.write(name, &bytes);
        project.server.put(name, &bytes);
        for operand in [project.server.url(name), name.to_owned()] {
            let report = compare(&project, &format!("first.whl {operand}"), "repackaged");
            assert_eq!(report["a"]["content_digest"], report["b"]["content_digest"]);
        }
    }
    compare(&project, &format!("a.whl {}", project.server.url("a.whl")), "identical");
}

#[test]
fn a_local_file_is_judged_by_its_bytes_and_not_by_its_record() {
    let project = Project::new();
    let record = crate::kit::Files::of([("demo/__init__.py", "a = 1\n")]).record("RECORD");
    project.write("a.whl", as_wheel("a = 1\n").bytes());
    project.write("b.whl", as_wheel("a = 2\n").file("{dist-info}/RECORD", record).bytes());
    compare(&project, "a.whl b.whl", "patched");
}

#[test]
fn names_are_compared_across_ecosystems_with_a_patch_and_dependencies() {
    let project = project_with("");
    project.publish([as_conda(OLD).depends(["pytorch >=2", "six"])]);
    project.publish([as_wheel(NEW).requires(["torch>=2", "cmake"]).extra("test", ["pytest"])]);
    let operands = "conda-forge::demo==1.0 pypi::demo==1.0";
    let patch = "--- a/demo/__init__.py\n+++ b/demo/__init__.py\n@@ -1,2 +1,3 @@\n def launch():\n     call()\n+    release()\n";
    project
        .run(&format!("diff {operands} --patch"))
        .exits(1)
        .stdout_has("patched")
        .stdout_has(patch);
    let changed = &compare(&project, operands, "patched")["dependencies"];
    assert_eq!(changed[0], json!({ "name": "cmake", "change": "added", "a": null, "b": "cmake" }));
    let names: Vec<_> = changed.as_array().unwrap().iter().map(|change| &change["name"]).collect();
    assert_eq!(names, ["cmake", "python", "six"]);
}

#[test]
fn a_name_stands_for_the_last_build_for_a_python_that_both_sides_have() {
    let project = project_with("");
    let conda = |minor: &str| as_conda(OLD).for_python(minor);
    project.publish([conda("3.10"), conda("3.11"), conda("3.11").build_number(1), conda("3.13")]);
    let tagged = |minor: &str| as_wheel(OLD).tag(&format!("cp3{minor}-cp3{minor}-linux_x86_64"));
    project.publish([tagged("10"), tagged("11"), tagged("12")]);
    let chosen = |operands: &str| {
        let report = compare(&project, &format!("{operands} --platform linux-64"), "repackaged");
        format!("{} {}", report["a"]["build"], &report["b"]["filename"].as_str().unwrap()[9..14])
    };
    assert_eq!(chosen("conda-forge::demo==1.0 pypi::demo==1.0"), "\"py311_1\" cp311");
    assert_eq!(chosen("conda-forge::demo pypi::demo --python 3.10"), "\"py310_0\" cp310");
    assert_eq!(
        chosen("conda-forge::demo==1.0=py311_0 pypi::demo==1.0=cp312*"),
        "\"py311_0\" cp312"
    );
}

#[test]
fn remote_builds_are_read_by_range_once_and_whole_without_ranges() {
    for ranges in [true, false] {
        let project = project_with("");
        let weights = noise(3 << 20);
        project.publish([as_wheel(NEW).file("demo/w.so", &weights)]);
        project.publish([as_conda(OLD).module("demo/w.so", &weights)]);
        project.server.configure(|settings| settings.ranges = ranges);
        let sent = || {
            let report = compare(&project, "conda-forge::demo==1.0 pypi::demo==1.0", "patched");
            assert_eq!(files(&report), ["modified demo/__init__.py"]);
            let requests = project.server.take_requests().into_iter();
            requests
                .filter(|request| request.path.contains("demo-1.0"))
                .map(|request| request.sent)
                .sum::<usize>()
        };
        assert_eq!(sent() < 2 * weights.len() / 40, ranges);
        assert_eq!(sent(), 0);
    }
}

#[test]
fn files_that_hold_the_build_prefix_are_generated() {
    let project = Project::new();
    let build = |text| {
        conda("demo", "1").text_with_prefix("etc/demo.conf", text).symlink("etc/link", "demo.conf")
    };
    project.write("a.conda", build("{prefix}/1").bytes());
    project.write("b.conda", build("{prefix}/2").bytes());
    assert_eq!(files(&compare(&project, "a.conda b.conda", "rebuilt")), ["modified etc/demo.conf"]);
}

#[test]
fn a_locked_package_is_compared_with_every_other_build_of_its_release() {
    let project = project_with(DEMO_WHEEL);
    project.publish([as_wheel(OLD)]);
    project.run("lock").success();
    project.run("diff demo").success().stdout_has("no other build");
    let post = wheel("demo", "1.0.post1").file("demo/__init__.py", NEW);
    project.publish([post, wheel("demo", "1.1"), as_wheel(NEW).tag("cp39-cp39-win_amd64")]);
    project.publish([as_conda(OLD)]);
    let report = compare(&project, "demo", "patched");
    let line =
        |one: &Value| format!("{} {}", one["b"]["filename"], one["verdict"]).replace('"', "");
    let lines: Vec<_> = report["comparisons"].as_array().unwrap().iter().map(line).collect();
    assert_eq!(
        lines,
        ["demo-1.0.post1-py3-none-any.whl patched", "demo-1.0-pyh0_0.conda repackaged"]
    );
    project.run("diff demo --patch").exits(1).stdout_has("+    release()");
}

#[test]
fn a_replaced_file_is_compared_with_its_installed_copy() {
    let project = project_with(DEMO_WHEEL);
    project.publish([as_wheel(OLD)]);
    project.run("sync").success();
    project.publish([as_wheel(NEW)]);
    project.run("diff demo --patch").exits(1).stdout_has("+    release()");
    project.clear_cache();
    project.run("diff demo").exits(1).stderr_has("artifact-replaced");
}

#[test]
fn an_install_corrects_a_list_of_files_that_lies() {
    let project = project_with(DEMO_WHEEL);
    let record = crate::kit::Files::of([("demo/__init__.py", "a = 1\n")]).record("RECORD");
    project.publish([as_wheel("a = 2\n").file("{dist-info}/RECORD", record)]);
    project.write("honest.whl", as_wheel("a = 1\n").bytes());
    compare(&project, "honest.whl pypi::demo==1.0", "repackaged");
    project.run("sync").success().stderr_has("is wrong about demo/__init__.py");
    compare(&project, "honest.whl pypi::demo==1.0", "patched");
}

#[test]
fn what_cannot_be_compared_is_explained() {
    let project = project_with(DEMO_WHEEL);
    project.publish([as_wheel(OLD)]);
    project.run("lock").success();
    project.write("a.whl", as_wheel(OLD).bytes());
    for name in ["junk.whl", "junk.conda", "junk.tar.bz2"] {
        project.write(name, "<html>");
        project.run(&format!("diff a.whl {name}")).exits(2).stderr_has(name);
    }
    let cases = [
        ("a.whl", "second artifact"),
        ("a.whl b.whl", "there is no file b.whl"),
        ("a.whl demo-1.0.tar.gz", "SOURCE::NAME==VERSION"),
        ("a.whl pypi::demo==7", "no build of demo==7"),
        ("demmo", "did you mean `demo`"),
    ];
    for (operands, message) in cases {
        project.run(&format!("diff {operands}")).exits(2).stderr_has(message);
    }
    project.clear_cache();
    project.write("a.whl", as_wheel(NEW).bytes());
    project.server.fail(".whl", 99, Fault::status(503));
    project.run("diff a.whl pypi::demo==1.0").exits(3);
}
