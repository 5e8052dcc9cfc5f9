//! `#[blobs]`: a method that returns the blobs which an instance holds, and the constant that stands for their kind.

use proc_macro2::TokenStream;
use quote::{quote, quote_spanned};
use syn::{Expr, Ident, LitStr, Path};

use crate::common::arguments::{Arguments, Value};
use crate::common::at;
use crate::common::block::{Block, Method};
use crate::common::errors::Errors;
use crate::common::signature::{ExpectedSignature, Passed, Returns};

pub struct Blobs {
    method: Method,
    options: Options,
}

#[derive(Default)]
struct Options {
    name: Option<LitStr>,
    max_bytes: Option<Expr>,
    types: Option<Expr>,
    outcome: Option<Path>,
}

impl Arguments for Options {
    const KEYS: &'static [&'static str] = &["name", "max_bytes", "types", "outcome"];

    fn set(&mut self, key: &str, value: &Value<'_>) -> syn::Result<()> {
        match key {
            "name" => self.name = Some(value.equals()?),
            "max_bytes" => self.max_bytes = value.code()?,
            "types" => self.types = Some(value.equals()?),
            _ => self.outcome = value.code()?,
        }
        Ok(())
    }
}

impl Blobs {
    pub fn read(method: Method, errors: &mut Errors) -> Self {
        Self { options: Options::read(method.arguments.clone(), errors), method }
    }

    pub fn validate(&mut self, errors: &mut Errors) {
        let expected = ExpectedSignature {
            receiver: Some(Passed::Shared),
            because: "it only reads the state",
            parameters: &[],
            returns: Returns::Something,
            example: "(&self) -> &[Blob]",
        };
        expected.check(&mut self.method, errors);
        let name = self.method.name();
        let lack = match &self.options {
            Options { max_bytes: None, .. } => "how large a file may be; add `max_bytes = ..`",
            Options { outcome: None, .. } => {
                "by which command it hears of an upload; add `outcome = UploadEnded`, for a `struct UploadEnded(Blob)`"
            }
            Options { types: Some(single @ Expr::Lit(_)), .. } => {
                errors.add(single, format!("`types` takes a list; write `types = [{}]`", quote!(#single)));
                return self.method.is_valid = false;
            }
            _ => return,
        };
        errors.missing(&self.method.marker, format!("`{name}` does not say {lack}"));
        self.method.is_valid = false;
    }

    /// The constant of the kind, and its name.
    fn constant(&self) -> (TokenStream, Ident) {
        let Self { method, options: Options { name, max_bytes, types, outcome } } = self;
        let (own_name, constant) = method.constant();
        let doc = format!(" The kind of blob that `{own_name}` lists.");
        let (name, call) = (name.as_ref().map_or(own_name, LitStr::value), method.call(&["__state"]));
        let types = types.as_ref().map_or(quote!(&[]), |types| quote_spanned!(at(types)=> &#types));
        let list = quote_spanned!(at(&method.output())=> __bombay::Rule::blobs(#call, __all));
        let is_handled = quote_spanned!(at(outcome)=> __bombay::Rule::command::<Self, #outcome>());
        let encode = quote_spanned!(at(outcome)=> |__blob| __bombay::encode_command(&#outcome(__blob)));
        let value = quote! {{
            #is_handled;
            __bombay::blobs::BlobKind::<Self>::__new::<#outcome>(
                #name,
                (#max_bytes, #types),
                |__state, __all| #list,
                #encode,
            )
        }};
        let value = if method.is_valid { value } else { Errors::unknown_value() };
        (quote!(#[doc = #doc] pub const #constant: __bombay::blobs::BlobKind<Self> = #value;), constant)
    }
}

/// Returns the `impl` block with the kinds' constants, and the list of them for the `Aggregate` trait.
pub fn expand(block: &Block, kinds: &[Blobs]) -> (TokenStream, Option<TokenStream>) {
    let (constants, names): (Vec<_>, Vec<_>) = kinds.iter().map(Blobs::constant).unzip();
    let list = quote!(const __BLOBS: &'static [__bombay::blobs::BlobKind<Self>] = &[#(Self::#names),*];);
    (block.with_constants(&constants), (!kinds.is_empty()).then_some(list))
}
