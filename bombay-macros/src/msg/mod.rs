//! `#[derive(Msg)]`: generates the slot, a hidden copy of the enum whose large variants are boxed, and checks its size.

mod expand;
mod parse;
mod remote;
mod validate;

use proc_macro2::TokenStream;

pub fn derive(input: TokenStream) -> TokenStream {
    let input = match syn::parse2(input) {
        Ok(input) => input,
        Err(error) => return error.into_compile_error(),
    };
    let mut errors = darling::Error::accumulator();
    let message = parse::message(&input, &mut errors);
    validate::message(&message, &mut errors);
    remote::validate(&message, &mut errors);
    match errors.finish() {
        Ok(()) => expand::message(&message),
        Err(errors) => [errors.write_errors(), expand::placeholder_impl(&message)].into_iter().collect(),
    }
}

#[cfg(test)]
mod tests {
    use quote::quote;

    use super::derive;

    #[test]
    fn every_mistake_is_reported_beside_an_impl_that_prevents_further_errors() {
        let output = derive(quote! {
            #[msg(budgte = 8)]
            enum Order {
                #[msg(from)]
                Pair(u8, u8),
                Load(#[msg(boxed)] [u8; 99]),
            }
        })
        .to_string();
        for expected in ["`budgte`", "`Pair` has 2 fields", "has no effect on a field", "Msg for Order"] {
            assert!(output.contains(expected), "{expected} is not in {output}");
        }
    }

    #[test]
    fn m01_a_message_type_must_be_an_enum() {
        assert!(derive(quote! { struct Order; }).to_string().contains("`Order` is not an enum"));
    }
}
