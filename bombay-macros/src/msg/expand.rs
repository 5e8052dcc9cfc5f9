//! Emits the `Msg` impl, the size checks, and the slot enum in which a mailbox stores the messages. The size of the
//! output is linear in the number of variants.

use proc_macro2::{Span, TokenStream};
use quote::{format_ident, quote, quote_spanned};
use syn::Ident;
use syn::visit_mut::VisitMut;

use super::parse::{Message, SpellOutSelf, Variant};

pub fn message(message: &Message<'_>) -> TokenStream {
    let Message { input, options, variants } = message;
    let (name, visibility) = (&input.ident, &input.vis);
    let mut generics = input.generics.clone();
    SpellOutSelf(input).visit_generics_mut(&mut generics);
    let (parameters, arguments, bounds) = generics.split_for_impl();
    let support = support(message);
    let budget = options.budget.as_ref().map_or(quote!(__msg::DEFAULT_BUDGET), |budget| quote!(#budget));

    let stored: Vec<_> = variants.iter().map(|variant| Stored::new(message, variant)).collect();
    let slots = stored.iter().map(Stored::slot);
    let layouts = stored.iter().map(Stored::layout);
    let packs = stored.iter().map(Stored::pack);
    let unpacks = stored.iter().map(Stored::unpack);
    let conversions = variants.iter().filter_map(|variant| conversions(message, variant));
    let Checks { at_check, at_build } = checks(message, &stored);
    let remote = super::remote::expand(message, &support);

    quote! {
        const _: () = {
            use #support as __msg;
            const __BUDGET: ::core::primitive::usize = #budget;

            #[doc(hidden)]
            #[allow(non_camel_case_types, clippy::large_enum_variant, clippy::type_complexity, clippy::enum_variant_names)]
            #visibility enum __Slot #generics #bounds { #(#slots,)* }

            #[automatically_derived]
            impl #parameters __msg::Msg for #name #arguments #bounds {
                type Slot = __Slot #arguments;

                const VARIANTS: &'static [__msg::VariantLayout] = &[#(#layouts),*];

                #[inline]
                fn pack(self) -> __Slot #arguments {
                    #at_build
                    match self { #(#packs,)* }
                }

                #[inline]
                fn unpack(__slot: __Slot #arguments) -> Self {
                    match __slot { #(#unpacks,)* }
                }
            }

            #(#conversions)*
            #at_check
            #remote
        };
    }
}

/// Emits a trivial `Msg` impl to go with an error, so that uses of the type do not report further ones.
pub fn placeholder_impl(message: &Message<'_>) -> TokenStream {
    let (name, support) = (&message.input.ident, support(message));
    let (parameters, arguments, bounds) = message.input.generics.split_for_impl();
    let remote = super::remote::placeholder_impl(message, &support);
    quote! {
        #remote
        #[automatically_derived]
        impl #parameters #support::Msg for #name #arguments #bounds {
            type Slot = Self;
            fn pack(self) -> Self { self }
            fn unpack(__slot: Self) -> Self { __slot }
        }
    }
}

fn support(message: &Message<'_>) -> TokenStream {
    match &message.options.krate {
        Some(path) => quote!(#path::__private::msg),
        None => quote!(::bombay::__private::msg),
    }
}

/// One variant of the message enum, as the generated slot enum stores it.
struct Stored<'a> {
    variant: &'a Variant<'a>,
    /// The tuple type of the variant's fields.
    fields: TokenStream,
    /// A constant expression that says whether the tuple is boxed.
    boxed: TokenStream,
    bindings: Vec<Ident>,
}

impl<'a> Stored<'a> {
    fn new(message: &Message<'_>, variant: &'a Variant<'a>) -> Self {
        let types = &variant.types;
        let fields = quote!((#(#types,)*));
        let boxed = if variant.options.boxed.is_present() {
            quote!(true)
        } else if variant.generic || types.is_empty() || message.options.strict.is_present() {
            quote!(false)
        } else {
            quote!({ ::core::mem::size_of::<#fields>() > __BUDGET })
        };
        let bindings = (0..types.len()).map(|index| format_ident!("__{index}", span = Span::mixed_site())).collect();
        Self { variant, fields, boxed, bindings }
    }

    fn slot(&self) -> TokenStream {
        let Self { variant: Variant { name, .. }, fields, boxed, .. } = self;
        quote!(#name(__msg::Kept<#boxed, #fields>))
    }

    fn layout(&self) -> TokenStream {
        let Self { variant, fields, boxed, .. } = self;
        let name = syn::ext::IdentExt::unraw(variant.name).to_string();
        quote!(__msg::VariantLayout::new(#name, ::core::mem::size_of::<#fields>(), #boxed))
    }

    fn pack(&self) -> TokenStream {
        let Self { variant: Variant { name, members, .. }, bindings, .. } = self;
        quote!(Self::#name { #(#members: #bindings),* } => __Slot::#name(__msg::Kept::put((#(#bindings,)*))))
    }

    fn unpack(&self) -> TokenStream {
        let Self { variant: Variant { name, members, .. }, bindings, .. } = self;
        quote! {
            __Slot::#name(__kept) => {
                let (#(#bindings,)*) = __kept.take();
                Self::#name { #(#members: #bindings),* }
            }
        }
    }
}

#[derive(Default)]
struct Checks {
    /// The checks that are items, which `cargo check` evaluates.
    at_check: TokenStream,
    /// The checks that depend on generic parameters. They are statements, which a build evaluates for each
    /// instantiation.
    at_build: TokenStream,
}

fn checks(message: &Message<'_>, stored: &[Stored<'_>]) -> Checks {
    let Message { input, options, .. } = message;
    let mut checks = Checks::default();
    let mut all_fit = Vec::new();
    for Stored { variant, fields, .. } in stored {
        if options.strict.is_present() && !variant.options.boxed.is_present() {
            let label = format!("{}::{}", input.ident, variant.name);
            let bytes = quote!(::core::mem::size_of::<#fields>());
            let (support, span) = (quote!(__msg::check_variant), variant.name.span());
            let check = respan(quote!(#support(#label, #bytes, __BUDGET)), span);
            if variant.generic {
                checks.at_build.extend(quote_spanned!(span=> const { #check };));
            } else {
                checks.at_check.extend(quote_spanned!(span=> const _: () = #check;));
            }
            all_fit.push(quote!(#bytes <= __BUDGET));
        }
    }

    let label = input.ident.to_string();
    let bound = match &options.slot {
        Some(bound) => quote!(::core::option::Option::Some(#bound)),
        None => quote!(::core::option::Option::None),
    };
    let (_, arguments, _) = input.generics.split_for_impl();
    // An oversized variant also makes the slot too large. It is reported above, so `all_fit` silences this check.
    let fits = quote!(__msg::signal_fits::<__Slot #arguments>(#label, __BUDGET, #bound, &[#(#all_fit),*]));
    let fits = respan(fits, input.ident.span());
    if input.generics.params.is_empty() {
        // `const_assert!` is imported and called by its short name, because its error quotes the path by which it was
        // called.
        checks.at_check.extend(quote!(use __msg::const_assert; const_assert!(#fits);));
    } else {
        checks.at_build.extend(quote!(const { #fits };));
    }
    checks
}

/// Makes a call's error point at `span`.
fn respan(call: TokenStream, span: Span) -> TokenStream {
    let relocate = |mut token: proc_macro2::TokenTree| {
        token.set_span(span);
        token
    };
    call.into_iter().map(relocate).collect()
}

fn conversions(message: &Message<'_>, variant: &Variant<'_>) -> Option<TokenStream> {
    let ([member], [ty], true) = (&variant.members[..], &variant.types[..], variant.options.from.is_present()) else {
        return None;
    };
    let (name, variant) = (&message.input.ident, variant.name);
    let (parameters, arguments, bounds) = message.input.generics.split_for_impl();
    Some(quote! {
        #[automatically_derived]
        impl #parameters ::core::convert::From<#ty> for #name #arguments #bounds {
            fn from(__value: #ty) -> Self {
                Self::#variant { #member: __value }
            }
        }

        #[automatically_derived]
        impl #parameters ::core::convert::TryFrom<#name #arguments> for #ty #bounds {
            type Error = #name #arguments;

            fn try_from(__message: #name #arguments) -> ::core::result::Result<Self, #name #arguments> {
                #[allow(unreachable_patterns)]
                match __message {
                    #name::#variant { #member: __value } => ::core::result::Result::Ok(__value),
                    __other => ::core::result::Result::Err(__other),
                }
            }
        }
    })
}
