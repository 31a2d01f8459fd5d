//! The accelerator and runtime release that a build was compiled for.

use std::fmt::{self, Display};
use std::str::FromStr;

use super::text::leading_version;
use crate::model::{Accelerator, Dotted};

/// Keeps a placeholder's version (`0.0.1`) or a chance name (`cu29`) from being read as a CUDA.
const OLDEST_CUDA_MAJOR: u64 = 8;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Backend {
    pub accelerator: Accelerator,
    /// As precise as is known: `12.8`, `12` or nothing.
    pub version: Option<Dotted>,
}

impl Backend {
    pub fn plain(accelerator: Accelerator) -> Self {
        Self { accelerator, version: None }
    }

    /// The CUDA release of a toolkit version such as `12.8.90`.
    pub fn cuda(version: &Dotted) -> Option<Self> {
        let version = match version.parts() {
            [major, ..] if *major < OLDEST_CUDA_MAJOR => return None,
            [major, minor, ..] => Dotted::new(*major, *minor),
            _ => version.clone(),
        };
        Some(Self { accelerator: Accelerator::Cuda, version: Some(version) })
    }

    /// Reads a local version (`cu128`, `rocm6.4`), an index folder or a conda build string
    /// (`cuda129_mkl_py313`, `py3.10_cuda11.8_cudnn8`, `py312_0_cpu`).
    pub fn in_tag(tag: &str) -> Option<Self> {
        // Each word below has one of these, and most tags of a channel have none.
        tag.as_bytes().windows(2).find(|pair| matches!(*pair, b"cu" | b"pu" | b"cm"))?;
        let after = |word| {
            tag.match_indices(word).map(move |(at, found): (_, &str)| &tag[at + found.len()..])
        };
        let mut cudas = after("cuda").map(|rest| rest.trim_start_matches('_')).chain(after("cu"));
        if let Some(backend) = cudas.find_map(Self::from_digits) {
            return Some(backend);
        }
        if let Some(rest) = after("rocm").next() {
            let version = leading_version(rest).filter(|version| version.parts().len() > 1);
            return Some(Self { accelerator: Accelerator::Rocm, version });
        }
        let is_negated = tag.contains("nocuda") || tag.contains("cudaNone");
        [("cpu", Accelerator::Cpu), ("xpu", Accelerator::Xpu), ("cuda", Accelerator::Cuda)]
            .into_iter()
            .find(|(word, _)| tag.contains(word) && !is_negated)
            .map(|(_, accelerator)| Self::plain(accelerator))
    }

    /// Reads a name such as `nvidia-nccl-cu12`, `cupy-cuda12x` or `jax-cuda13-plugin`.
    pub fn in_name(name: &str) -> Option<Self> {
        name.split('-').skip(1).find_map(|word| {
            let digits = word.strip_prefix("cuda").or_else(|| word.strip_prefix("cu"))?;
            let digits = digits.strip_suffix('x').unwrap_or(digits);
            digits.bytes().all(|byte| byte.is_ascii_digit()).then(|| Self::from_digits(digits))?
        })
    }

    /// `128` is 12.8, `92` is 9.2, and `12` is any 12.
    fn from_digits(text: &str) -> Option<Self> {
        let written = leading_version(text)?;
        Self::cuda(&match *written.parts() {
            [number @ 80..=999] => Dotted::new(number / 10, number % 10),
            [number @ 1000..=2999] => Dotted::new(number / 100, number % 100),
            [0..=9 | 20..] => return None,
            _ => written,
        })
    }

    pub fn is_gpu(&self) -> bool {
        self.accelerator != Accelerator::Cpu
    }

    pub fn cuda_version(&self) -> Option<&Dotted> {
        self.version.as_ref().filter(|_| self.accelerator == Accelerator::Cuda)
    }

    /// How many parts of its version are known.
    pub fn precision(&self) -> usize {
        self.version.as_ref().map_or(0, |version| version.parts().len())
    }

    /// Whether `other` is this backend or a more precise form of it.
    pub fn includes(&self, other: &Self) -> bool {
        self.accelerator == other.accelerator && other.parts().starts_with(self.parts())
    }

    /// Whether the two agree in the first `parts` parts of their versions, as far as both are known.
    pub fn agrees_with(&self, other: &Self, parts: usize) -> bool {
        self.accelerator == other.accelerator
            && self.parts().iter().zip(other.parts()).take(parts).all(|(a, b)| a == b)
    }

    fn parts(&self) -> &[u64] {
        self.version.as_ref().map_or(&[], Dotted::parts)
    }

    /// As prose has it: `CUDA 12.8`.
    pub fn label(&self) -> String {
        self.to_string().to_uppercase().replace("ROCM", "ROCm")
    }
}

impl FromStr for Backend {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let (name, version) = text.split_once(' ').map_or((text, None), |(a, b)| (a, Some(b)));
        let accelerator = match name {
            "cuda" => Accelerator::Cuda,
            "rocm" => Accelerator::Rocm,
            "xpu" => Accelerator::Xpu,
            "cpu" => Accelerator::Cpu,
            _ => return Err(format!("`{text}` is not a backend like `cuda 12.8`, `xpu` or `cpu`")),
        };
        Ok(Self { accelerator, version: version.map(str::parse).transpose()? })
    }
}

impl Display for Backend {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.accelerator.fmt(f)?;
        self.version.iter().try_for_each(|version| write!(f, " {version}"))
    }
}

crate::model::serde_as_text!(Backend);

#[cfg(test)]
mod tests {
    use super::Backend;

    #[test]
    fn tags_and_names_reveal_their_backend() {
        let read = |backend: Option<Backend>| backend.map_or(String::new(), |b| b.to_string());
        for (tag, backend) in [
            ("cu128", "cuda 12.8"),
            ("cu92", "cuda 9.2"),
            ("cu12torch2.8cxx11abitrue", "cuda 12"),
            ("pt24cu121", "cuda 12.1"),
            ("cuda129_mkl_py313_h623d66f_303", "cuda 12.9"),
            ("cuda_130py310hf55b5f2_0", "cuda 13.0"),
            ("py3.10_cuda11.8_cudnn8.7.0_0", "cuda 11.8"),
            ("py312hadc37f1_200_cuda", "cuda"),
            ("gpu_cuda_0", "cuda"),
            ("rocm6.2.4", "rocm 6.2.4"),
            ("xpu", "xpu"),
            ("cpu_mkl_py313_h7b4a8e5_100", "cpu"),
            ("nocuda_h1234567_0", ""),
            ("py310h53a5b5f_0", ""),
        ] {
            assert_eq!(read(Backend::in_tag(tag)), backend, "{tag}");
        }
        for (name, backend) in [
            ("nvidia-nccl-cu12", "cuda 12"),
            ("cupy-cuda12x", "cuda 12"),
            ("jax-cuda13-plugin", "cuda 13"),
            ("spconv-cu118", "cuda 11.8"),
            ("nvidia-cuda-runtime", ""),
            ("copper-cu29", ""),
        ] {
            assert_eq!(read(Backend::in_name(name)), backend, "{name}");
        }
    }
}
