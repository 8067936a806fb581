//! A header's skeleton: C that is copied as it stands, and directives, one to a line.
//!
//! | Directive | Effect |
//! |---|---|
//! | `@topic FILE...` | The first file's `//!` comment, title first, then each file's items |
//! | `@heading TITLE` | A heading for hand-written C |
//! | `@contents` | The titles of the topics, as lines of a comment |
//! | `@include FILE` | A hand-written fragment that lies beside the template |
//! | `@version` | The definition of `XCO_VERSION` |
//! | `@omit NAME...` | These Rust items are declared by hand, or not at all |
//! | `@# ...` | A remark for whoever edits the template |

use std::path::Path;

use crate::declare::Declarer;
use crate::{Result, comment, files_under, read};

pub struct Template {
    pub header_name: String,
    pub omitted: Vec<String>,
    parts: Vec<Part>,
}

enum Part {
    Text(String),
    Topic(Vec<String>),
    Heading(String),
    Contents,
    Version,
}

impl Template {
    pub fn load_all(directory: &Path) -> Result<Vec<Self>> {
        let paths = files_under(directory, "in")?;
        paths.iter().map(|path| Self::load(path)).collect()
    }

    fn load(path: &Path) -> Result<Self> {
        let words = |text: &str| text.split_whitespace().map(String::from).collect();
        let mut parts = Vec::new();
        let mut omitted = Vec::new();
        for line in read(path)?.lines() {
            let (directive, rest) = line.split_once(' ').unwrap_or((line, ""));
            match directive {
                "@topic" if !rest.is_empty() => parts.push(Part::Topic(words(rest))),
                "@heading" => parts.push(Part::Heading(rest.into())),
                "@contents" => parts.push(Part::Contents),
                "@version" => parts.push(Part::Version),
                "@include" => parts.push(Part::Text(read(&path.with_file_name(rest))?)),
                "@omit" => omitted.extend::<Vec<_>>(words(rest)),
                "@#" => {}
                _ if directive.starts_with('@') => {
                    return Err(format!("{}: bad directive {directive}", path.display()).into());
                }
                _ => parts.push(Part::Text(format!("{line}\n"))),
            }
        }
        let stem = path.file_stem().unwrap_or_default();
        Ok(Self { header_name: stem.to_string_lossy().into(), omitted, parts })
    }

    /// The source files that the topics name.
    pub fn files(&self) -> impl Iterator<Item = &String> {
        self.topics().flatten()
    }

    /// Each hand-written `typedef struct TAG NAME;`, as `(NAME, TAG)`.
    pub fn struct_tags(&self) -> impl Iterator<Item = (&str, &str)> {
        let texts = self.parts.iter().filter_map(|part| match part {
            Part::Text(text) => Some(text),
            _ => None,
        });
        texts.flat_map(|text| text.lines()).filter_map(|line| {
            let (tag, rest) = line.strip_prefix("typedef struct ")?.split_once(' ')?;
            let (name, _) = rest.split_once(';')?;
            Some((name.trim(), tag))
        })
    }

    pub fn expand(&self, declarer: &Declarer) -> Result<String> {
        let mut header = String::new();
        for part in &self.parts {
            match part {
                Part::Text(text) => header += text,
                Part::Contents => header += &self.contents(declarer),
                Part::Version => {
                    header += &format!("#define XCO_VERSION {}\n", declarer.versions.number)
                }
                Part::Heading(title) => header += &comment::heading(title),
                Part::Topic(files) => {
                    header += &comment::heading(declarer.title(files));
                    for block in declarer.topic(files)? {
                        header += &format!("\n{block}");
                    }
                }
            }
        }
        Ok(header)
    }

    fn topics(&self) -> impl Iterator<Item = &Vec<String>> {
        self.parts.iter().filter_map(|part| match part {
            Part::Topic(files) => Some(files),
            _ => None,
        })
    }

    /// The titles in three columns, to be read downwards.
    fn contents(&self, declarer: &Declarer) -> String {
        let titles: Vec<_> = self.topics().map(|files| declarer.title(files)).collect();
        let rows = titles.len().div_ceil(3);
        let mut text = String::new();
        for row in 0..rows {
            let cells = titles.iter().skip(row).step_by(rows);
            let line: String = cells.map(|title| format!("{title:30}")).collect();
            text += &format!(" *     {}\n", line.trim_end());
        }
        text
    }
}
