//! Turns a topic's items into C declarations.
//!
//! cbindgen sorts its output by kind. It gets one item at a time here, so that the header keeps
//! the order of the source.

use std::collections::HashMap;
use std::fs;

use cbindgen::Config;
use quote::ToTokens;
use syn::{Attribute, Expr, Item, ItemConst, parse_quote};

use crate::lower::{Renames, c_name, lower};
use crate::source::{Crate, identifiers, name_of};
use crate::template::Template;
use crate::versions::Versions;
use crate::{Result, comment};

/// The name of a made-up enum that loses its name on the way to C.
const ANONYMOUS: &str = "Anonymous";

pub struct Declarer<'a> {
    config: &'a Config,
    source: &'a Crate,
    pub versions: Versions,
    renames: Renames,
    /// The tag of each struct that a template declares ahead, by its typedef name.
    tags: HashMap<&'a str, &'a str>,
}

struct Declaration {
    name: String,
    /// As cbindgen wrote it: doc comments are still Markdown behind `//`.
    text: String,
}

impl<'a> Declarer<'a> {
    pub fn new(
        config: &'a Config,
        source: &'a Crate,
        templates: &'a [Template],
        versions: Versions,
    ) -> Self {
        let types = source.c_types.iter();
        let mut renames: Renames = types.map(|name| (name.clone(), c_name(name))).collect();
        renames.extend(config.export.rename.clone());
        Self {
            config,
            source,
            versions,
            renames,
            tags: templates.iter().flat_map(Template::struct_tags).collect(),
        }
    }

    pub fn title(&self, file_names: &[String]) -> &str {
        &self.source.files[&file_names[0]].title
    }

    /// The topic's introduction, then its declarations.
    pub fn topic(&self, file_names: &[String]) -> Result<Vec<String>> {
        let files: Vec<_> = file_names.iter().map(|n| &self.source.files[n]).collect();
        let mut pending = Vec::new();
        for file in &files {
            for item in gather_enumerators(&file.items) {
                pending.push(self.declare(item)?);
            }
        }
        let mut ordered = Vec::new();
        while !pending.is_empty() {
            self.place(0, &mut pending, &mut ordered);
        }

        let mut blocks = vec![comment::render(&files[0].introduction, "", &self.renames)];
        for declaration in ordered {
            blocks.push(comment::restyle(&declaration.text, &self.renames));
        }
        blocks.retain(|block| !block.is_empty());
        Ok(blocks)
    }

    /// Moves `pending[index]` to `ordered`, behind the pending types that it needs.
    fn place(&self, index: usize, pending: &mut Vec<Declaration>, ordered: &mut Vec<Declaration>) {
        let this = pending.remove(index);
        while let Some(index) = pending.iter().position(|other| self.needs(&this, other)) {
            self.place(index, pending, ordered);
        }
        ordered.push(this);
    }

    fn needs(&self, user: &Declaration, other: &Declaration) -> bool {
        let has_tag = self.tags.contains_key(other.name.as_str());
        let pointer = format!("{} *", other.name);
        let code = user.text.lines().filter(|line| !line.contains("//"));
        code.filter(|line| !(has_tag && line.contains(&pointer)))
            .any(|line| identifiers(line).any(|word| word == other.name))
    }

    fn declare(&self, mut item: Item) -> Result<Declaration> {
        let rust_name = name_of(&item);
        let name = self.renames.get(&rust_name).unwrap_or(&rust_name).clone();

        if let (Item::Fn(function), Some(remark)) = (&mut item, self.versions.remark_for(&name)) {
            let is_for_us =
                |it: &Attribute| it.to_token_stream().to_string().contains("# Implementation");
            let place = function.attrs.iter().position(is_for_us).unwrap_or(function.attrs.len());
            function.attrs.insert(place, parse_quote!(#[doc = #remark]));
        }

        let mut config = self.config.clone();
        config.export.rename = self.renames.clone();
        config.export.include = vec![rust_name.clone()];
        lower(&mut item, self.source, &mut config.export.rename)?;

        let text = run_cbindgen(config, &item)?;
        if text.trim().is_empty() {
            return Err(format!("cbindgen cannot express {rust_name}").into());
        }
        let text = self.respell(&name, &text);
        Ok(Declaration { name, text })
    }

    /// Applies what cbindgen has no setting for.
    fn respell(&self, name: &str, text: &str) -> String {
        let mut text = text.replace("#if defined(XCO_MT)", "#ifdef XCO_MT");
        text = text.replace("\n#endif\n    ;", ";\n#endif");
        text = text.replace("#endif\n#ifdef XCO_MT\n", "");
        text = text.replace(" private_;", " priv[XCO_SIZE];");
        let typedef_end = format!("}} {name};");
        if name == ANONYMOUS {
            text = text.replace("typedef enum", "enum");
            text = text.replace(&typedef_end, "};");
        } else if let Some(tag) = self.tags.get(name) {
            text = text.replace("typedef struct {", &format!("struct {tag} {{"));
            text = text.replace(&typedef_end, "};");
        }
        text
    }
}

fn run_cbindgen(config: Config, item: &Item) -> Result<String> {
    let directory = tempfile::tempdir()?;
    let path = directory.path().join("item.rs");
    fs::write(&path, item.to_token_stream().to_string())?;
    let builder = cbindgen::Builder::new().with_config(config).with_src(path);
    let mut output = Vec::new();
    builder.generate()?.write(&mut output);
    Ok(String::from_utf8(output)?)
}

/// Makes one anonymous enum of each run of plain numbers that have the same type. Sizes, and
/// constants with any other kind of value, are left to become macros.
fn gather_enumerators(items: &[Item]) -> Vec<Item> {
    let runs = items.chunk_by(|a, b| match (as_enumerator(a), as_enumerator(b)) {
        (Some(a), Some(b)) => type_of(a) == type_of(b),
        _ => false,
    });
    runs.map(|run| {
        let constants: Vec<_> = run.iter().filter_map(as_enumerator).collect();
        if constants.is_empty() {
            return run[0].clone();
        }
        let variants = constants.iter().map(|constant| -> syn::Variant {
            let (attributes, name, value) = (&constant.attrs, &constant.ident, &constant.expr);
            parse_quote!(#(#attributes)* #name = #value)
        });
        let name = quote::format_ident!("{ANONYMOUS}");
        parse_quote!(#[repr(C)] pub enum #name { #(#variants),* })
    })
    .collect()
}

fn as_enumerator(item: &Item) -> Option<&ItemConst> {
    let Item::Const(constant) = item else {
        return None;
    };
    let is_number = matches!(*constant.expr, Expr::Lit(_));
    (is_number && type_of(constant) != "Size").then_some(constant)
}

fn type_of(constant: &ItemConst) -> String {
    constant.ty.to_token_stream().to_string()
}
