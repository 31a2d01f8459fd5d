//! Real source packages and real backends.

use crate::kit::{Project, cpu_target};
use crate::source_builds::commit_all;

const EXTENSION: &str = r#"
#include <Python.h>
static struct PyModuleDef definition = {PyModuleDef_HEAD_INIT, "native"};
PyMODINIT_FUNC PyInit_native(void) {
    PyObject *module = PyModule_Create(&definition);
    PyModule_AddIntConstant(module, "ANSWER", 42);
    return module;
}
"#;

#[test]
#[ignore = "needs conda-forge and PyPI"]
fn an_sdist_a_git_dependency_and_an_editable_project_install_and_import() {
    let project = Project::live();
    let repository = project.home.join("native");
    project.write(repository.join("native.c"), EXTENSION);
    project.write(
        repository.join("setup.py"),
        "from setuptools import Extension, setup\n\
         setup(name='native', version='0.3', install_requires=['six'], ext_modules=[Extension('native', ['native.c'])])",
    );
    let commit = commit_all(&repository);
    project.write("src/train/__init__.py", "STEP = 1\n\ndef main():\n    print('step', STEP)\n");
    project.write(
        "pyproject.toml",
        "[build-system]\nrequires = ['hatchling']\nbuild-backend = 'hatchling.build'\n\
         [project]\nname = 'train'\nversion = '0.1'\ndependencies = ['idna']\nscripts.train = 'train:main'",
    );
    // crcmod has published no wheel.
    project.manifest(format!(
        "{}[dependencies]\npython = '3.12.*'\n[pypi-dependencies]\ncrcmod = '==1.7'\n\
         native = {{ git = 'file://{}' }}\ntrain = {{ path = '.', editable = true }}",
        cpu_target(),
        repository.display()
    ));
    project.run("sync --reinstall crcmod").success();
    assert_eq!(project.package("crcmod").filename, "crcmod-1.7.tar.gz");
    assert!(project.read("gpuenv.lock").contains(&commit));
    project
        .python("import crcmod._crcfunext, idna, native, six; print(native.ANSWER)")
        .stdout_is("42");
    project
        .write("src/train/__init__.py", project.read("src/train/__init__.py").replace('1', "200"));
    project.run("run train").stdout_is("step 200");
    project.run("verify").success();
    project.run("sync --offline --prefix elsewhere").success();
}

#[test]
#[ignore = "needs conda-forge and PyPI"]
fn an_extension_built_with_condas_compiler_finds_condas_library() {
    let project = Project::live();
    let source = EXTENSION.replace("42", "(yaml_get_version_string()[0] == '0')");
    project.write("native/native.c", format!("const char *yaml_get_version_string(void);{source}"));
    project.write(
        "native/setup.py",
        "import os\nfrom setuptools import Extension, setup\n\
         setup(name='native', version='0.3', description=os.environ.get('CC', ''),\n\
               ext_modules=[Extension('native', ['native.c'], libraries=['yaml'])])",
    );
    project.manifest(format!(
        "{}[conda-dependencies]\npython = '3.12.*'\nc-compiler = '*'\nyaml = '*'\n\
         [pypi-dependencies]\nnative = {{ path = 'native' }}",
        cpu_target()
    ));
    let look = "import native, sys; from importlib.metadata import metadata\n\
                print(native.ANSWER, 'build-environments' in metadata('native')['Summary'], \
                sys.prefix + '/lib/libyaml' in open('/proc/self/maps').read())";
    project.python(look).stdout_is("1 True True");
    project.run("sync").success().never_says("Building");
    project.run("verify").success();
}

#[test]
#[ignore = "needs conda-forge and PyPI"]
fn flash_attn_locks_without_a_build() {
    let project = Project::live();
    project.manifest(format!(
        "{}[dependencies]\npython = '3.12.*'\n[pypi-dependencies]\nflash-attn = '==2.8.3'\ntorch = '==2.8.0'",
        crate::kit::cuda_target("570.86", "H100")
    ));
    project.run("lock").success().never_says("build backend");
    project.assert_locked(["flash-attn 2.8.3 pypi", "torch 2.8.0", "einops"]);
}

#[test]
#[ignore = "needs conda-forge and PyPI"]
fn a_torch_extension_is_built_against_the_locked_torch() {
    let project = Project::live();
    project.write(
        "ops/ops.cpp",
        "#include <ATen/core/Tensor.h>\n#include <torch/library.h>\n\
         TORCH_LIBRARY(demo, m) { m.def(\"twice\", [](const at::Tensor &x) { return x.add(x); }); }\n",
    );
    project.write(
        "ops/setup.py",
        "from setuptools import setup\nfrom torch.utils.cpp_extension import BuildExtension, CppExtension\n\
         setup(name='ops', version='1', ext_modules=[CppExtension('demo_ops', ['ops.cpp'])],\n\
               cmdclass={'build_ext': BuildExtension})",
    );
    project.manifest(format!(
        "{}[conda-dependencies]\npython = '3.12.*'\npytorch = '*'\n\
         [pypi-dependencies]\nops = {{ path = 'ops' }}",
        cpu_target()
    ));
    project.run("sync").success().stderr_has("Building ops 1 against pytorch");
    let call = "import importlib.util, torch\n\
                torch.ops.load_library(importlib.util.find_spec('demo_ops').origin)\n\
                print(torch.ops.demo.twice(torch.tensor(21)).item())";
    project.python(call).stdout_is("42");
    project.run("sync").success().never_says("Building");
    project.run("verify").success();
}
