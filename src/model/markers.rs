use uv_pep508::{MarkerEnvironment, MarkerEnvironmentBuilder};

use super::{Platform, Version};

impl Platform {
    /// What environment markers see under this CPython on this platform.
    pub fn markers(self, python: &Version) -> Option<MarkerEnvironment> {
        let (os_name, sys_platform, platform_system, platform_machine) = match self {
            Self::Linux64 => ("posix", "linux", "Linux", "x86_64"),
            Self::LinuxAarch64 => ("posix", "linux", "Linux", "aarch64"),
            Self::Osx64 => ("posix", "darwin", "Darwin", "x86_64"),
            Self::OsxArm64 => ("posix", "darwin", "Darwin", "arm64"),
            Self::Win64 => ("nt", "win32", "Windows", "AMD64"),
        };
        let [major, minor, ..] = *python.release() else { return None };
        let builder = MarkerEnvironmentBuilder {
            implementation_name: "cpython",
            implementation_version: &python.to_string(),
            os_name,
            platform_machine,
            platform_python_implementation: "CPython",
            platform_release: "",
            platform_system,
            platform_version: "",
            python_full_version: &python.to_string(),
            python_version: &format!("{major}.{minor}"),
            sys_platform,
        };
        builder.try_into().ok()
    }
}
