//! What a refusal says.

use super::project;
use crate::kit::{Project, conda, conda_py, cpu_target, wheel};

#[track_caller]
fn refusal(project: &Project, tables: &str) -> String {
    project.manifest(format!("{}{tables}", cpu_target()));
    let outcome = project.run("lock").exits(1);
    assert_eq!(outcome.stdout, "");
    assert!(!project.exists("gpuenv.lock"));
    outcome.stderr
}

#[test]
fn a_clash_across_the_ecosystems() {
    let project = project();
    project.publish([
        conda_py("frames", "3.0").depends(["arrays >=2.3"]),
        conda_py("arrays", "2.2"),
        conda_py("arrays", "2.3"),
    ]);
    project.publish([
        wheel("jit", "0.61").requires(["arrays<2.3"]),
        wheel("jit", "0.62").requires(["arrays"]),
        wheel("bystander", "1.0"),
    ]);
    let tables =
        "[conda-dependencies]\nframes = '*'\n[pypi-dependencies]\njit = '==0.61'\nbystander = '*'";
    insta::assert_snapshot!(refusal(&project, tables), @r#"
    error: no solution for target `cpu` (linux-64, cpu)
    `frames (conda)` and `jit==0.61 (pypi)` cannot be installed together:
      - conda's frames 3.0 needs arrays >=2.3
      - jit 0.61 needs arrays<2.3
    hint: jit 0.62 works with the rest: `jit = "==0.62"`
    "#);
}

#[test]
fn many_releases_with_one_cause_stay_short() {
    let project = project();
    project
        .publish((0..60).map(|minor| {
            wheel("sdk", &format!("1.{minor}")).requires([format!("net>=2.{minor}")])
        }));
    project.publish([wheel("net", "1.0"), wheel("net", "3.0")]);
    insta::assert_snapshot!(refusal(&project, "[dependencies]\nsdk = '*'\nnet = '<2'"), @r#"
    error: no solution for target `cpu` (linux-64, cpu)
    `net<2` and `sdk` cannot be installed together:
      - sdk 1.59 needs net>=2.59
      - sdk 1.1 to 1.58: likewise
      - sdk 1.0 needs net>=2.0
    hint: net 3.0 works with the rest: `net = "==3.0"`
    "#);
}

#[test]
fn a_wheel_that_a_conda_package_would_overwrite() {
    let project = project();
    project.publish([conda_py("frames", "1.0").depends(["arrays"]), conda_py("arrays", "1.0")]);
    project.publish([wheel("arrays", "1.0")]);
    insta::assert_snapshot!(refusal(&project, "[conda-dependencies]\nframes = '*'\n[pypi-dependencies]\narrays = '*'"), @r#"
    error: no solution for target `cpu` (linux-64, cpu)
    `arrays (pypi)` and `frames (conda)` cannot be installed together:
      - conda's frames 1.0 needs arrays
      - the arrays wheel cannot be installed beside conda's arrays, which holds arrays too
    hint: conda packages take their dependencies from conda: list arrays under [dependencies] so that conda may supply it
    "#);
}

#[test]
fn each_kind_of_absence_is_named() {
    let project = project();
    project.publish([
        conda("lib", "1.0"),
        conda("modern", "1.0").depends(["__glibc >=2.34"]),
        conda_py("old", "1.0").for_python("3.8"),
    ]);
    project
        .publish([wheel("kit", "1.0"), wheel("fast", "1.0").tag("cp38-cp38-manylinux2014_x86_64")]);
    let cases = [
        ("[dependencies]\nnumpi = '*'", "there is no project numpi on conda-forge or pypi"),
        ("[conda-dependencies]\nnumpi = '*'", "conda-forge has no package numpi for linux-64"),
        ("[conda-dependencies]\nmodren = '*'", "(did you mean modern?)"),
        ("[dependencies]\nmodern = '*'", "for conda's modern, use [conda-dependencies]"),
        ("[conda-dependencies]\nlib = '2.*'", "conda-forge has no such build (it has 1.0)"),
        (
            "[conda-dependencies]\nmodern = '*'",
            "needs __glibc >=2.34, but the target has __glibc 2.28",
        ),
        ("[conda-dependencies]\nold = '*'", "no such build for Python 3.12 on linux-64"),
        ("[dependencies]\nkit = '>1'", "pypi has no such release (it has 1.0)"),
        ("[dependencies]\nfast = '*'", "no such wheel for Python 3.12 on linux-64 (1.0 has cp38)"),
        ("[dependencies]\npython = '3.99.*'", "conda-forge has no such build (it has 3.12.4)"),
    ];
    for (tables, expected) in cases {
        let said = refusal(&project, tables);
        assert!(said.contains(expected), "{tables}\n{said}");
    }
}
