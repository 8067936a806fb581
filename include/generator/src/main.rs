//! Writes `include/NAME.h` for each template `include/templates/NAME.h.in`.
//!
//! Usage: `xco-header [--check] [ROOT]`. With `--check` it writes nothing, and fails if a header
//! is stale. The templates' directives are described in [`template`].

mod comment;
mod declare;
mod lower;
mod source;
mod template;
mod versions;

use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::{env, fs};

use declare::Declarer;
use source::Crate;
use template::Template;
use versions::Versions;

type Result<T> = std::result::Result<T, Box<dyn std::error::Error>>;

fn main() -> ExitCode {
    let mut check = false;
    let mut root = Path::new(env!("CARGO_MANIFEST_DIR")).join("../..");
    for argument in env::args().skip(1) {
        if argument == "--check" {
            check = true;
        } else if argument.starts_with('-') {
            eprintln!("usage: xco-header [--check] [ROOT]");
            return ExitCode::from(2);
        } else {
            root = argument.into();
        }
    }
    match generate(&root, check) {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            eprintln!("xco-header: {error}");
            ExitCode::FAILURE
        }
    }
}

fn generate(root: &Path, check: bool) -> Result<()> {
    let config = cbindgen::Config::from_file(root.join("cbindgen.toml"))?;
    let templates = Template::load_all(&root.join("include/templates"))?;
    let source = Crate::load(root, &templates)?;
    let declarer = Declarer::new(&config, &source, &templates, Versions::load(root)?);

    for template in &templates {
        let header = template.expand(&declarer)?;
        let name = format!("include/{}", template.header_name);
        let path = root.join(&name);
        if fs::read_to_string(&path).is_ok_and(|current| current == header) {
            continue;
        }
        if check {
            return Err(format!("{name} is stale: run `make header`").into());
        }
        fs::write(path, header)?;
        println!("wrote {name}");
    }
    Ok(())
}

fn read(path: &Path) -> Result<String> {
    fs::read_to_string(path).map_err(|error| format!("{}: {error}", path.display()).into())
}

/// The files below `directory` that have this extension, sorted.
fn files_under(directory: &Path, extension: &str) -> Result<Vec<PathBuf>> {
    let mut files = Vec::new();
    for entry in fs::read_dir(directory)? {
        let path = entry?.path();
        if path.is_dir() {
            files.extend(files_under(&path, extension)?);
        } else if path.extension().is_some_and(|found| found == extension) {
            files.push(path);
        }
    }
    files.sort();
    Ok(files)
}
