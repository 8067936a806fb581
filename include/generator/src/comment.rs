//! Turns Rust doc comments into C comments.

use crate::lower::Renames;

const WIDTH: usize = 100;

pub fn heading(title: &str) -> String {
    let rule_length = WIDTH - "/* ----  */".len();
    format!("\n/* ---- {:-<rule_length$} */\n", format!("{title} "))
}

/// Renders each run of `//` lines in cbindgen's output, and drops its blank lines.
pub fn restyle(code: &str, renames: &Renames) -> String {
    let mut output = String::new();
    let mut markdown = Vec::new();
    for line in code.lines() {
        let content = line.trim_start();
        if let Some(text) = content.strip_prefix("//") {
            markdown.push(text.to_owned());
        } else if !content.is_empty() {
            output += &render(&markdown, &line[..line.len() - content.len()], renames);
            output += &format!("{line}\n");
            markdown.clear();
        }
    }
    output
}

/// A C comment with the part of `markdown` that is for users; empty if there is none.
pub fn render(markdown: &[String], indent: &str, renames: &Renames) -> String {
    let width = WIDTH - indent.len() - "/*  */".len();
    let mut lines = Vec::new();
    for block in parse(markdown) {
        match block {
            Block::Verbatim(line) => lines.push(line),
            Block::Prose { text, hang } => lines.extend(wrap(&plain(&text, renames), width, hang)),
        }
    }
    lines.dedup_by(|a, b| a.is_empty() && b.is_empty());
    lines.pop_if(|line| line.is_empty());

    let mut comment = String::new();
    for (index, line) in lines.iter().enumerate() {
        let opening = if index == 0 { "/*" } else { " *" };
        let closing = if index + 1 == lines.len() { " */" } else { "" };
        comment += format!("{indent}{opening} {line}{closing}").trim_end();
        comment += "\n";
    }
    comment
}

enum Block {
    Verbatim(String),
    /// A paragraph or list item, whose later lines are indented by `hang`.
    Prose {
        text: String,
        hang: usize,
    },
}

fn parse(markdown: &[String]) -> Vec<Block> {
    let mut blocks = Vec::new();
    let mut in_code = false;
    for line in markdown {
        let line = line.strip_prefix(' ').unwrap_or(line);
        if line.starts_with("```") {
            in_code = !in_code;
        } else if in_code {
            // C comments do not nest.
            let code = line.replace("/*", "//").replace("*/", "");
            blocks.push(Block::Verbatim(format!("    {code}").trim_end().into()));
        } else if line == "# Implementation" {
            break;
        } else if let Some(title) = line.strip_prefix("# ") {
            let label = if title == "Safety" { "Requires" } else { title };
            let text = format!("{label}:");
            blocks.push(Block::Prose { text, hang: 0 });
        } else if line.is_empty() || line.starts_with('|') || names_a_version(line) {
            blocks.push(Block::Verbatim(line.into()));
        } else {
            add_prose(&mut blocks, line);
        }
    }
    blocks
}

/// "Since 1.1." keeps a line to itself.
fn names_a_version(line: &str) -> bool {
    line.strip_prefix("Since ").is_some_and(|it| it.chars().all(|c| c.is_ascii_digit() || c == '.'))
}

fn add_prose(blocks: &mut Vec<Block>, line: &str) {
    let hang = list_marker_width(line);
    match blocks.last_mut() {
        Some(Block::Prose { text, .. }) if hang == 0 && text == "Requires:" => {
            *text += &format!(" {}", uncapitalise(line));
        }
        Some(Block::Prose { text, .. }) if hang == 0 => *text += &format!(" {line}"),
        _ => blocks.push(Block::Prose { text: line.into(), hang }),
    }
}

/// Lowers the capital that starts a sentence, but not that of `NULL`.
fn uncapitalise(line: &str) -> String {
    match line.split_at_checked(1) {
        Some((first, rest)) if !rest.starts_with(char::is_uppercase) => first.to_lowercase() + rest,
        _ => line.into(),
    }
}

/// The width of a leading `- ` or `1. `, or 0.
fn list_marker_width(line: &str) -> usize {
    let marker = line.split(' ').next().unwrap_or_default();
    let number = marker.strip_suffix('.').map(str::parse::<u8>);
    if marker == "-" || number.is_some_and(|number| number.is_ok()) { marker.len() + 1 } else { 0 }
}

/// Drops links, spells types as C does, and keeps backticks only where code could pass for prose.
fn plain(text: &str, renames: &Renames) -> String {
    let mut output = String::new();
    let mut rest = text;
    while let Some((before, tail)) = rest.split_once('`')
        && let Some((code, after)) = tail.split_once('`')
    {
        rest = after;
        match (before.strip_suffix('['), after.strip_prefix(']')) {
            (Some(before), Some(after)) => {
                output += before;
                let target = after.strip_prefix('(').and_then(|s| s.split_once(')'));
                rest = target.map_or(after, |(_, after_target)| after_target);
            }
            _ => output += before,
        }
        let code = renames.get(code).map_or(code, String::as_str);
        if is_evidently_code(code) {
            output += code;
        } else {
            output += &format!("`{code}`");
        }
    }
    output + rest
}

fn is_evidently_code(code: &str) -> bool {
    let is_constant = code.len() > 1 && !code.contains(|c: char| c.is_lowercase() || c == ' ');
    is_constant || code.starts_with("xco_") || matches!(code, "true" | "false")
}

fn wrap(text: &str, width: usize, hang: usize) -> Vec<String> {
    let mut lines: Vec<String> = Vec::new();
    for word in text.split_whitespace() {
        match lines.last_mut() {
            Some(line) if line.len() + 1 + word.len() <= width => *line += &format!(" {word}"),
            Some(_) => lines.push(format!("{:hang$}{word}", "")),
            None => lines.push(word.into()),
        }
    }
    lines
}
