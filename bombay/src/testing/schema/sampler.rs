//! Makes up values of a stored type, to be kept in the schema lock.
//!
//! A value is written as CBOR, one part after another. After each part the type is asked to read what there is so far.
//! If it only runs out of bytes, the part fits; otherwise the next candidate is tried. So each part of a type that checks
//! its content, such as an e-mail address, is searched for by itself.

use std::collections::{BTreeMap, BTreeSet};

use bombay_runtime::__private::cbor::{self, Fault};
use bombay_runtime::platform::catch_panic;
use ciborium::Value;

use super::candidates::{self, Tone};
use super::discovery::Discovery;
use super::join_path;
use super::tree::{texts, unify_times};
use crate::domain::codec::Read;
use crate::domain::personal::stored::{self, KeyId, State};
use crate::domain::shape::{Fields, Shape};

/// The most samples in one tone. A type needs several if it has enums, one for each variant.
const MAX_ROUNDS: usize = 64;
/// The search is given up after this many reads of one type.
const MAX_READS: usize = 200_000;

/// The first bytes of CBOR's containers. An open one has no length, and ends with `BREAK`.
const OPEN_LIST: u8 = 0x9F;
const OPEN_MAP: u8 = 0xBF;
const BREAK: u8 = 0xFF;
const MAP_OF_ONE: u8 = 0xA1;
const LIST_WITH_U32_LENGTH: u8 = 0x9A;

#[derive(Default)]
pub(super) struct Samples {
    /// As the type writes them.
    pub(super) values: Vec<Vec<u8>>,
    /// The places for which a value was found.
    pub(super) filled: BTreeSet<String>,
    /// The innermost places for which none was.
    pub(super) unfilled: BTreeSet<String>,
    /// Whether a limit has ended the search.
    pub(super) is_cut_short: bool,
}

/// Makes values in `shape` that `rewrite` reads. `own` are further candidates from the application.
pub(super) fn sample(shape: &Shape, rewrite: &Read<'_, Vec<u8>>, own: &[Value]) -> Samples {
    let (bytes, next_choice, found) = Default::default();
    let mut sampler = Sampler { rewrite, own, bytes, next_choice, found, reads: 0, has_more: false };
    for tone in [Tone::High, Tone::Low, Tone::Zero, Tone::Empty] {
        sampler.next_choice.clear();
        for _ in 0..MAX_ROUNDS {
            (sampler.bytes, sampler.has_more) = (Vec::new(), false);
            if sampler.write(shape, "", tone)
                && let Some(written) = sampler.written()
                // A value that is written differently each time would make the lock fail at every run.
                && sampler.written().is_some_and(|again| again == written)
                && !sampler.found.values.contains(&written)
            {
                sampler.found.values.push(written);
            }
            if !sampler.has_more {
                break;
            }
        }
        sampler.found.is_cut_short |= sampler.has_more || sampler.reads > MAX_READS;
    }
    Samples { unfilled: &sampler.found.unfilled - &sampler.found.filled, ..sampler.found }
}

struct Sampler<'a> {
    rewrite: &'a Read<'a, Vec<u8>>,
    own: &'a [Value],
    bytes: Vec<u8>,
    /// For each place with a choice, such as an enum, the index of the first that has not been covered yet.
    next_choice: BTreeMap<String, usize>,
    /// Whether this round has passed a choice that is left for a later round.
    has_more: bool,
    reads: usize,
    found: Samples,
}

impl Sampler<'_> {
    fn read(&mut self) -> Result<Vec<u8>, Fault> {
        self.reads += 1;
        if self.reads > MAX_READS {
            return Err(Fault::Other("too many attempts".into()));
        }
        catch_panic(|| (self.rewrite)(&self.bytes)).unwrap_or_else(|panic| Err(Fault::Other(panic.to_string())))
    }

    /// What the type writes for the value that has been made.
    fn written(&mut self) -> Option<Vec<u8>> {
        let mut tree = cbor::decode(&self.read().ok()?).ok()?;
        unify_times(&mut tree);
        cbor::encode(&tree).ok()
    }

    /// Keeps what `write` adds if the type reads it, and takes it back otherwise.
    fn attempt(&mut self, write: impl FnOnce(&mut Self) -> bool) -> bool {
        let length = self.bytes.len();
        let fits = write(self) && matches!(self.read(), Ok(_) | Err(Fault::Incomplete));
        if !fits {
            self.bytes.truncate(length);
        }
        fits
    }

    fn push(&mut self, value: &Value) -> bool {
        cbor::encode(value).map(|bytes| self.bytes.extend(bytes)).is_ok()
    }

    fn first_of(&mut self, candidates: &[Value]) -> bool {
        candidates.iter().any(|candidate| self.attempt(|this| this.push(candidate)))
    }

    fn container(&mut self, open: u8, parts: impl FnOnce(&mut Self) -> bool) -> bool {
        self.attempt(|this| {
            this.bytes.push(open);
            let fits = parts(this);
            this.bytes.push(BREAK);
            fits
        })
    }

    /// Adds a value for the place `path`, and returns whether one was found.
    fn write(&mut self, shape: &Shape, path: &str, tone: Tone) -> bool {
        let has_gap = |this: &Self| this.found.unfilled.iter().any(|inner| inner.starts_with(path));
        let is_filled = self.write_in(shape, path, tone)
            || (tone != Tone::Plain && !has_gap(self) && self.write_in(shape, path, Tone::Plain))
            || self.first_of(self.own);
        // An option always has its null, so only its content counts.
        if matches!(shape, Shape::Option(_)) {
            return is_filled;
        }
        if is_filled {
            self.found.filled.insert(path.into());
        } else if !has_gap(self) && !shape.any(&|part| matches!(part, Shape::Recursive(_))) {
            self.found.unfilled.insert(path.into());
        }
        is_filled
    }

    fn write_in(&mut self, shape: &Shape, path: &str, tone: Tone) -> bool {
        let empty_or = |this: &mut Self, empty: Value, full: &dyn Fn(&mut Self) -> bool| match tone {
            Tone::Empty => this.first_of(&[empty]) || full(this),
            _ => full(this) || this.first_of(&[empty]),
        };
        let items = format!("{path}[]");
        match shape {
            Shape::Recursive(_) => false,
            // Its content is not read until it is opened, so the lock knows that only by its shape.
            Shape::Personal(_) => self.first_of(&[Value::Bytes(stored::encode(State::Empty, KeyId::default(), &[]))]),
            Shape::Default(inner) => self.write_in(inner, path, tone),
            Shape::Option(inner) => empty_or(self, Value::Null, &|this| this.write(inner, path, tone)),
            Shape::List(item) => empty_or(self, Value::Array(Vec::new()), &|this| {
                this.container(OPEN_LIST, |this| {
                    let start = this.bytes.len();
                    let is_filled = this.write(item, &items, tone);
                    // An item that comes twice tells a list from a set.
                    if matches!(tone, Tone::Low | Tone::Zero) {
                        this.bytes.extend_from_within(start..);
                    }
                    is_filled
                })
            }),
            untraced if is_untraced(untraced) => self.untraced(path, tone),
            Shape::Map(key, value) => empty_or(self, Value::Map(Vec::new()), &|this| {
                let keys = format!("{path}[key]");
                this.container(OPEN_MAP, |this| this.write(key, &keys, tone) && this.write(value, &items, tone))
            }),
            Shape::Tuple(parts) => self.attempt(|this| {
                this.bytes.push(LIST_WITH_U32_LENGTH);
                this.bytes.extend((parts.len() as u32).to_be_bytes());
                (0..).zip(parts).all(|(index, part)| this.write(part, &join_path(path, &index.to_string()), tone))
            }),
            Shape::Struct(fields) => self.container(OPEN_MAP, |this| {
                // A field without a value is left out, and the end of the struct shows whether it is required.
                for (name, field) in one_name_each(fields) {
                    this.attempt(|this| this.push(&name.into()) && this.write(field, &join_path(path, name), tone));
                }
                true
            }),
            Shape::Enum(variants) => self.variant(variants, path, tone),
            leaf => self.first_of(&candidates::for_leaf(leaf, tone)),
        }
    }

    fn variant(&mut self, variants: &Fields, path: &str, tone: Tone) -> bool {
        // The shape says all about a variant without content, unless it has aliases, so one of those is enough.
        let has_aliases = |name| variants.aliases.iter().any(|names| names.len() > 1 && names[0] == name);
        let mut has_unit = false;
        let mut choices = one_name_each(variants);
        choices.retain(|(name, content)| {
            **content != Shape::Unit || has_aliases(*name) || !std::mem::replace(&mut has_unit, true)
        });
        self.choose(path, &choices, |this, (name, content)| match content {
            Shape::Unit => this.first_of(&[(*name).into()]),
            content => this.attempt(|this| {
                this.bytes.push(MAP_OF_ONE);
                this.push(&(*name).into()) && this.write(content, &join_path(path, name), tone)
            }),
        })
    }

    /// Writes the first of `choices` that earlier rounds have not covered. If none is left, any that fits will do.
    fn choose<T>(&mut self, path: &str, choices: &[T], write: impl Fn(&mut Self, &T) -> bool) -> bool {
        let (first, outer_has_more) = (self.next_choice.get(path).copied().unwrap_or(0), self.has_more);
        for index in (first..choices.len()).chain(0..first.min(choices.len())) {
            self.has_more = false;
            if write(self, &choices[index]) {
                let next = if index < first { choices.len() } else { index + usize::from(!self.has_more) };
                self.next_choice.insert(path.into(), next);
                self.has_more = outer_has_more || next < choices.len();
                return true;
            }
        }
        self.has_more = outer_has_more;
        false
    }

    fn untraced(&mut self, path: &str, tone: Tone) -> bool {
        let own = self.own;
        let mut search = Discovery { complain: &mut |value| self.complaint(value), own, tone, variants: Vec::new() };
        let (mut choices, variants) = (search.values(), search.variants);
        choices.extend(own.iter().filter(|own| self.complaint(own).is_none()).cloned());
        for (variant, is_found) in variants {
            let is_filled = is_found || choices.iter().any(|choice| texts(choice).contains(&(&variant, false)));
            let places = if is_filled { &mut self.found.filled } else { &mut self.found.unfilled };
            places.insert(join_path(path, &variant));
        }
        choices.extend(
            candidates::for_leaf(&Shape::Unknown, tone).into_iter().find(|value| self.complaint(value).is_none()),
        );
        self.choose(path, &choices, |this, choice| this.first_of(std::slice::from_ref(choice)))
    }

    /// What the type has against `value` at this place.
    fn complaint(&mut self, value: &Value) -> Option<String> {
        let length = self.bytes.len();
        self.push(value);
        let read = self.read();
        self.bytes.truncate(length);
        read.err().filter(|fault| !matches!(fault, Fault::Incomplete)).map(|fault| fault.to_string())
    }
}

/// Whether the probe could not see into the type. A struct with a flattened field looks like a map with such keys.
pub(super) fn is_untraced(shape: &Shape) -> bool {
    matches!(shape, Shape::Unknown) || matches!(shape, Shape::Map(key, _) if **key == Shape::Unknown)
}

/// The fields or variants without their aliases. A shape from a lock file does not know which names those are.
fn one_name_each(fields: &Fields) -> Vec<(&str, &Shape)> {
    let is_alias = |name: &str| fields.aliases.iter().any(|names| names[1..].contains(&name));
    fields.by_name.iter().map(|(name, shape)| (&**name, shape)).filter(|(name, _)| !is_alias(name)).collect()
}
