//! The build script of all three programs, which says how they are linked against glibc.

use std::env;

fn main() {
    let variable = |name: &str| env::var(name).unwrap_or_default();
    let source = format!("{}/../packaging/lookups.c", variable("CARGO_MANIFEST_DIR"));
    println!("cargo::rerun-if-changed={source}");

    let is_glibc =
        variable("CARGO_CFG_TARGET_OS") == "linux" && variable("CARGO_CFG_TARGET_ENV") == "gnu";
    let is_static = variable("CARGO_CFG_TARGET_FEATURE").contains("crt-static");
    if is_glibc && !is_static {
        // A relocatable program patches its tables at each start, and hooks start all the time.
        // `install.sh` avoids that by flags of its own. This is for `cargo install` and the tests.
        println!("cargo::rustc-link-arg-bins=-no-pie");
    }
    if is_glibc && is_static {
        // `lookups.c` says why a program that carries its own glibc needs it.
        // Rust links through the C compiler, which compiles a source file that it is handed. The
        // file comes after Rust's own `-lc`, so the static library is named again for its calls.
        for argument in [source.as_str(), "-Wl,--wrap=getaddrinfo,--wrap=getpwuid_r", "-l:libc.a"] {
            println!("cargo::rustc-link-arg-bins={argument}");
        }
    }
}
