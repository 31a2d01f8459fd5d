use super::lock;
use crate::kit::{Project, python};

#[test]
fn init_describes_the_hosts_gpu() {
    let mut project = Project::new();
    project.set_gpu("NVIDIA A100-SXM4-80GB, 535.104.05, 8.0");
    project.run("init --python 3.12").success().stderr_has("cuda, driver 535.104.05");
    project.publish([python("3.12.4"), python("3.13.0")]);
    lock(&project);
    project.assert_locked(["python 3.12.4"]);
    assert!(project.read("gpuenv.lock").contains("sm_80"));
}

#[test]
fn a_gpu_that_the_tables_lack_is_written_by_its_architecture() {
    let mut project = Project::new();
    project.set_gpu("NVIDIA Graphics Device, 570.26, 9.0");
    project.run("init --dry-run").success().stdout_has("\ngpus = [\"sm_90\"]");
    assert!(!project.exists("gpuenv.toml"));
}

#[test]
fn flags_describe_another_machine() {
    let project = Project::new();
    project.run("init --dry-run").stdout_has("\naccelerator = \"cpu\"");
    project.run("init --dry-run --gpu gfx942").stdout_has("\naccelerator = \"rocm\"");
    project.run("init --dry-run --platform osx-arm64").stdout_has("\naccelerator = \"mps\"");
    project.run("init --driver 12.4").exits(2).stderr_has("not the CUDA version");
    assert!(!project.exists("gpuenv.toml"));
}

#[test]
fn a_manifest_is_never_overwritten() {
    let project = Project::new();
    project.write("requirements.txt", "tqdm");
    project.run("init").success().stderr_has("--from requirements.txt");
    project.write("gpuenv.toml", "mine");
    project.run("init").exits(2).stderr_has("already exists");
    project.run("init --from requirements.txt").exits(2);
    assert_eq!(project.read("gpuenv.toml"), "mine");
}
