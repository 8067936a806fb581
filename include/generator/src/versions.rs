//! The version in `Cargo.toml`, and the version that brought each function.

use std::collections::HashMap;
use std::path::Path;

use crate::{Result, read};

/// A call of the first release needs no remark.
const FIRST: &str = "1.0.0";

pub struct Versions {
    /// As `XCO_VERSION` has it.
    pub number: u32,
    since: HashMap<String, String>,
}

impl Versions {
    pub fn load(root: &Path) -> Result<Self> {
        let manifest = read(&root.join("Cargo.toml"))?;
        let version = manifest.lines().find_map(|line| line.strip_prefix("version = "));
        let mut parts = version.ok_or("Cargo.toml has no version")?.trim_matches('"').split('.');
        let number = parts.try_fold(0, |sum, part| part.parse().map(|it: u32| sum * 100 + it))?;

        let (list, mut since, mut current) =
            (read(&root.join("include/since.txt"))?, HashMap::new(), FIRST);
        for line in list.lines().filter(|line| !line.starts_with('#')) {
            match line.split(' ').collect::<Vec<_>>()[..] {
                ["version", version, _] => current = version,
                _ if current == FIRST => {}
                _ => _ = since.insert(line.into(), current.trim_end_matches(".0").into()),
            }
        }
        Ok(Self { number, since })
    }

    /// The sentence that ends a function's comment, if it is newer than the first release.
    pub fn remark_for(&self, name: &str) -> Option<String> {
        self.since.get(name).map(|version| format!(" Since {version}."))
    }
}
