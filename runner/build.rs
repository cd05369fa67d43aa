//! Links the binary at a fixed address. A run starts it twice, and relocating it took longer than a sandbox's mounts.
//! The libraries, the stack and the heap are still placed at random.

use std::env;

fn main() {
    println!("cargo::rerun-if-changed=runner/build.rs");
    let target = |name: &str| env::var(format!("CARGO_CFG_TARGET_{name}")).unwrap_or_default();
    if target("OS") == "linux" && target("ENV") == "gnu" && !target("FEATURE").contains("crt-static") {
        println!("cargo::rustc-link-arg-bins=-no-pie");
    }
}
