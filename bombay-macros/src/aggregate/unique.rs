//! `#[unique]`: a method that returns the values which an instance holds, and the constant that stands for its rule.

use proc_macro2::TokenStream;
use quote::{quote, quote_spanned};
use syn::{Expr, Type, parse_quote};

use crate::common::arguments::{Arguments, Value};
use crate::common::at;
use crate::common::block::{Block, Method};
use crate::common::errors::Errors;
use crate::common::names::{last_segment, personal_content, type_arguments, ungroup};
use crate::common::signature::{ExpectedSignature, Passed, Returns};

pub struct Unique {
    method: Method,
    options: Options,
}

#[derive(Default)]
struct Options {
    refusal: Option<Expr>,
    with: Option<Expr>,
    version: Option<Expr>,
}

impl Arguments for Options {
    const KEYS: &'static [&'static str] = &["refusal", "with", "version"];

    fn set(&mut self, key: &str, value: &Value<'_>) -> syn::Result<()> {
        match key {
            "refusal" => self.refusal = value.code()?,
            "with" => self.with = value.code()?,
            _ => self.version = Some(value.equals()?),
        }
        Ok(())
    }
}

impl Unique {
    pub fn read(method: Method, errors: &mut Errors) -> Self {
        Self { options: Options::read(method.arguments.clone(), errors), method }
    }

    pub fn validate(&mut self, errors: &mut Errors) {
        let expected = ExpectedSignature {
            receiver: Some(Passed::Shared),
            because: "it only reads the state",
            parameters: &[],
            returns: Returns::Something,
            example: "(&self) -> Option<&Value>",
        };
        expected.check(&mut self.method, errors);
        if let output @ Type::ImplTrait(_) = self.method.output() {
            errors.add(
                output,
                format!("`{}` must name the type that it returns; collect into a `Vec`", self.method.name()),
            );
            self.method.is_valid = false;
        }
        if let Some(closure @ Expr::Closure(_)) = self.options.refusal.as_ref().filter(|_| self.is_personal()) {
            errors.add(
                closure,
                "a refusal cannot be made from a personal value; name one without it, as in `Refusal::Taken`",
            );
            self.method.is_valid = false;
        }
        if self.options.refusal.is_none() {
            let (name, cure) = (self.method.name(), "write `#[unique(refusal = Refusal::Taken)]`");
            errors.missing(&self.method.marker, format!("`{name}` does not say how a taken value is refused; {cure}"));
            self.method.is_valid = false;
        }
    }

    fn is_personal(&self) -> bool {
        personal_content(&self.method.output()).is_some()
    }

    /// The constant of the rule, and its name. `value` is the checked alias of the values' type.
    fn constant(&self, value: &Type, is_list: bool) -> (TokenStream, syn::Ident) {
        let Self { method, options: Options { refusal, with, version } } = self;
        let (name, constant) = method.constant();
        let doc = format!(" The unique rule over the values of `{name}`.");
        let (call, version) = (method.call(&["__state"]), version.clone().unwrap_or_else(|| parse_quote!(1)));
        let is_personal = method.is_valid && self.is_personal();
        let list = if is_list || is_personal { call } else { quote!([#call]) };
        let values = match is_personal {
            true => quote_spanned!(at(&method.output())=> __bombay::value_tokens(&#list)),
            false => quote_spanned!(at(&method.output())=> __bombay::Rule::unique_values::<#value, _>(#list)),
        };
        let refusal = match refusal {
            refusal if is_personal => quote!(::core::option::Option::Some(#refusal)),
            Some(Expr::Closure(closure)) => quote!(__bombay::Rule::unique_refusal_by::<#value, _>(__value, #closure)),
            refusal => {
                quote!(__bombay::Rule::unique_refusal::<#value, <Self as __bombay::Target>::Refusal, _>(__value, #refusal))
            }
        };
        let (values, refusal) = (method.or_placeholder(values), method.or_placeholder(refusal));
        // The binding has a mismatch reported at the argument, and not as one of a hidden method.
        let with =
            with.as_ref().map(|with| quote!(.__with({ let __other: __bombay::Unique<_, #value> = #with; __other })));
        let personal = is_personal.then(|| quote!(.__personal()));
        let item = quote! {
            #[doc = #doc]
            #[allow(private_interfaces)]
            pub const #constant: __bombay::Unique<Self, #value> =
                __bombay::Unique::<Self, #value>::__new(#name, #version, |__state| #values, |__value| #refusal) #personal #with;
        };
        (item, constant)
    }
}

/// The type of the values that a method with this `output` holds, and whether it returns a collection of them.
fn value_type(output: &Type) -> (Type, bool) {
    if let Some(content) = personal_content(output) {
        return (content.clone(), true);
    }
    let owned = |ty: &Type| match referent(ty) {
        ty if last_segment(ty).is_some_and(|name| name.ident == "str") => parse_quote!(__bombay::String),
        ty => ty.clone(),
    };
    let is_collection =
        |name: &syn::PathSegment| ["Option", "Vec", "BTreeSet", "HashSet"].iter().any(|it| name.ident == it);
    match referent(output) {
        Type::Slice(slice) => (owned(&slice.elem), true),
        Type::Array(array) => (owned(&array.elem), true),
        ty => match type_arguments(ty).first().filter(|_| last_segment(ty).is_some_and(is_collection)) {
            Some(item) => (owned(item), true),
            None => (owned(ty), false),
        },
    }
}

fn referent(ty: &Type) -> &Type {
    if let Type::Reference(reference) = ungroup(ty) { ungroup(&reference.elem) } else { ungroup(ty) }
}

/// Returns the `impl` block with the rules' constants, and the constant `UNIQUE` of the `Aggregate` trait.
pub fn expand(block: &mut Block, rules: &[Unique]) -> (TokenStream, TokenStream) {
    if rules.is_empty() {
        return Default::default();
    }
    let constant = |(index, rule): (usize, &Unique)| {
        let (value, is_list) =
            if rule.method.is_valid { value_type(&rule.method.output()) } else { (Errors::unknown_type(), false) };
        rule.constant(&block.check(&format!("Unique{index}"), "key", &value), is_list)
    };
    let (constants, names): (Vec<_>, Vec<_>) = rules.iter().enumerate().map(constant).unzip();
    (
        block.with_constants(&constants),
        quote!(const UNIQUE: &'static [__bombay::UniqueRule<Self>] = &[#(Self::#names.__rule()),*];),
    )
}
