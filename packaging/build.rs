//! The build script of all three programs. It links `lookups.c` into those that carry their own
//! glibc, and that file says why.

use std::env;

fn main() {
    let variable = |name: &str| env::var(name).unwrap_or_default();
    let source = format!("{}/../packaging/lookups.c", variable("CARGO_MANIFEST_DIR"));
    println!("cargo::rerun-if-changed={source}");

    let is_glibc =
        variable("CARGO_CFG_TARGET_OS") == "linux" && variable("CARGO_CFG_TARGET_ENV") == "gnu";
    let is_static = variable("CARGO_CFG_TARGET_FEATURE").contains("crt-static");
    if is_glibc && is_static {
        // Rust links through the C compiler, which compiles a source file that it is handed. The
        // file comes after Rust's own `-lc`, so the static library is named again for its calls.
        for argument in [source.as_str(), "-Wl,--wrap=getaddrinfo,--wrap=getpwuid_r", "-l:libc.a"] {
            println!("cargo::rustc-link-arg-bins={argument}");
        }
    }
}
