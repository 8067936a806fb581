//! Links the shared library in `$LIBDIR`.

use std::env;

fn main() {
    println!("cargo::rerun-if-env-changed=LIBDIR");
    let name = if cfg!(feature = "XCO_MT") { "xco-mt" } else { "xco" };
    println!("cargo::rustc-link-lib={name}");
    if let Ok(directory) = env::var("LIBDIR") {
        println!("cargo::rustc-link-search={directory}");
        println!("cargo::rustc-link-arg=-Wl,-rpath,{directory}");
    }
}
