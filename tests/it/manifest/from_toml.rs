use super::{convert, refusal};
use crate::kit::Project;

#[test]
fn pep_621_with_extras_and_groups() {
    let file = r#"
        build-system = { requires = ["hatchling"] }
        [project]
        name = "Our_Lab"
        requires-python = ">=3.10, <3.13"
        dependencies = ["a>=1", "b @ git+https://example.com/b.git@v1"]
        optional-dependencies = { plots = ["c"], all = ["our-lab[plots]", "d"] }
        [dependency-groups]
        test = ["e"]
        dev = [{ include-group = "test" }, "f"]
    "#;
    convert(&Project::new(), "pyproject.toml", file).has(
        r#"
        dependencies.python = ">=3.10,<3.13"
        [pypi-dependencies]
        a = ">=1"
        b = { git = "https://example.com/b.git", rev = "v1" }
        our-lab = { path = ".", editable = true }
        [groups]
        plots.pypi-dependencies = { c = "*" }
        all.pypi-dependencies = { c = "*", d = "*" }
        test.pypi-dependencies = { e = "*" }
        dev.pypi-dependencies = { e = "*", f = "*" }
        "#,
    );
}

#[test]
fn dynamic_dependencies_are_read_or_named() {
    let file = "[project]\nname = 'x'\nrequires-python = '>=3.9'\ndynamic = ['dependencies']\n";
    convert(&Project::new(), "pyproject.toml", file)
        .mentions(&["`project.dependencies` is dynamic"]);
    let project = Project::new();
    project.write("base.txt", "a==1");
    convert(
        &project,
        "pyproject.toml",
        format!("{file}[tool.setuptools.dynamic]\ndependencies.file = ['base.txt']"),
    )
    .at("pypi-dependencies.a", "==1");
}

#[test]
fn uv_sources_and_indexes() {
    let file = r#"
        project = { name = "x", dependencies = ["torch>=2.5", "lib", "member"] }
        [tool.uv]
        constraint-dependencies = ["a<2"]
        no-build-isolation-package = ["flash-attn"]
        prerelease = "allow"
        index = [{ name = "gpu", url = "https://example.com/whl/cu124", explicit = true }]
        [tool.uv.sources]
        torch = [{ index = "gpu", marker = "sys_platform == 'linux'" }]
        lib = { path = "../lib", editable = true }
        member = { workspace = true }
    "#;
    convert(&Project::new(), "pyproject.toml", file)
        .at("targets.default.accelerator", "cuda")
        .at("project.no-build-isolation", vec!["flash-attn"])
        .has(
            r#"
            sources.gpu.url = "https://example.com/whl/cu124"
            constraints.a = "<2"
            [pypi-dependencies]
            lib = { path = "../lib", editable = true }
            torch = [
                { version = ">=2.5", index = "gpu", marker = "sys_platform == 'linux'" },
                { version = ">=2.5", marker = "sys_platform != 'linux'" },
            ]
            "#,
        )
        .mentions(&["`tool.uv.prerelease`", "`member` is left out"]);
}

#[test]
fn of_uvs_conflicting_extras_the_one_for_this_gpu_stays() {
    let file = r#"
        project = { name = "x", optional-dependencies = { cpu = ["torch"], cu124 = ["torch"] } }
        [tool.uv]
        conflicts = [[{ extra = "cpu" }, { extra = "cu124" }]]
        sources.torch = [{ index = "c", extra = "cpu" }, { index = "g", extra = "cu124" }]
        index = [
            { name = "c", url = "https://example.com/whl/cpu", explicit = true },
            { name = "g", url = "https://example.com/whl/cu124", explicit = true },
        ]
    "#;
    let mut project = Project::new();
    project.set_gpu("NVIDIA A100, 550.54.15, 8.0");
    convert(&project, "pyproject.toml", file)
        .has("groups.cu124.pypi-dependencies.torch.index = 'g'")
        .mentions(&["group `cpu` is left out"]);
}

#[test]
fn poetry() {
    let file = r#"
        [tool.poetry]
        name = "x"
        package-mode = false
        extras = { plots = ["c"] }
        source = [{ name = "torch", url = "https://example.com/whl/cu118", priority = "explicit" }]
        [tool.poetry.dependencies]
        python = "^3.10"
        torch = { version = "~2.1", source = "torch" }
        a = { version = "^0.4.1", python = "<3.11", allow-prereleases = true }
        b = { git = "https://example.com/b.git", branch = "next" }
        c = { version = "1.2", optional = true }
        [tool.poetry.group.test.dependencies]
        d = "*"
    "#;
    convert(&Project::new(), "pyproject.toml", file)
        .has(
            r#"
            dependencies.python = ">=3.10,<4"
            groups = { plots.pypi-dependencies.c = "==1.2", test.pypi-dependencies.d = "*" }
            [pypi-dependencies]
            torch = { version = ">=2.1,<2.2", index = "torch" }
            a = { version = ">=0.4.1,<0.5", marker = "python_full_version < '3.11'" }
            b = { git = "https://example.com/b.git", rev = "next" }
            "#,
        )
        .mentions(&["allow-prereleases"]);
}

#[test]
fn pixi() {
    let file = r#"
        workspace = { name = "x", channels = ["conda-forge"], platforms = ["linux-64", "osx-arm64", "linux-ppc64le"] }
        system-requirements = { cuda = "12", libc = "2.34" }
        activation = { env = { DATA = "$PIXI_PROJECT_ROOT/data" }, scripts = ["setup.sh"] }
        tasks = { train = "python train.py" }
        dependencies = { python = "3.12.*", blas = { version = "*", build = "mkl" } }
        pypi-dependencies = { a = { version = ">=1", extras = ["b"] } }
        target.linux.dependencies = { pytorch-gpu = ">=2.5" }
        feature.test.dependencies = { pytest = "*" }
        environments = { test = ["test"] }
    "#;
    convert(&Project::new(), "pixi.toml", file)
        .has(
            r#"
            dependencies = { python = "3.12.*", a = { version = ">=1", extras = ["b"] } }
            conda-dependencies.blas.build = "mkl"
            groups.test.conda-dependencies.pytest = "*"
            variables.DATA = "$GPUENV_PROJECT_ROOT/data"
            [targets.linux-64]
            platform = "linux-64"
            accelerator = "cuda"
            driver = "525.60.13"
            glibc = "2.34"
            conda-dependencies.pytorch-gpu = ">=2.5"
            [targets.osx-arm64]
            platform = "osx-arm64"
            accelerator = "mps"
            "#,
        )
        .mentions(&[
            "`tasks`",
            "`activation.scripts`",
            "linux-ppc64le",
            "gpuenv sync --group test",
        ]);
}

#[test]
fn mistakes_are_shown_in_the_file() {
    let cycle = "[dependency-groups]\na = [{ include-group = 'b' }]\nb = [{ include-group = 'a' }]";
    refusal("pyproject.toml", cycle).stderr_has("pyproject.toml:2:").stderr_has("includes itself");
    refusal("pyproject.toml", "[dependency-groups]\na = [{ include-group = 'gone' }]")
        .stderr_has("does not exist");
    refusal("pyproject.toml", "[project]\ndependencies = [\n'a=1',\n]")
        .stderr_has("pyproject.toml:3:");
    refusal("pyproject.toml", "[project]\ndependencies = 'a'").stderr_has("pyproject.toml:2:");
    refusal("uv.lock", "version = 1").stderr_has("does not convert");
}
