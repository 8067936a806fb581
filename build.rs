//! Chooses the folder of `platform/` and assembles its context switch.

use std::path::Path;
use std::{env, fs, process};

fn main() {
    println!("cargo::rerun-if-env-changed=PLATFORM");
    println!("cargo::rerun-if-changed=platform");

    // `standalone`: the core is the whole library, so it has no `std` and is built for size.
    let is_standalone = env::var_os("CARGO_FEATURE_SCHED").is_none();
    println!("cargo::rustc-check-cfg=cfg(standalone)");
    if is_standalone {
        println!("cargo::rustc-cfg=standalone");
    }

    let root = Path::new(&variable("CARGO_MANIFEST_DIR")).join("platform");
    let name = env::var("PLATFORM")
        .ok()
        .filter(|name| !name.is_empty())
        .unwrap_or_else(|| variable("CARGO_CFG_TARGET_ARCH"));

    let known = platforms(&root);
    if !known.contains(&name) {
        eprintln!("error: unknown PLATFORM '{name}'; known platforms: {}", known.join(", "));
        process::exit(1);
    }

    let folder = root.join(&name);
    let system = variable("CARGO_CFG_TARGET_OS");
    let systems = fs::read_to_string(folder.join("systems")).expect("the port lists no systems");
    let systems: Vec<&str> = systems.split_whitespace().collect();
    if !systems.contains(&system.as_str()) {
        let systems = systems.join(", ");
        eprintln!("error: xco does not support the system '{system}' on {name}, only: {systems}");
        process::exit(1);
    }

    let is_windows = system == "windows";
    if is_windows && variable("CARGO_CFG_TARGET_ENV") != "gnu" {
        eprintln!("error: on Windows xco supports only MinGW, the target x86_64-pc-windows-gnu");
        process::exit(1);
    }
    if is_windows && !is_standalone {
        eprintln!(
            "error: the scheduler needs Linux or macOS; on Windows only xco and xco-mt build"
        );
        process::exit(1);
    }

    // The tests also build the I/O code of macOS on Linux, against a stand-in for its kernel.
    println!("cargo::rerun-if-env-changed=XCO_TEST_KQUEUE");
    println!("cargo::rustc-check-cfg=cfg(kqueue)");
    if system == "macos" || env::var_os("XCO_TEST_KQUEUE").is_some() {
        println!("cargo::rustc-cfg=kqueue");
    }

    println!("cargo::rustc-env=XCO_PLATFORM_DIR={}", folder.display());
    let mut assembler = cc::Build::new();
    if !is_standalone {
        assembler.define("XCO_SCHED", None);
    }
    let switch = if is_windows { "switch-windows.S" } else { "switch.S" };
    assembler.file(folder.join(switch)).compile("xco_switch");
}

fn variable(name: &str) -> String {
    env::var(name).unwrap_or_else(|_| panic!("cargo did not set {name}"))
}

fn platforms(root: &Path) -> Vec<String> {
    let mut names: Vec<String> = fs::read_dir(root)
        .expect("cannot list platform/")
        .flatten()
        .filter(|entry| entry.path().join("switch.S").is_file())
        .map(|entry| entry.file_name().to_string_lossy().into_owned())
        .collect();
    names.sort();
    names
}
