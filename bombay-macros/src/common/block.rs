//! An `impl` block whose methods are marked with their roles.

use proc_macro2::{Delimiter, Group, Ident, Span, TokenStream, TokenTree};
use quote::{ToTokens, quote};
use syn::{Attribute, FnArg, ImplItem, ImplItemFn, ItemImpl, Path, ReturnType, Signature, Type, parse_quote};

use super::arguments::inside;
use super::errors::Errors;
use super::names::{bare, text};
use super::{bombay, conditions};

/// Each marker, and the macros whose blocks take it.
const MARKERS: [(&str, &[&str]); 8] = [
    ("command", &["aggregate"]),
    ("query", &["aggregate"]),
    ("policy", &["aggregate"]),
    ("apply", &["aggregate", "saga"]),
    ("on", &["saga", "projection"]),
    ("deadline", &["saga"]),
    ("refused", &["saga"]),
    ("intent", &["saga"]),
];

pub struct Block {
    /// The user's block, without its markers.
    pub item: ItemImpl,
    methods: Vec<Method>,
}

pub struct Method {
    pub marker: Ident,
    pub arguments: TokenStream,
    pub docs: Vec<Attribute>,
    pub signature: Signature,
    /// Whether it can be called as its role requires. If not, that has been reported.
    pub is_sound: bool,
}

impl Block {
    /// `Err` holds the macro's whole output, where there is no block to work on.
    pub fn read(
        attribute: &str,
        arguments: &TokenStream,
        renamed: Option<&Path>,
        tokens: TokenStream,
        errors: &mut Errors,
    ) -> Result<Self, TokenStream> {
        let mut item = inherent_impl(attribute, tokens.clone()).map_err(|error| {
            [without_markers(tokens), error.into_compile_error()].into_iter().collect::<TokenStream>()
        })?;
        let (bombay, name) = (bombay(renamed), Ident::new(attribute, Span::call_site()));
        if let Some(both) = conditions::split(&item, &quote!(#[#bombay::#name(#arguments)])) {
            return Err(both);
        }
        let mut methods = Vec::new();
        for member in &mut item.items {
            match member {
                ImplItem::Fn(method) => methods.extend(take_markers(attribute, method, errors)),
                ImplItem::Const(constant) => {
                    for marker in constant.attrs.extract_if(.., |each| marker_of(each).is_some()) {
                        errors.add(marker, "this marks a method, and cannot stand on a constant");
                    }
                }
                _ => {}
            }
        }
        Ok(Self { item, methods })
    }

    pub fn has(&self, marker: &str) -> bool {
        self.methods.iter().any(|method| method.marker == marker)
    }

    pub fn take(&mut self, marker: &str) -> Vec<Method> {
        self.methods.extract_if(.., |method| method.marker == marker).collect()
    }

    /// The method with this marker, of which a block may have one.
    pub fn take_one(&mut self, marker: &str, errors: &mut Errors) -> Option<Method> {
        let mut all = self.take(marker).into_iter();
        let first = all.next()?;
        for second in all {
            let (owner, name) = (self.name(), first.name());
            errors.add(second.name(), format!("`{owner}` has two `#[{marker}]` methods; merge this one into `{name}`"));
        }
        Some(first)
    }

    pub fn name(&self) -> String {
        text(&self.item.self_ty)
    }

    /// The type given as the argument `key`, which `attribute` cannot do without.
    pub fn required(&self, given: Option<Type>, attribute: &str, key: &str, what: &str, errors: &mut Errors) -> Type {
        given.unwrap_or_else(|| {
            let message = format!("`{}` does not name {what}; add `{key} = ..` to `#[{attribute}(..)]`", self.name());
            errors.missing(&self.item.self_ty, message);
            Errors::unknown_type()
        })
    }

    /// `impl<..> Trait for Type where .. { body }`
    pub fn implement(&self, span: Span, name: impl ToTokens, body: impl ToTokens) -> TokenStream {
        let (owner, (parameters, _, bounds)) = (&self.item.self_ty, self.item.generics.split_for_impl());
        quote::quote_spanned! {span=>
            #[automatically_derived]
            impl #parameters #name for #owner #bounds { #body }
        }
    }

    /// The impl of `RunsOn`, for every bus that meets `needs`.
    pub fn runs_on(&self, needs: &[TokenStream], body: &TokenStream) -> TokenStream {
        let mut generics = self.item.generics.clone();
        generics.params.push(parse_quote!(__B: __bombay::wiring::CommandBus));
        generics
            .make_where_clause()
            .predicates
            .extend(needs.iter().map(|need| -> syn::WherePredicate { parse_quote!(#need) }));
        let (owner, (parameters, _, bounds)) = (&self.item.self_ty, generics.split_for_impl());
        quote! {
            __bombay::with_engine! {
                #[automatically_derived]
                impl #parameters __bombay::wiring::RunsOn<__B> for #owner #bounds { #body }
            }
        }
    }
}

impl Method {
    pub fn name(&self) -> &Ident {
        &self.signature.ident
    }

    /// The types of its parameters, apart from `self`.
    pub fn parameters(&self) -> impl Iterator<Item = &Type> {
        self.signature.inputs.iter().filter_map(|input| match input {
            FnArg::Typed(parameter) => Some(&*parameter.ty),
            FnArg::Receiver(_) => None,
        })
    }

    /// The type of its first parameter, without any `&`.
    pub fn subject(&self) -> Option<&Type> {
        self.parameters().next().map(|ty| match bare(ty) {
            Type::Reference(reference) => &*reference.elem,
            _ => ty,
        })
    }

    pub fn output(&self) -> Type {
        match &self.signature.output {
            ReturnType::Type(_, ty) => (**ty).clone(),
            ReturnType::Default => parse_quote!(()),
        }
    }

    /// A call with one argument for each of its inputs. A wrong type is reported at the input.
    pub fn call(&self, arguments: &[&str]) -> TokenStream {
        let inputs = self.signature.inputs.iter().zip(arguments);
        let arguments = inputs.map(|(input, argument)| match input {
            FnArg::Typed(parameter) => Ident::new(argument, super::at(&parameter.ty)),
            FnArg::Receiver(receiver) => Ident::new(argument, super::at(receiver)),
        });
        let name = self.name();
        quote::quote_spanned!(super::at(name)=> Self::#name(#(#arguments),*))
    }

    /// `body`, or for an unsound method something that compiles in its place.
    pub fn or_stand_in(&self, body: TokenStream) -> TokenStream {
        if self.is_sound {
            return body;
        }
        quote!(::core::unreachable!())
    }
}

fn inherent_impl(attribute: &str, tokens: TokenStream) -> syn::Result<ItemImpl> {
    let misplaced = format!("`#[{attribute}]` goes on the `impl Name {{ .. }}` block that holds the handlers");
    match syn::parse2(tokens)? {
        syn::Item::Impl(ItemImpl { trait_: Some((name, _)), .. }) => {
            Err(syn::Error::new_spanned(name, format!("{misplaced}, not on a trait's")))
        }
        syn::Item::Impl(item) => Ok(item),
        _ => Err(syn::Error::new(Span::call_site(), misplaced)),
    }
}

pub(super) fn marker_of(attribute: &Attribute) -> Option<(&Ident, &'static [&'static str])> {
    let name = attribute.path().get_ident()?;
    MARKERS.iter().find(|(marker, _)| name == marker).map(|(_, homes)| (name, *homes))
}

fn take_markers(attribute: &str, method: &mut ImplItemFn, errors: &mut Errors) -> Option<Method> {
    let markers: Vec<Attribute> = method.attrs.extract_if(.., |each| marker_of(each).is_some()).collect();
    let (first, others) = markers.split_first()?;
    // The role dictates the signature, so these lints would ask for what cannot be changed.
    method.attrs.push(parse_quote! {
        #[allow(clippy::unused_self, clippy::needless_pass_by_value, clippy::trivially_copy_pass_by_ref)]
    });
    let ((marker, homes), name) = (marker_of(first)?, &method.sig.ident);
    if let Some(second) = others.first() {
        errors.add(second, format!("`{name}` is a `#[{marker}]` method already; write a method for each role"));
    }
    if !homes.contains(&attribute) {
        errors
            .add(first, format!("`#[{marker}]` belongs in a `#[{}]` block, and this is a `#[{attribute}]`", homes[0]));
        return None;
    }
    Some(Method {
        marker: marker.clone(),
        arguments: inside(first, errors),
        docs: method.attrs.iter().filter(|each| each.path().is_ident("doc")).cloned().collect(),
        signature: method.sig.clone(),
        is_sound: true,
    })
}

/// For a block that does not parse, as while it is being typed.
fn without_markers(tokens: TokenStream) -> TokenStream {
    let mut kept = Vec::new();
    for token in tokens {
        let TokenTree::Group(group) = &token else {
            kept.push(token);
            continue;
        };
        let first = group.stream().into_iter().next();
        let names_marker =
            matches!(first, Some(TokenTree::Ident(name)) if MARKERS.iter().any(|(marker, _)| name == marker));
        if names_marker && matches!(kept.last(), Some(TokenTree::Punct(mark)) if mark.as_char() == '#') {
            kept.pop();
        } else if group.delimiter() == Delimiter::Brace {
            let mut inner = Group::new(Delimiter::Brace, without_markers(group.stream()));
            inner.set_span(group.span());
            kept.push(inner.into());
        } else {
            kept.push(token);
        }
    }
    kept.into_iter().collect()
}

/// Drops each handler whose subject an earlier one has. `what` is a word such as "command".
pub fn one_handler_each<T>(
    handlers: &mut Vec<T>,
    what: &str,
    parts: impl Fn(&T) -> (&Method, &Type),
    errors: &mut Errors,
) {
    let mut first = std::collections::HashMap::new();
    handlers.retain(|handler| {
        let (method, subject) = parts(handler);
        let (name, text) = (method.name(), text(subject));
        let earlier = first.entry(text.clone()).or_insert_with(|| name.clone());
        if earlier != name {
            errors.add(subject, format!("the {what} `{text}` has two handlers, `{earlier}` and `{name}`; keep one"));
        }
        earlier == name
    });
}
