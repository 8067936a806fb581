//! Rewrites an item in the plain FFI types that cbindgen knows, and finds their C names.

use std::collections::HashMap;

use heck::ToSnakeCase;
use quote::{ToTokens, format_ident};
use syn::visit_mut::{self, VisitMut};
use syn::{GenericArgument, Ident, Item, PathArguments, Type, parse_quote};

use crate::Result;
use crate::source::{Crate, Wrapper, name_of};

/// Rust names and their C spellings.
pub type Renames = HashMap<String, String>;

/// `TaskGroup` is `xco_task_group_t`, and `StepFn` is `xco_step_fn`.
pub fn c_name(rust_name: &str) -> String {
    let suffix = if rust_name.ends_with("Fn") { "" } else { "_t" };
    format!("xco_{}{suffix}", rust_name.to_snake_case())
}

/// Lowers `item` in place. `renames` gains an entry for each atomic pointer.
pub fn lower(item: &mut Item, source: &Crate, renames: &mut Renames) -> Result<()> {
    let mut lowering = Lowering { source, renames, unknown: None };
    lowering.visit_item_mut(item);
    match lowering.unknown {
        Some(name) => {
            let advice = "list its file in a @topic, or rename it in cbindgen.toml";
            Err(format!("{} uses {name}, unknown to C: {advice}", name_of(item)).into())
        }
        None => Ok(()),
    }
}

struct Lowering<'a> {
    source: &'a Crate,
    renames: &'a mut Renames,
    unknown: Option<String>,
}

impl Lowering<'_> {
    /// What C sees beneath the outermost layer of `ty`, if it sees through that layer.
    fn peel(&mut self, ty: &Type) -> Option<Type> {
        let (name, arguments) = name_and_arguments(ty)?;
        if self.renames.contains_key(&name) {
            return None;
        }
        match (name.as_str(), arguments.as_slice()) {
            ("Cell" | "UnsafeCell" | "MaybeUninit" | "Option", [inner]) => Some(inner.clone()),
            ("NonNull", [target]) => Some(parse_quote!(*mut #target)),
            ("AtomicPtr", [target]) => {
                let (target, _) = name_and_arguments(target)?;
                let stand_in = format_ident!("AtomicPtrTo{target}");
                let spelling = format!("XCO__ATOMIC({} *)", c_name(&target));
                self.renames.insert(stand_in.to_string(), spelling);
                Some(parse_quote!(#stand_in))
            }
            // Primitives, and the C types of core::ffi and libc.
            _ if name.starts_with(char::is_lowercase) => None,
            _ => {
                let wrapper = self.source.wrappers.get(&name);
                if wrapper.is_none() {
                    self.unknown = Some(name);
                }
                Some(instantiate(wrapper?, &arguments))
            }
        }
    }
}

impl VisitMut for Lowering<'_> {
    fn visit_type_mut(&mut self, ty: &mut Type) {
        while let Some(inner) = self.peel(ty) {
            *ty = inner;
        }
        visit_mut::visit_type_mut(self, ty);
    }

    fn visit_block_mut(&mut self, body: &mut syn::Block) {
        body.stmts.clear();
    }

    fn visit_item_static_mut(&mut self, item: &mut syn::ItemStatic) {
        self.visit_type_mut(&mut item.ty);
    }

    /// An underscore marks a parameter that Rust does not use, which is no concern of the caller.
    fn visit_pat_ident_mut(&mut self, parameter: &mut syn::PatIdent) {
        if let Some(name) = parameter.ident.to_string().strip_prefix('_') {
            parameter.ident = Ident::new_raw(name, parameter.ident.span());
        }
    }
}

fn name_and_arguments(ty: &Type) -> Option<(String, Vec<Type>)> {
    let Type::Path(path) = ty else {
        return None;
    };
    let last = path.path.segments.last()?;
    let mut arguments = Vec::new();
    if let PathArguments::AngleBracketed(list) = &last.arguments {
        for argument in &list.args {
            if let GenericArgument::Type(ty) = argument {
                arguments.push(ty.clone());
            }
        }
    }
    Some((last.ident.to_string(), arguments))
}

fn instantiate(wrapper: &Wrapper, arguments: &[Type]) -> Type {
    struct Substitution<'a>(HashMap<String, &'a Type>);

    impl VisitMut for Substitution<'_> {
        fn visit_type_mut(&mut self, ty: &mut Type) {
            match self.0.get(&ty.to_token_stream().to_string()) {
                Some(&argument) => *ty = argument.clone(),
                None => visit_mut::visit_type_mut(self, ty),
            }
        }
    }

    let parameters = wrapper.generics.type_params();
    let names = parameters.map(|parameter| parameter.ident.to_string());
    let mut inner = wrapper.inner.clone();
    Substitution(names.zip(arguments).collect()).visit_type_mut(&mut inner);
    inner
}
