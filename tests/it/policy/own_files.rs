//! A project's own policy files.

use super::*;
use crate::kit::{conda_py, cpu_target, cuda_target};

const SITE: &str = include_str!("../../fixtures/policy/site.toml");
const USE_SITE: &str = "[policy]\nfiles = ['site.toml']\n";

#[test]
fn a_new_advisory_fails_the_check_and_moves_sync_to_a_stand_in() {
    let project = project();
    let loader = |version, code| wheel("loader", version).file("loader/pool.py", code);
    project.publish([loader("1.0.0", "spawn()"), loader("1.0.0.post1", "spawn(); join()")]);
    let manifest = wheels(cpu_target(), "loader = '==1.0.0'");
    project.manifest(&manifest);
    project.run("lock").success();

    project.write("site.toml", SITE);
    project.manifest(manifest + USE_SITE);
    project.clear_cache();
    assert_eq!(problems(&check(&project).success().says("may be affected")), ["warning advisory"]);
    project.run("check").exits(1).says("is affected by advisory site-loader-leak");
    project.run("sync --locked").exits(1).says("site-loader-leak");
    project.run("sync").success();
    project.assert_locked(["loader 1.0.0.post1"]);
    project.clear_cache();
    assert_eq!(check(&project).success().findings(), [""; 0]);
}

#[test]
fn an_advisory_may_use_a_conda_name() {
    let project = project();
    let pytorch = |version| conda_py("pytorch", version).provides("torch");
    project.publish([
        pytorch("2.12.0"),
        pytorch("2.13.0"),
        conda("lib_fast", "1"),
        conda("lib_fast", "2"),
    ]);
    let advisory = |name, versions| {
        format!(
            "[[advisory]]\nid = 'bad'\nproject = '{name}'\naction = 'block'\n\
             summary = 'Broken.'\nversions = '{versions}'\n"
        )
    };
    project.write("site.toml", advisory("pytorch", ">=2.13") + &advisory("lib_fast", "==2"));
    project
        .manifest(cpu_target() + USE_SITE + "[conda-dependencies]\npytorch = '*'\nlib_fast = '*'");
    project.run("lock").success();
    project.assert_locked(["pytorch 2.12.0", "lib_fast 1"]);
}

#[test]
fn a_cuda_release_a_gpu_and_a_framework_are_data_alone() {
    let project = project();
    project.write("site.toml", SITE);
    for name in ["lattice", "lattice-plugin"] {
        project.publish([wheel(name, "1.0"), wheel(name, "2.0")]);
    }
    let lock = |driver, gpu| {
        project.manifest(wheels(cuda_target(driver, gpu), "lattice = '*'") + USE_SITE);
        project.run("update")
    };
    lock("650.10", "Z900").success();
    project.assert_locked(["lattice 2.0", "lattice-plugin 2.0"]);
    lock("640", "H100").success().says("needs driver 650 for CUDA 14.0");
    project.assert_locked(["lattice 1.0"]);
    lock("640", "Z900").exits(1).says("it is built for sm_80 sm_90a");
}

#[test]
fn a_bad_file_is_named_with_the_place_and_the_cause() {
    let project = project();
    project.manifest(cpu_target() + USE_SITE);
    project.run("check --offline").exits(2).says("site.toml");
    let advisory = |id: &str, more: &str| {
        format!(
            "[[advisory]]\nid = '{id}'\nproject = 'x'\naction = 'warn'\nsummary = 'Slow.'\n{more}"
        )
    };
    for (text, place, cause) in [
        (advisory("a", "version = '<2'"), "site.toml:6:", "did you mean `versions`"),
        (advisory("a", "versions = '2'"), "site.toml:6:", "2"),
        (advisory("a", "versions = '<2'\nfixed-in = '1.5'"), "site.toml:1:", "lies within"),
        (advisory("a", "").replace("warn", "blok"), "site.toml:4:", "did you mean `block`"),
        (advisory("a", "content = { file = '../x' }"), "site.toml:1:", "within site-packages"),
        (advisory("torch-numpy2", ""), "site.toml:1:", "already defined"),
        ("[[gpus]]\nsource = ''\nmodels = []".to_owned(), "site.toml:2:", "where the fact is from"),
        ("version = 2\n[[novel]]".to_owned(), "site.toml", "upgrade gpuenv"),
        (String::new(), "site.toml", "is empty"),
        ("#".repeat(5 << 20), "site.toml", "larger than the limit"),
    ] {
        project.write("site.toml", text);
        project.run("check --offline").exits(2).says(place).says(cause);
    }
}
