//! Parses an `impl` block whose methods have markers such as `#[command]`, and emits trait impls for its type.

use proc_macro2::{Ident, Span, TokenStream};
use quote::{ToTokens, quote};
use syn::ext::IdentExt;
use syn::{
    Attribute, FnArg, Generics, ImplItem, ImplItemFn, ItemImpl, Path, ReturnType, Signature, Type, WherePredicate,
    parse_quote,
};

use super::arguments::inside;
use super::errors::Errors;
use super::markers::{self, marker_of, without_markers};
use super::names::{referent, text};
use super::{bodies, bombay, checked, conditions, scope};

pub struct Block {
    /// The user's block, without its markers and with its method bodies hidden by `bodies::hide`.
    pub item: ItemImpl,
    methods: Vec<Method>,
    /// The definitions of the type aliases that `Block::check` has made.
    aliases: TokenStream,
    /// The bounds that each impl from now on takes for granted; see `Block::assume`.
    assumed: Vec<TokenStream>,
}

pub struct Method {
    pub marker: Ident,
    pub arguments: TokenStream,
    pub docs: Vec<Attribute>,
    pub signature: Signature,
    /// Whether the method's signature fits its role. If not, an error has been reported, and generated code must not
    /// call it.
    pub is_valid: bool,
}

impl Block {
    /// Parses the block and removes its markers. `Err` holds the macro's whole output in two cases: the item is not an
    /// inherent `impl`, or a marked method has a `#[cfg]`, so that `conditions::split` must expand the block first.
    pub fn read(
        attribute: &str,
        arguments: &TokenStream,
        renamed: Option<&Path>,
        tokens: TokenStream,
        errors: &mut Errors,
    ) -> Result<Self, TokenStream> {
        let mut item = inherent_impl(attribute, bodies::hide(tokens.clone())).map_err(|error| {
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
        Ok(Self { item, methods, aliases: TokenStream::new(), assumed: Vec::new() })
    }

    /// Returns the macro's whole output: the user's block, followed by `items` and the errors.
    pub fn finish(&self, renamed: Option<&Path>, errors: Errors, items: &TokenStream) -> TokenStream {
        let (item, aliases) = (bodies::restore(&self.item), &self.aliases);
        let definition = (!aliases.is_empty()).then(checked::definition);
        let generated = scope(renamed, errors, &quote!(#definition #aliases #items));
        quote!(#item #generated)
    }

    /// Whether `tokens` can be used in a constant outside the block: the block is not generic, and they do not mention
    /// `Self`.
    pub fn is_concrete(&self, tokens: &impl ToTokens) -> bool {
        self.item.generics.params.is_empty() && !checked::mentions_self(tokens.to_token_stream())
    }

    /// Returns `constant` as an inline `const` for a method's body, and as an item. `cargo check` does not evaluate an
    /// inline `const`, so the item is what makes it report the error. The item is empty unless `constant` is concrete.
    pub fn evaluate(&self, constant: &TokenStream) -> (TokenStream, TokenStream) {
        let item = if self.is_concrete(constant) { quote!(const _: () = _ = #constant;) } else { quote!() };
        (quote!(const { #constant }), item)
    }

    /// Returns an alias of `ty` that compiles only if `ty` meets the bounds of `Rule::{rule}`; see `common::checked`. A
    /// type that fails `is_concrete` cannot have an alias, so it is returned as it is, and its bounds are checked
    /// wherever it is used.
    pub fn check(&mut self, name: &str, rule: &str, ty: &Type) -> Type {
        if self.is_concrete(ty) { checked::alias(name, rule, None, ty, &mut self.aliases) } else { ty.clone() }
    }

    /// Like `check`, with an alias that compiles only if the type `user`, which mentions `ty`, does.
    pub fn check_like(&mut self, name: &str, ty: &Type, user: &Type) -> Type {
        let holds = quote!(let _: #user; true);
        if self.is_concrete(ty) { checked::alias_if(name, ty, &holds, &mut self.aliases) } else { ty.clone() }
    }

    /// Has all later impls assume that the block's type implements the trait `name`, so that only that trait's impl
    /// reports an unmet supertrait. In a generic block, such a bound would hide the trait's associated types.
    pub fn assume(&mut self, name: &TokenStream) {
        if self.is_concrete(&self.item.self_ty) {
            self.assumed.push(checked::assumed(&self.item.self_ty, name));
        }
    }

    pub fn has(&self, marker: &str) -> bool {
        self.methods.iter().any(|method| method.marker == marker)
    }

    pub fn take(&mut self, marker: &str) -> Vec<Method> {
        self.methods.extract_if(.., |method| method.marker == marker).collect()
    }

    /// Takes the method with this marker, and reports any further one, since a block may have only one.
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

    /// Returns the type given as the required argument `key`. If the argument is missing, this reports an error and
    /// returns `Errors::unknown_type()`.
    pub fn required(&self, given: Option<Type>, attribute: &str, key: &str, what: &str, errors: &mut Errors) -> Type {
        given.unwrap_or_else(|| {
            let message = format!("`{}` does not name {what}; add `{key} = ..` to `#[{attribute}(..)]`", self.name());
            errors.missing(&self.item.self_ty, message);
            Errors::unknown_type()
        })
    }

    /// Emits `impl<..> Trait for Type where .. { body }` for the block's type, where `name` is the trait.
    pub fn implement(&self, span: Span, name: impl ToTokens, body: impl ToTokens) -> TokenStream {
        self.implement_given(&[], span, name, body)
    }

    /// Like `implement`, with the bounds in `given` added. They are bounds on aliases from `common::checked`: if an
    /// alias has failed its check, the compiler takes its bound as met, and reports nothing more about the impl.
    pub fn implement_given(
        &self,
        given: &[TokenStream],
        span: Span,
        name: impl ToTokens,
        body: impl ToTokens,
    ) -> TokenStream {
        let (owner, generics) = (&self.item.self_ty, self.generics_with(given));
        let (parameters, _, bounds) = generics.split_for_impl();
        quote::quote_spanned! {span=>
            #[automatically_derived]
            impl #parameters #name for #owner #bounds { #body }
        }
    }

    /// Emits an `impl` block of the block's type with these `constants`, or nothing if there are none.
    pub fn with_constants(&self, constants: &[TokenStream]) -> TokenStream {
        let (owner, (parameters, _, bounds)) = (&self.item.self_ty, self.item.generics.split_for_impl());
        if constants.is_empty() { quote!() } else { quote!(impl #parameters #owner #bounds { #(#constants)* }) }
    }

    /// Emits the impl of `RunsOn`, for every bus that meets the bounds in `needs`.
    pub fn runs_on(&self, needs: &[TokenStream], body: &TokenStream) -> TokenStream {
        let (owner, mut generics) = (&self.item.self_ty, self.generics_with(needs));
        generics.params.push(parse_quote!(AnyCommandBus: __bombay::wiring::CommandBus));
        let (parameters, _, bounds) = generics.split_for_impl();
        quote! {
            __bombay::with_engine! {
                #[doc(hidden)]
                #[automatically_derived]
                impl #parameters __bombay::wiring::RunsOn<AnyCommandBus> for #owner #bounds { #body }
            }
        }
    }

    fn generics_with(&self, bounds: &[TokenStream]) -> Generics {
        let mut generics = self.item.generics.clone();
        let bounds = bounds.iter().chain(&self.assumed).map(|bound| -> WherePredicate { parse_quote!(#bound) });
        generics.make_where_clause().predicates.extend(bounds);
        generics
    }
}

impl Method {
    pub fn name(&self) -> &Ident {
        &self.signature.ident
    }

    /// The method's name as text, and in capitals as the name of the constant that stands for it.
    pub fn constant(&self) -> (String, Ident) {
        let name = self.name().unraw().to_string();
        let constant = quote::format_ident!("{}", name.to_uppercase(), span = super::at(self.name()));
        (name, constant)
    }

    /// The types of the method's parameters, apart from `self`.
    pub fn parameters(&self) -> impl Iterator<Item = &Type> {
        self.signature.inputs.iter().filter_map(|input| match input {
            FnArg::Typed(parameter) => Some(&*parameter.ty),
            FnArg::Receiver(_) => None,
        })
    }

    /// The type of the first parameter, without any `&`: the command, query or event that the method handles.
    pub fn input_type(&self) -> Option<&Type> {
        self.parameters().next().map(referent)
    }

    pub fn output(&self) -> Type {
        match &self.signature.output {
            ReturnType::Type(_, ty) => (**ty).clone(),
            ReturnType::Default => parse_quote!(()),
        }
    }

    /// Emits a call of the method, with one of `arguments` for each input. Each has its input's span, so that a type
    /// error points at the user's parameter.
    pub fn call(&self, arguments: &[&str]) -> TokenStream {
        let inputs = self.signature.inputs.iter().zip(arguments);
        let arguments = inputs.map(|(input, argument)| match input {
            FnArg::Typed(parameter) => Ident::new(argument, super::at(&parameter.ty)),
            FnArg::Receiver(receiver) => Ident::new(argument, super::at(receiver)),
        });
        let name = self.name();
        quote::quote_spanned!(super::at(name)=> Self::#name(#(#arguments),*))
    }

    /// Returns `body`, or `unreachable!()` for an invalid method, so that calling it causes no second error.
    pub fn or_placeholder(&self, body: TokenStream) -> TokenStream {
        if self.is_valid {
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

fn take_markers(attribute: &str, method: &mut ImplItemFn, errors: &mut Errors) -> Option<Method> {
    method.attrs.iter_mut().for_each(|each| markers::correct_typo(each, errors));
    let markers: Vec<Attribute> = method.attrs.extract_if(.., |each| marker_of(each).is_some()).collect();
    let (first, others) = markers.split_first()?;
    // The marker dictates the method's signature, so the user could not make the changes that these lints ask for.
    method.attrs.push(parse_quote! {
        #[allow(clippy::unused_self, clippy::needless_pass_by_value, clippy::trivially_copy_pass_by_ref)]
    });
    let ((marker, allowed_in), name) = (marker_of(first)?, &method.sig.ident);
    if let Some(second) = others.first() {
        errors.add(second, format!("`{name}` is a `#[{marker}]` method already; write a method for each role"));
    }
    if !allowed_in.contains(&attribute) {
        errors.add(
            first,
            format!("`#[{marker}]` belongs in a `#[{}]` block, and this is a `#[{attribute}]`", allowed_in[0]),
        );
        return None;
    }
    Some(Method {
        marker: marker.clone(),
        arguments: inside(first, errors),
        docs: method.attrs.iter().filter(|each| each.path().is_ident("doc")).cloned().collect(),
        signature: method.sig.clone(),
        is_valid: true,
    })
}

/// Reports and removes each handler whose input type an earlier one handles. `what` is a word such as "command", for
/// the error.
pub fn one_handler_each<T>(
    handlers: &mut Vec<T>,
    what: &str,
    parts: impl Fn(&T) -> (&Method, &Type),
    errors: &mut Errors,
) {
    let mut first = std::collections::HashMap::new();
    handlers.retain(|handler| {
        let (method, input_type) = parts(handler);
        if Errors::is_unknown(input_type) {
            return true;
        }
        let (name, text) = (method.name(), text(input_type));
        let earlier = first.entry(text.clone()).or_insert_with(|| name.clone());
        if earlier != name {
            errors.add(input_type, format!("the {what} `{text}` has two handlers, `{earlier}` and `{name}`; keep one"));
        }
        earlier == name
    });
}
