//! Usage: `xco-ctest HEADER OUT_DIR TARGET [CLANG_FLAG...]`
//!
//! Translates HEADER into Rust with bindgen, and has ctest2 write a test of that translation:
//! `OUT_DIR/main.rs` and `OUT_DIR/all.c`. The test holds HEADER against whichever `xco.h` is on the
//! include path when `all.c` is compiled. A wrong type fails there, a wrong number when it runs.

use std::error::Error;
use std::path::Path;
use std::{env, fs};

/// ctest2 has no way to say `_Atomic`. The manifest checks the types of these fields.
const ATOMIC_FIELDS: [&str; 2] = ["inbox_tail", "wakeup_pending"];

fn main() -> Result<(), Box<dyn Error>> {
    let arguments: Vec<String> = env::args().skip(1).collect();
    let [header, out_dir, target, flags @ ..] = arguments.as_slice() else {
        return Err("usage: xco-ctest HEADER OUT_DIR TARGET [CLANG_FLAG...]".into());
    };
    let out_dir = Path::new(out_dir);
    let bindings = out_dir.join("bindings.rs");
    fs::write(&bindings, translate(header, flags)?)?;
    let has_threads = flags.iter().any(|flag| flag == "-DXCO_MT");
    write_test(&bindings, out_dir, target, has_threads);
    let main = r#"include!("bindings.rs"); include!("all.rs");"#;
    Ok(fs::write(out_dir.join("main.rs"), main)?)
}

fn translate(header: &str, flags: &[String]) -> Result<String, Box<dyn Error>> {
    // ctest2's parser predates `unsafe extern`.
    let old_rust = "1.68".parse()?;
    let bindings = bindgen::builder()
        .header(header)
        .clang_args(flags)
        .rust_target(old_rust)
        .allowlist_item("(xco|XCO)_.*")
        .blocklist_file(".*/xco_platform.h")
        // Our additions to the original.
        .blocklist_item("xco_version|XCO_VERSION")
        .generate_inline_functions(true)
        .generate_comments(false)
        .prepend_enum_name(false)
        .layout_tests(false)
        .formatter(bindgen::Formatter::None)
        .generate()?;
    Ok(bindings.to_string().split_inclusive(';').map(use_as_type).collect())
}

/// bindgen writes the alias of an enum as `use`, which ctest2 would pass over.
fn use_as_type(statement: &str) -> String {
    let renaming = statement.split_once("pub use self ::").and_then(|(before, rest)| {
        let (target, alias) = rest.trim_end_matches(';').split_once(" as ")?;
        Some(format!("{before} pub type {alias} = {target};"))
    });
    renaming.unwrap_or_else(|| statement.into())
}

fn write_test(bindings: &Path, out_dir: &Path, target: &str, has_threads: bool) {
    let is_bindgens_own = |name: &str| name.contains("_bindgen_");
    ctest2::TestGenerator::new()
        .header("xco.h")
        .target(target)
        .out_dir(out_dir)
        .type_name(move |name, is_struct, _| {
            if is_bindgens_own(name) {
                "int".into()
            } else if is_struct && !name.ends_with("_t") {
                format!("struct {name}")
            } else {
                name.into()
            }
        })
        .field_name(|_, field| field.trim_end_matches('_').into())
        // Without XCO_MT the thread is an incomplete type.
        .skip_struct(move |name| name == "xco_thread" && !has_threads)
        .skip_type(move |name| is_bindgens_own(name) || (name == "xco_thread_t" && !has_threads))
        .skip_field(move |_, field| is_bindgens_own(field))
        .skip_field_type(|_, field| ATOMIC_FIELDS.contains(&field))
        // Stable Rust cannot name a C thread-local. The manifest checks its type.
        .skip_static(|name| name == "xco__thread_current")
        // A `static inline` function has an address of its own.
        .skip_fn_ptrcheck(|_| true)
        // Copying structs to and fro adds nothing to their offsets, and needs the libc crate.
        .skip_roundtrip(|_| true)
        .generate_files(bindings, "all.rs");
}
