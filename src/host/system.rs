//! The versions of glibc and macOS.

use std::path::Path;

use crate::model::Dotted;

#[cfg(all(target_os = "linux", target_env = "gnu"))]
pub fn glibc() -> Option<Dotted> {
    // SAFETY: glibc returns a static string that ends in NUL.
    let version = unsafe { std::ffi::CStr::from_ptr(libc::gnu_get_libc_version()) };
    version.to_str().ok()?.parse().ok()
}

/// A statically linked build has to ask the system.
#[cfg(not(all(target_os = "linux", target_env = "gnu")))]
pub fn glibc() -> Option<Dotted> {
    let ask = || super::output_of(Path::new("getconf"), &["GNU_LIBC_VERSION"]);
    cfg!(target_os = "linux").then(ask)??.strip_prefix("glibc")?.parse().ok()
}

pub fn macos(root: &Path) -> Option<Dotted> {
    let plist = super::read(root.join("System/Library/CoreServices/SystemVersion.plist"))?;
    let (_, value) = plist.split_once("<key>ProductVersion</key>")?.1.split_once("<string>")?;
    value.split('<').next()?.parse().ok()
}

#[cfg(test)]
mod tests {
    #[test]
    fn macos_is_read_from_its_property_list() {
        let root = crate::host::root_with(&[(
            "System/Library/CoreServices/SystemVersion.plist",
            "<key>ProductName</key><string>macOS</string>\n<key>ProductVersion</key>\n\t<string>15.1.1</string>",
        )]);
        assert_eq!(super::macos(root.path()).unwrap().to_string(), "15.1.1");
    }
}
