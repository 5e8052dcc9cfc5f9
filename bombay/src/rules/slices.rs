//! Compile-time checks of the slices that a bus includes.

use super::Rule;
use super::bus::bytes_equal;
use crate::engine::wiring::{Claim, CommandBus, SliceOf, Wiring};

/// A slice of the bus `B`. [`Included::of`] compiles only if the bus has all that the slice needs.
pub struct Included<B: CommandBus> {
    pub claims: &'static [Claim],
    pub wire: fn(&mut Wiring<B>),
}

impl<B: CommandBus> Included<B> {
    pub const fn of<S: SliceOf<B>>() -> Self {
        Self { claims: S::CLAIMS, wire: S::wire }
    }
}

/// The name of a bus or of a slice, and the stored names that it claims.
type Claimant = (&'static str, &'static [Claim]);

impl Rule {
    /// Fails the build if a slice claims a stored name twice, or one that a claimant before it has. The first claimant is
    /// the bus, whose own names are checked elsewhere.
    #[track_caller]
    pub const fn claims(mut claimants: &[Claimant]) {
        while let [earlier @ .., (slice, claims)] = claimants
            && !earlier.is_empty()
        {
            let mut claims = *claims;
            while let [before @ .., claim] = claims {
                refuse(*claim, slice, &[(slice, before)]);
                refuse(*claim, slice, earlier);
                claims = before;
            }
            claimants = earlier;
        }
    }
}

#[track_caller]
const fn refuse((kind, name, version): Claim, slice: &str, mut others: &[(&str, &[Claim])]) {
    while let [(other, claims), rest @ ..] = others {
        let mut claims = *claims;
        while let [claim, more @ ..] = claims {
            if version == claim.2
                && bytes_equal(name.as_bytes(), claim.1.as_bytes())
                && bytes_equal(kind.as_bytes(), claim.0.as_bytes())
            {
                fail(&[
                    "`",
                    other,
                    "` and `",
                    slice,
                    "` both claim the ",
                    kind,
                    " name `",
                    name,
                    "`; change one `name = ..`",
                ]);
            }
            claims = more;
        }
        others = rest;
    }
}

/// Fails the build with `parts` as one message, since a constant's panic can show only a single text.
#[track_caller]
const fn fail(mut parts: &[&str]) -> ! {
    let (mut message, mut length) = ([0; 1_024], 0);
    while let [part, rest @ ..] = parts
        && let Some((place, _)) = message.split_at_mut(length).1.split_at_mut_checked(part.len())
    {
        place.copy_from_slice(part.as_bytes());
        (parts, length) = (rest, length + part.len());
    }
    match str::from_utf8(message.split_at(length).0) {
        Ok(message) => panic!("{}", message),
        Err(_) => unreachable!(),
    }
}
