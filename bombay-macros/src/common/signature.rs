//! Checks a method's signature against the one that its role requires, as far as tokens can show it.

use quote::ToTokens;
use syn::{GenericParam, ReceiverKind, ReturnType, Type};

use super::block::Method;
use super::errors::Errors;
use super::names::{text, ungroup};

#[derive(Clone, Copy, PartialEq)]
pub enum Passed {
    Owned,
    Shared,
    Mutable,
}

#[derive(Clone, Copy)]
pub enum Returns {
    /// The method must return `()`. The text is the reason that the error message gives.
    Nothing(&'static str),
    Something,
    Either,
}

pub struct ExpectedSignature<'a> {
    pub receiver: Option<Passed>,
    /// The reason that the error message gives when the method has the wrong receiver.
    pub because: &'a str,
    pub parameters: &'a [Passed],
    pub returns: Returns,
    /// The parameters and return type of a correct signature, which the error message suggests.
    pub example: &'a str,
}

impl ExpectedSignature<'_> {
    /// Reports the first thing that is wrong with `method`, and then marks it as invalid.
    pub fn check(&self, method: &mut Method, errors: &mut Errors) {
        let rules = [Self::is_plain, Self::has_its_receiver, Self::has_its_parameters, Self::has_its_output];
        if method.is_valid
            && let Some((at, fact)) = rules.iter().find_map(|rule| rule(self, method))
        {
            errors.add(at, format!("`{0}` {fact}; write `fn {0}{1}`", method.name(), self.example));
            method.is_valid = false;
        }
    }

    fn is_plain(&self, method: &Method) -> Mistake {
        let signature = &method.signature;
        if let Some(word) = &signature.asyncness {
            return mistake(
                word,
                "cannot be `async`, since it must be pure (waiting belongs in an effect or a workflow)",
            );
        }
        if let syn::Safety::Unsafe(word) = &signature.safety {
            return mistake(word, "cannot be `unsafe`");
        }
        let generic =
            signature.generics.params.iter().find(|parameter| !matches!(parameter, GenericParam::Lifetime(_)));
        generic.and_then(|parameter| mistake(parameter, "cannot have type parameters of its own"))
    }

    fn has_its_receiver(&self, method: &Method) -> Mistake {
        let receiver = method.signature.receiver();
        let found = receiver.map(|receiver| match &receiver.kind {
            ReceiverKind::Reference(_, _, None) => Passed::Shared,
            ReceiverKind::Reference(_, _, Some(_)) => Passed::Mutable,
            ReceiverKind::Typed(_, ty) => passed(ty),
            _ => Passed::Owned,
        });
        match receiver {
            _ if found == self.receiver => None,
            Some(receiver) => mistake(receiver, format!("cannot take `{}`, since {}", text(receiver), self.because)),
            None => mistake(method.name(), "lacks its `self`"),
        }
    }

    fn has_its_parameters(&self, method: &Method) -> Mistake {
        let (found, wanted) = (method.parameters().count(), self.parameters.len());
        if found != wanted {
            let plural = if wanted == 1 { "" } else { "s" };
            return mistake(
                method.name(),
                format!("must have {wanted} parameter{plural} apart from any `self`, and has {found}"),
            );
        }
        let (ty, wanted) = method.parameters().zip(self.parameters).find(|(ty, wanted)| passed(ty) != **wanted)?;
        mistake(
            ty,
            match wanted {
                Passed::Owned => "must take this by value",
                Passed::Shared => "must take this by `&`",
                Passed::Mutable => "must take this by `&mut`",
            },
        )
    }

    fn has_its_output(&self, method: &Method) -> Mistake {
        let is_unit = |ty: &Type| matches!(ungroup(ty), Type::Tuple(tuple) if tuple.elems.is_empty());
        match (self.returns, &method.signature.output) {
            (Returns::Nothing(why), ReturnType::Type(_, ty)) if !is_unit(ty) => {
                mistake(ty, format!("cannot return anything, since {why}"))
            }
            (Returns::Something, ReturnType::Default) => mistake(method.name(), "returns nothing"),
            _ => None,
        }
    }
}

type Mistake = Option<(proc_macro2::TokenStream, String)>;

fn mistake(at: &impl ToTokens, fact: impl Into<String>) -> Mistake {
    Some((at.to_token_stream(), fact.into()))
}

pub fn passed(ty: &Type) -> Passed {
    match ungroup(ty) {
        Type::Reference(reference) if reference.mutability.is_some() => Passed::Mutable,
        Type::Reference(_) => Passed::Shared,
        _ => Passed::Owned,
    }
}
