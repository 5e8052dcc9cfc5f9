//! `#[msg(remote)]`: generates the wire enum, a copy of the message enum without reply ports, with its encoding and the
//! `From` that turns it back into a message.

use darling::Error;
use darling::error::Accumulator;
use proc_macro2::{Span, TokenStream};
use quote::{ToTokens, format_ident, quote, quote_spanned};
use syn::ext::IdentExt;
use syn::spanned::Spanned;
use syn::{GenericArgument, Ident, Member, PathArguments, Type, WherePredicate, parse_quote};

use super::parse::{Message, Variant};

pub fn validate(message: &Message<'_>, errors: &mut Accumulator) {
    let (remote, name) = (message.options.remote.is_present(), &message.input.ident);
    for Variant { name: variant, options, types, .. } in &message.variants {
        let (local, ports) = (options.local.is_present(), types.iter().filter_map(answer_type).count());
        let text = match (remote, local) {
            (false, true) => format!("`#[msg(local)]` has no effect, because `{name}` is not `#[msg(remote)]`"),
            (true, false) if ports > 1 => {
                format!("`{variant}` has {ports} reply ports, and a remote message has one answer; answer with a tuple")
            }
            _ => continue,
        };
        errors.push(Error::custom(text).with_span(variant));
    }
}

pub fn expand(message: &Message<'_>, support: &TokenStream) -> Option<TokenStream> {
    message.options.remote.is_present().then_some(())?;
    let (name, visibility) = (&message.input.ident, &message.input.vis);
    let sent = message.variants.iter().filter(|variant| !variant.options.local.is_present());
    let is_generic = !message.input.generics.params.is_empty();
    let commands: Vec<_> = sent.enumerate().map(|(index, variant)| Command::new(index, variant, is_generic)).collect();
    let fields = || commands.iter().flat_map(|command| command.fields.iter().chain(&command.port));
    let variants = commands.iter().map(Command::variant);
    let lifts = commands.iter().map(|command| command.lift(name));
    let encodes = commands.iter().map(Command::encode);
    let decodes = commands
        .iter()
        .map(|command| command.decode(if is_generic { command.lifted(name) } else { command.wire_variant() }));
    let answers = commands.iter().filter_map(Command::answer);
    let bodies = [
        quote!(match self { #(#encodes,)* _ => Err(__remote::Rejection::UnknownMessage) }),
        quote!(match __name { #(#decodes,)* _ => Err(__remote::Rejection::UnknownMessage) }),
        quote!(match self { #(#answers,)* _ => Ok(()) }),
    ];
    // A generic enum is decoded straight into a message. It gets no separate wire enum, because that enum might not use
    // every generic parameter, which would not compile.
    if is_generic {
        let needs = fields().map(|Field { ty, .. }| parse_quote!(#ty: __remote::Sendable)).collect();
        return Some(gated(support, implementation(message, quote!(__remote::Lifted<Self>), needs, bodies)));
    }
    let (codecs, implementation) =
        (fields().map(Field::declare_codec), implementation(message, quote!(__Command), Vec::new(), bodies));
    Some(gated(
        support,
        quote! {
            #(#codecs)*

            #[doc(hidden)]
            #[allow(non_camel_case_types, clippy::large_enum_variant, clippy::enum_variant_names)]
            #visibility enum __Command { #(#variants,)* }

            #[automatically_derived]
            impl ::core::convert::From<__Command> for __remote::Lifted<#name> {
                fn from(__command: __Command) -> Self {
                    match __command { #(#lifts,)* }
                }
            }

            #implementation
        },
    ))
}

/// Emits a trivial `RemoteMsg` impl to go with an error, so that serving the enum does not report a further one.
pub fn placeholder_impl(message: &Message<'_>, support: &TokenStream) -> Option<TokenStream> {
    let bodies = [(); 3].map(|()| quote!(::core::unreachable!()));
    let implementation = implementation(message, quote!(__remote::Lifted<Self>), Vec::new(), bodies);
    message.options.remote.is_present().then(|| gated(support, implementation))
}

fn gated(support: &TokenStream, items: TokenStream) -> TokenStream {
    quote! {
        #support::with_remote! {
            const _: () = {
                use #support::remote as __remote;
                #[allow(unused_imports)]
                use ::core::result::Result::{Err, Ok};
                #items
            };
        }
    }
}

fn implementation(
    message: &Message<'_>,
    command: TokenStream,
    needs: Vec<WherePredicate>,
    bodies: [TokenStream; 3],
) -> TokenStream {
    let (name, [encode, decode, answer]) = (&message.input.ident, bodies);
    let mut generics = message.input.generics.clone();
    generics.make_where_clause().predicates.extend(needs);
    let (parameters, arguments, bounds) = generics.split_for_impl();
    quote! {
        #[automatically_derived]
        #[allow(unreachable_patterns)]
        impl #parameters __remote::RemoteMsg for #name #arguments #bounds {
            type Command = #command;
            fn encode(&self) -> __remote::Fallible<__remote::Encoded> { #encode }
            fn decode(__name: &::core::primitive::str, __args: __remote::Args<'_>) -> __remote::Fallible<#command> {
                #decode
            }
            fn answer(self, __value: &[::core::primitive::u8]) -> __remote::Fallible<()> { #answer }
        }
    }
}

/// The `T` of a field that is written `Reply<T>`.
fn answer_type(ty: &Type) -> Option<&Type> {
    let last = match ty {
        Type::Group(group) => return answer_type(&group.elem),
        Type::Path(path) => path.path.segments.last().filter(|last| last.ident == "Reply")?,
        _ => return None,
    };
    let PathArguments::AngleBracketed(arguments) = &last.arguments else { return None };
    match arguments.args.first()? {
        GenericArgument::Type(answer) => Some(answer),
        _ => None,
    }
}

struct Field<'a> {
    member: &'a Member,
    /// The field's type or, for a reply port, the type of its answer.
    ty: &'a Type,
    binding: Ident,
    /// The name of the constant that holds the field's codec or, in a generic enum, the call that makes the codec.
    codec: TokenStream,
}

impl Field<'_> {
    /// Emits the constant for the field's codec. Only this requires `Sendable`, so a type that lacks it causes one
    /// error.
    fn declare_codec(&self) -> TokenStream {
        let Self { ty, codec, .. } = self;
        let value = quote_spanned!(ty.span()=> __remote::codec::<#ty>());
        quote!(const #codec: __remote::Codec<#ty> = #value;)
    }
}

/// One variant, as it crosses the wire.
struct Command<'a> {
    name: &'a Ident,
    fields: Vec<Field<'a>>,
    port: Option<Field<'a>>,
}

impl<'a> Command<'a> {
    fn new(index: usize, variant: &'a Variant<'a>, is_generic: bool) -> Self {
        let mut command = Self { name: variant.name, fields: Vec::new(), port: None };
        for (place, (member, ty)) in variant.members.iter().zip(&variant.types).enumerate() {
            let binding = format_ident!("__{place}", span = Span::mixed_site());
            let (answer, constant) = (answer_type(ty), format_ident!("__CODEC_{index}_{place}"));
            let ty = answer.unwrap_or(ty);
            let codec = if is_generic { quote!(__remote::codec::<#ty>()) } else { constant.into_token_stream() };
            match answer {
                Some(_) => command.port = Some(Field { member, ty, binding, codec }),
                None => command.fields.push(Field { member, ty, binding, codec }),
            }
        }
        command
    }

    fn bindings(&self) -> Vec<&Ident> {
        self.fields.iter().map(|field| &field.binding).collect()
    }

    fn members(&self) -> TokenStream {
        self.fields.iter().map(|Field { member, binding, .. }| quote!(#member: #binding,)).collect()
    }

    /// Returns the variant's name on the wire, and a slice expression with the names of its fields. The slice is empty
    /// for a tuple variant.
    fn labels(&self) -> (String, TokenStream) {
        let fields = self.fields.iter().filter_map(|field| match field.member {
            Member::Named(name) => Some(name.unraw().to_string()),
            Member::Unnamed(_) => None,
        });
        (self.name.unraw().to_string(), quote!(&[#(#fields),*]))
    }

    fn variant(&self) -> TokenStream {
        let (name, types) = (self.name, self.fields.iter().map(|field| field.ty));
        quote!(#name(#(#types),*))
    }

    fn wire_variant(&self) -> TokenStream {
        let (name, bindings) = (self.name, self.bindings());
        quote!(__Command::#name(#(#bindings),*))
    }

    fn lifted(&self, message: &Ident) -> TokenStream {
        let (name, members) = (self.name, self.members());
        match &self.port {
            Some(Field { member, binding, codec, .. }) => {
                quote!(#codec.ask(|#binding| #message::#name { #members #member: #binding }))
            }
            None => quote!(__remote::tell(#message::#name { #members })),
        }
    }

    fn lift(&self, message: &Ident) -> TokenStream {
        let (wire_variant, lifted) = (self.wire_variant(), self.lifted(message));
        quote!(#wire_variant => #lifted)
    }

    fn encode(&self) -> TokenStream {
        let (name, members, (label, names)) = (self.name, self.members(), self.labels());
        let values = self.fields.iter().map(|Field { binding, codec, .. }| quote!(#codec.encode(#binding)?));
        quote!(Self::#name { #members .. } => Ok((#label, __remote::join(#names, &[#(#values),*]))))
    }

    fn decode(&self, result: TokenStream) -> TokenStream {
        let (bindings, (label, names)) = (self.bindings(), self.labels());
        let values =
            self.fields.iter().map(|Field { binding, codec, .. }| quote!(let #binding = #codec.decode(#binding)?;));
        quote! {
            #label => {
                let [#(#bindings),*] = __remote::split(#names, __args)?;
                #(#values)*
                Ok(#result)
            }
        }
    }

    fn answer(&self) -> Option<TokenStream> {
        let (name, Field { member, binding, codec, .. }) = (self.name, self.port.as_ref()?);
        Some(
            quote!(Self::#name { #member: #binding, .. } => #codec.decode(__value).map(|__answer| #binding.send(__answer))),
        )
    }
}

#[cfg(test)]
mod tests {
    use quote::quote;

    use crate::msg::derive;

    #[test]
    fn what_has_no_wire_format_is_reported_beside_an_impl_that_prevents_further_errors() {
        let output = derive(quote! { #[msg(remote)] enum Order { Both(Reply<u8>, Reply<u8>) } }).to_string();
        for expected in ["`Both` has 2 reply ports", "RemoteMsg for Order"] {
            assert!(output.contains(expected), "{expected} is not in {output}");
        }
        assert!(derive(quote! { enum Order { #[msg(local)] Tick } }).to_string().contains("is not `#[msg(remote)]`"));
    }
}
