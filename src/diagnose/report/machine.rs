//! What a text says of the machine and of a framework at work, in the words of any tool.

use std::sync::{Arc, LazyLock};

use regex::Regex;

use crate::diagnose::{Stack, pattern};
use crate::host;
use crate::model::{Accelerator, Dotted, Gpu, Platform};
use crate::policy::{Policy, Tool};

/// The ways in which tools state one fact, the most trusted first. The value is the first group.
struct Fact(Vec<Regex>);

impl Fact {
    fn new(forms: &[&str]) -> Self {
        Self(forms.iter().map(|form| pattern(&format!("(?m){form}"))).collect())
    }

    fn all<'a>(&'a self, text: &'a str) -> impl Iterator<Item = &'a str> {
        let found = self.0.iter().flat_map(move |form| form.captures_iter(text));
        found.filter_map(|groups| Some(groups.get(1).or(groups.get(0))?.as_str().trim()))
    }

    fn number(&self, text: &str) -> Option<Dotted> {
        self.all(text).find_map(|value| value.trim_end_matches('.').parse().ok())
    }

    fn is_in(&self, text: &str) -> bool {
        self.all(text).next().is_some()
    }
}

macro_rules! facts {
    ($($name:ident = $forms:expr;)*) => {
        $(static $name: LazyLock<Fact> = LazyLock::new(|| Fact::new(&$forms));)*
    };
}

facts! {
    DRIVER = [
        r"(?i)driver(?: version)?\x22? *[:=]? *\x22?([3-9][0-9]{2}\.[0-9.]+)",
        r"(?:NVIDIA-SMI|Kernel Module(?: for [a-z0-9_]+)?) +([0-9]{3}\.[0-9.]+)",
    ];
    // As CUDA's API numbers it: 12040 is 12.4.
    DRIVER_API = [r"CUDA Driver Version +: (1[0-9]{4})\s", r"too old \(found version ([0-9]{4,5})\)"];
    BANNER_CUDA = [r"Driver Version: [0-9.]+ +CUDA Version: ([0-9.]+)"];
    COMPAT_FOLDER = [r"cuda-([0-9]+\.[0-9])/compat"];
    GPU = [
        r"^\| +[0-9]+ +([^|]+?) +(?:On|Off|WDDM|TCC|MCDM) +\|",
        r"^GPU [0-9,]+[: ] +([^(\n]+)",
        r"cuda:[0-9]+ ([^:\n]+) : ",
        r"CUDA:[0-9]+ \(([^,\n]+), [0-9]+MiB",
        r"([A-Z][A-Za-z0-9 -]+)\. Num GPUs",
        r"(?:name|Device [0-9]+): ([^,\n]+?)(?:, pci bus id|, compute capability| major: )",
        r"^([^:\n]+) with CUDA capability sm_",
        r"(?i)^(?:gpu\.name|gpu type|gpus?|gpu model(?: and memory)?|accelerator|device [0-9]+ name|device info) *: *([^,\n]+)",
    ];
    CAPABILITY = [r"(?i)compute[ _]capability *[:=] *\(?([0-9]+(?:\.|, )[0-9]|[0-9]{2,3})(?-u:\b)"];
    NVCC = [
        r"CUDA runtime version *: *([0-9]+\.[0-9.]+)",
        r"compilation tools, release ([0-9.]+)",
        r"nvcc version \.+ ([0-9.]+)",
    ];
    PYTHON = [
        r"(?i)^(?:using )?python(?: version)? *:? *(3\.[0-9.]+)",
        r"[/\\]python(3\.[0-9]+)[/\\](?:site|dist)-packages",
    ];
    GLIBC = [r"(?:with-glibc|libc: glibc-)(2\.[0-9]{2})"];
    LIBRARY_PATH = [r#"LD_LIBRARY_PATH *[=:] *["']?([^\s"']+)"#, r"echo \$\{?LD_LIBRARY_PATH\}?\s+(:?/[^\s]+)"];
    WINDOWS = [
        r"(?i)[a-z]:\\[^\n]*(?:site-packages|\.py|\.dll|\.exe)|WinError|DLL load failed|[0-9a-z_]\.(?:dll|pyd)(?-u:\b)|MSC v\.1|win_amd64\.whl| WDDM +\|",
        r"^(?:\([^)\n]*\) )?(?:PS )?[A-Z]:\\[^\n>]*>|(?i)^(?:pywin32|tensorflow[-_]intel|triton[-_]windows)[ =]+[0-9]",
        r"(?i)^(?:platform|os|operating system) *: *(?:microsoft )?(?:windows|nt(?-u:\b)|win32)",
    ];
    MACOS = [r"(?i)^(?:platform|os) *: *(?:macos|darwin)|^Device: mps|-darwin\.so"];
    ARM = [r"aarch64-(?:linux|with)|(?:linux|manylinux[0-9_]*)[_-]aarch64|machine='aarch64'"];
    INTEL_MAC = [r"macOS-[0-9.]+-x86_64"];
    UV = [r"^Using Python [0-9.]+ environment at|uv pip (?:list|freeze|install)"];
    PIXI = [r"Size +Kind"];
    TORCH_ON_GPU = [
        r"(?i)(?:(?:cuda|gpu) available|cuda\.is_available\(\)\)?)[\s:=?']*(?:True|Yes)",
        r"(?i)pytorch version \((?:GPU|accelerator)\?\): [^ ]+ \((?:True|CUDA|GPU)\)",
        r"pytorch\.cuda: +available|cuda:[0-9]+ [^:\n]+ : |CUDA:[0-9]+ \([^,\n]+, [0-9]+MiB|\. Num GPUs = [1-9]",
        r"(?i)highest[ _]compute[ _]capability(?:: |=)\(",
    ];
    TORCH_OFF_GPU = [
        r"(?i)(?:cuda available|cuda\.is_available\(\)\)?)[\s:=?]*(?:False|No\s)",
        r"(?i)pytorch version \((?:GPU|accelerator)\?\): [^ ]+ \((?:False|NA)\)|pytorch\.cuda: +not available",
    ];
    TORCH_IMPORTED = [r"torch install path \.|^Device: (?:mps|cpu|xpu)|PyTorch version *: *[0-9][^\s]*\s+Is debug build"];
    JAX_ON_GPU = [r"jax\.devices [^\n]*(?:CudaDevice|cuda|gpu|GpuDevice)\(id=|device info: (?:NVIDIA|Tesla)"];
    FAILURE = [r"Traceback|Error|error:|Exception"];
    CUPY_ON_GPU = [r"^Device 0 Name +:"];
}

/// Fills in what the stack does not know yet. `knows_platform` is whether its own report named one.
pub fn describe(text: &str, stack: &mut Stack, policy: &Arc<Policy>, knows_platform: bool) {
    if !knows_platform {
        stack.platform = platform(text);
    }
    if stack.gpus.is_empty() {
        stack.gpus = gpus(text, policy);
    }
    // Those with another kind of GPU name NVIDIA's for comparison.
    let may_be_nvidia = || {
        !stack.platform.is_macos()
            && stack.built_for(policy).is_none_or(|it| it == Accelerator::Cuda)
    };
    if stack.gpus.is_empty() && !knows_platform && may_be_nvidia() {
        stack.gpus.extend(super::prose::gpu(text, policy));
        stack.evidence.is_gpu_mentioned = !stack.gpus.is_empty();
    }
    stack.driver = stack.driver.take().or_else(|| driver(text, policy));
    stack.python = stack.python.take().or_else(|| Some(PYTHON.number(text)?.to_string()));
    stack.glibc = stack.glibc.take().or_else(|| GLIBC.number(text));
    if stack.driver.is_some() {
        stack.accelerator.get_or_insert(Accelerator::Cuda);
    }
    if PIXI.is_in(text) {
        stack.tool = Tool::Pixi;
    } else if stack.tool == Tool::Pip && UV.is_in(text) {
        stack.tool = Tool::UvPip;
    }
    observe(text, stack);
    use_compat(text, stack, policy);
}

/// What the text shows of the stack at work.
pub fn observe(text: &str, stack: &mut Stack) {
    let evidence = &mut stack.evidence;
    evidence.misses_gpu = TORCH_OFF_GPU.is_in(text);
    let shown = [
        ("torch", TORCH_ON_GPU.is_in(text) && !evidence.misses_gpu),
        ("jaxlib", JAX_ON_GPU.is_in(text)),
        ("cupy", CUPY_ON_GPU.is_in(text)),
    ];
    evidence.on_gpu = shown.into_iter().find_map(|(name, is_shown)| is_shown.then_some(name));
    evidence.driver_worked = evidence.on_gpu.is_some();
    evidence.is_imported = shown[0].1 || evidence.misses_gpu || TORCH_IMPORTED.is_in(text);
    evidence.has_failed = FAILURE.is_in(text);
    evidence.has_computed = super::activity::has_computed(text);
    evidence.nvcc = NVCC.number(text);
    evidence.set_library_path(LIBRARY_PATH.all(text).next().unwrap_or_default());
}

fn platform(text: &str) -> Platform {
    match (MACOS.is_in(text), WINDOWS.is_in(text) && !text.contains("/site-packages/")) {
        (true, _) if INTEL_MAC.is_in(text) => Platform::Osx64,
        (true, _) => Platform::OsxArm64,
        (_, true) => Platform::Win64,
        _ if ARM.is_in(text) => Platform::LinuxAarch64,
        _ => Platform::Linux64,
    }
}

fn driver(text: &str, policy: &Policy) -> Option<Dotted> {
    DRIVER.number(text).or_else(|| {
        let number = DRIVER_API.number(text)?.major();
        branch_of(&Dotted::new(number / 1000, number % 1000 / 10), policy)
    })
}

fn branch_of(cuda: &Dotted, policy: &Policy) -> Option<Dotted> {
    policy.driver_for_cuda(cuda)?.major().to_string().parse().ok()
}

/// By name; else by compute capability, as nvidia-smi cuts long names short.
fn gpus(text: &str, policy: &Policy) -> Vec<Gpu> {
    let named = GPU.all(text).filter(|it| it.contains(char::is_alphabetic) && !it.ends_with("..."));
    let mut gpus: Vec<Gpu> = Vec::new();
    for gpu in named.filter_map(|name| policy.gpu(name).ok()) {
        if gpus.iter().all(|known| known.arch != gpu.arch) {
            gpus.push(gpu);
        }
    }
    if gpus.is_empty() {
        let arch = CAPABILITY.all(text).next().map(|it| it.replace(['.', ',', ' '], ""));
        gpus.extend(arch.and_then(|digits| policy.gpu(&format!("sm_{digits}")).ok()));
    }
    gpus
}

/// With NVIDIA's forward-compatibility libraries, the driver acts as the one that they come from.
fn use_compat(text: &str, stack: &mut Stack, policy: &Policy) {
    let listed = stack.packages.iter().find(|package| package.name == "cuda-compat");
    let listed = listed.and_then(|it| it.version.parse::<Dotted>().ok());
    let on_path = COMPAT_FOLDER.number(&stack.evidence.library_path.join(":"));
    let cuda =
        [listed.map(|it| Dotted::new(it.major(), it.minor())), on_path, BANNER_CUDA.number(text)];
    let branch = cuda.into_iter().flatten().max().and_then(|cuda| branch_of(&cuda, policy));
    let is_newer =
        |branch: &Dotted| stack.driver.as_ref().is_some_and(|it| it.major() < branch.major());
    if let Some(branch) = branch.filter(|it| is_newer(it) && host::takes_compat(&stack.gpus)) {
        stack.driver = Some(branch);
    }
}
