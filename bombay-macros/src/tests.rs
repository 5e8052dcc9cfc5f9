//! Snapshots of each macro's expansion, which the book includes, and tests that half-typed input survives a macro.

use std::fs;
use std::path::Path;

use proc_macro2::TokenStream;
use quote::{ToTokens, quote};
use syn::visit_mut::{self, VisitMut};
use syn::{Item, Stmt};

type AttributeMacro = fn(&TokenStream, TokenStream) -> TokenStream;

const ATTRIBUTE_MACROS: [(&str, AttributeMacro); 6] = [
    ("aggregate", crate::aggregate::attribute),
    ("saga", crate::saga::attribute),
    ("effects", crate::effects::attribute),
    ("workflow", crate::workflow::attribute),
    ("projection", crate::projection::attribute),
    ("command_bus", |arguments, item| crate::bus::attribute(arguments.clone(), item)),
];

#[test]
fn each_macro_expands_as_the_book_shows() {
    let folder = Path::new(env!("CARGO_MANIFEST_DIR")).join("expansions");
    for name in [
        "msg",
        "key",
        "event",
        "aggregate",
        "saga",
        "reactor",
        "effects",
        "workflow",
        "projection",
        "indexed",
        "command_bus",
    ] {
        let source = fs::read_to_string(folder.join(name).with_extension("rs")).unwrap();
        let mut expansion = syn::parse2(expand(syn::parse_str(&source).unwrap())).unwrap();
        UnwrapWithEngine.visit_file_mut(&mut expansion);
        insta::with_settings!({ snapshot_path => &folder, prepend_module_to_snapshot => false, omit_expression => true }, {
            insta::assert_snapshot!(name, prettyplease::unparse(&expansion));
        });
    }
}

#[test]
fn an_item_that_does_not_parse_is_kept_beside_the_error() {
    for (name, attribute) in ATTRIBUTE_MACROS {
        let output = attribute(&quote!(), quote!(impl Fine { fn pay(&self, command:) -> })).to_string();
        assert!(output.starts_with("impl Fine { fn pay (& self , command :) -> }"), "{name}: {output}");
        assert_eq!(output.matches("compile_error").count(), 1, "{name}: {output}");
    }
}

#[test]
fn an_item_with_half_typed_arguments_is_kept_beside_the_error() {
    for (name, attribute) in ATTRIBUTE_MACROS {
        let (item, kept) = match name {
            "command_bus" => ("struct Office;", "struct Office"),
            "workflow" => ("async fn dun(flow: Flow<Dun>, fine: u8) -> Result<(), Failed> { half. }", "async fn dun"),
            _ => ("impl Fine { fn helper() { half. } }", "impl Fine { fn helper () { half . } }"),
        };
        let output = attribute(&quote!(crate =), item.parse().unwrap()).to_string();
        assert!(output.starts_with(kept), "{name}: {output}");
        assert_eq!(output.matches("compile_error").count(), 1, "{name}: {output}");
    }
}

/// Runs the macro that the item's first attribute names.
fn expand(mut item: Item) -> TokenStream {
    let first = match &mut item {
        Item::Enum(item) => item.attrs.remove(0),
        Item::Fn(item) => item.attrs.remove(0),
        Item::Impl(item) => item.attrs.remove(0),
        Item::Struct(item) => item.attrs.remove(0),
        _ => panic!("no macro takes this item"),
    };
    let (arguments, item) = (&first.meta.require_list().unwrap().tokens, item.into_token_stream());
    match ATTRIBUTE_MACROS.iter().find(|(name, _)| first.path().is_ident(name)) {
        Some((_, attribute)) => attribute(arguments, item),
        None => match arguments.to_string().as_str() {
            "Msg" => crate::msg::derive(item),
            "Key" => crate::key::derive(item),
            "Indexed" => crate::indexed::derive(item),
            _ => crate::event::derive(item),
        },
    }
}

/// Replaces each `with_engine!` call with its contents, because the formatter leaves the inside of a macro call alone.
struct UnwrapWithEngine;

impl VisitMut for UnwrapWithEngine {
    fn visit_stmt_mut(&mut self, statement: &mut Stmt) {
        if let Stmt::Macro(call) = statement
            && call.mac.path.segments.last().is_some_and(|name| name.ident == "with_engine")
        {
            *statement = call.mac.parse_body().unwrap();
        }
        visit_mut::visit_stmt_mut(self, statement);
    }
}
