//! Finds what C sees in the crate's source.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

use quote::ToTokens;
use syn::{Attribute, Generics, Item, Type, Visibility};

use crate::template::Template;
use crate::{Result, files_under, read};

#[derive(Default)]
pub struct Crate {
    /// The files that a topic names, by their path from the root.
    pub files: BTreeMap<String, File>,
    /// The names of the types that have a C name.
    pub c_types: BTreeSet<String>,
    /// The aliases and `repr(transparent)` structs that C sees through.
    pub wrappers: BTreeMap<String, Wrapper>,
}

pub struct File {
    pub title: String,
    pub introduction: Vec<String>,
    pub items: Vec<Item>,
}

pub struct Wrapper {
    pub generics: Generics,
    pub inner: Type,
}

impl File {
    fn new(attributes: &[Attribute], items: Vec<Item>) -> Self {
        let mut lines = doc_lines(attributes).into_iter();
        let title = lines.next().unwrap_or_default().trim().trim_end_matches('.').into();
        let introduction = lines.skip_while(String::is_empty).collect();
        Self { title, introduction, items }
    }
}

impl Crate {
    pub fn load(root: &Path, templates: &[Template]) -> Result<Self> {
        let listed: BTreeSet<_> = templates.iter().flat_map(Template::files).collect();
        let omitted: BTreeSet<_> = templates.iter().flat_map(|each| &each.omitted).collect();
        let mut this = Self::default();

        for path in files_under(&root.join("src"), "rs")? {
            let file_name = path.strip_prefix(root)?.to_string_lossy().into_owned();
            let syntax =
                syn::parse_file(&read(&path)?).map_err(|error| format!("{file_name}: {error}"))?;
            let is_listed = listed.contains(&file_name);
            let mut items = Vec::new();

            for item in syntax.items {
                let name = name_of(&item);
                if is_export(&item) && !is_listed && !omitted.contains(&name) {
                    let advice = "add the file to a @topic in include/templates/";
                    return Err(format!("{file_name} exports {name}: {advice}").into());
                }
                if is_listed && is_seen_by_c(&item) && !omitted.contains(&name) {
                    if matches!(item, Item::Struct(_) | Item::Enum(_) | Item::Type(_)) {
                        this.c_types.insert(name);
                    }
                    items.push(item);
                } else if let Some(wrapper) = as_wrapper(&item) {
                    this.wrappers.insert(name, wrapper);
                }
            }
            if is_listed {
                this.files.insert(file_name, File::new(&syntax.attrs, items));
            }
        }

        match listed.iter().find(|name| !this.files.contains_key(**name)) {
            Some(name) => Err(format!("a @topic names {name}, which does not exist").into()),
            None => Ok(this),
        }
    }
}

pub fn name_of(item: &Item) -> String {
    match item {
        Item::Const(item) => item.ident.to_string(),
        Item::Enum(item) => item.ident.to_string(),
        Item::Fn(item) => item.sig.ident.to_string(),
        Item::Static(item) => item.ident.to_string(),
        Item::Struct(item) => item.ident.to_string(),
        Item::Type(item) => item.ident.to_string(),
        _ => String::new(),
    }
}

/// Whether one of the attributes has `word` in it, outside a doc comment.
pub fn mentions(attributes: &[Attribute], word: &str) -> bool {
    let mut others = attributes.iter().filter(|each| !each.path().is_ident("doc"));
    others.any(|attribute| {
        let text = attribute.meta.to_token_stream().to_string();
        identifiers(&text).any(|found| found == word)
    })
}

pub fn identifiers(text: &str) -> impl Iterator<Item = &str> {
    text.split(|c: char| !c.is_ascii_alphanumeric() && c != '_')
}

fn doc_lines(attributes: &[Attribute]) -> Vec<String> {
    let docs = attributes.iter().filter(|each| each.path().is_ident("doc"));
    docs.filter_map(|attribute| {
        let value = &attribute.meta.require_name_value().ok()?.value;
        let literal: syn::LitStr = syn::parse2(value.to_token_stream()).ok()?;
        Some(literal.value())
    })
    .collect()
}

fn is_export(item: &Item) -> bool {
    let attributes = match item {
        Item::Fn(item) => &item.attrs,
        Item::Static(item) => &item.attrs,
        _ => return false,
    };
    mentions(attributes, "no_mangle") && name_of(item).starts_with("xco_")
}

fn is_seen_by_c(item: &Item) -> bool {
    let public = |visibility: &Visibility| matches!(visibility, Visibility::Public(_));
    match item {
        Item::Const(item) => public(&item.vis) && item.ident.to_string().starts_with("XCO_"),
        Item::Enum(item) => public(&item.vis) && mentions(&item.attrs, "C"),
        Item::Struct(item) => public(&item.vis) && mentions(&item.attrs, "C"),
        Item::Type(item) => public(&item.vis) && item.generics.params.is_empty(),
        _ => is_export(item),
    }
}

fn as_wrapper(item: &Item) -> Option<Wrapper> {
    let (generics, inner) = match item {
        Item::Type(item) => (&item.generics, &*item.ty),
        Item::Struct(item) if mentions(&item.attrs, "transparent") => {
            (&item.generics, &item.fields.iter().next()?.ty)
        }
        _ => return None,
    };
    Some(Wrapper { generics: generics.clone(), inner: inner.clone() })
}
