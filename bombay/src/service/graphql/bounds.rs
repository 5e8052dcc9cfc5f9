//! Refuses a GraphQL document that would take too much time or memory, before async-graphql sees it.
//!
//! That crate's own limits come too late: its parser overflows the stack on deep brackets, and it expands
//! fragments in full before it counts them.

use std::collections::{BTreeMap, BTreeSet};

use async_graphql::Name;
use async_graphql::parser::types::{ExecutableDocument, Field, Selection, SelectionSet};

use crate::service::problem::{Code, Problem};

pub(super) const MAX_QUERY_BYTES: usize = 64 << 10;
/// The deepest nesting of brackets of any kind, and of fragments within fragments.
const MAX_NESTING: usize = 48;
const MAX_DEPTH: usize = 20;
/// The most fields and fragments in all operations of a document together, with the fragments expanded.
const MAX_COMPLEXITY: usize = 1_000;
const MAX_ALIAS_BYTES: usize = 64;
const MAX_ROOT_FIELDS: usize = 16;
/// async-graphql quotes names in its errors, of which one document can have thousands.
const MAX_NAME_BYTES: usize = 256;
/// No field of any service has this many. async-graphql compares the arguments of two fields pair by pair.
const MAX_ARGUMENTS: usize = 16;
/// The most operations times mentions of variables. async-graphql may check each pair, and make an error for it.
const MAX_VARIABLE_CHECKS: usize = 32_768;
/// A document with more fields and fragments than this is too long a step for the runtime's workers.
const LIGHT_COMPLEXITY: usize = 64;
/// The fields of introspection that list further types or fields. These refer to each other, so each nested use
/// multiplies the size of the answer.
const INTROSPECTION_LISTS: [&str; 4] = ["fields", "inputFields", "interfaces", "possibleTypes"];
const MAX_INTROSPECTION_DEPTH: usize = 2;

fn too_deep(what: &str, limit: usize) -> Problem {
    Code::QueryTooDeep.because(format_args!("{what} may be nested {limit} deep"))
}

pub(super) fn too_complex(what: &str, limit: usize) -> Problem {
    Code::QueryTooComplex.because(format_args!("a request may have at most {limit} {what}"))
}

/// Checks the size and the nesting of a query before it is parsed, and returns how often each variable is named.
pub(super) fn check_text(query: &str) -> Result<BTreeMap<&str, usize>, Problem> {
    if query.len() > MAX_QUERY_BYTES {
        return Err(too_complex("bytes of query text; pass large values as variables", MAX_QUERY_BYTES));
    }
    let (mut rest, mut depth, mut variables) = (query.as_bytes(), 0, BTreeMap::new());
    while let [first, tail @ ..] = rest {
        rest = tail;
        match first {
            b'#' => rest = &tail[tail.iter().take_while(|byte| !b"\r\n".contains(byte)).count()..],
            b'"' => rest = after_string(tail).ok_or_else(|| Code::BadQuery.because("a string is not closed"))?,
            b'{' | b'[' | b'(' if depth == MAX_NESTING => return Err(too_deep("brackets", MAX_NESTING)),
            b'{' | b'[' | b'(' => depth += 1,
            b'}' | b']' | b')' => depth = depth.saturating_sub(1),
            b'$' => match name_length(tail) {
                0 => return Err(Code::BadQuery.because("a variable's name must follow its `$` directly")),
                length => *variables.entry(str::from_utf8(&tail[..length]).unwrap_or_default()).or_default() += 1,
            },
            b'A'..=b'Z' | b'a'..=b'z' | b'_' => match name_length(tail) {
                MAX_NAME_BYTES.. => return Err(too_complex("bytes in a name", MAX_NAME_BYTES)),
                length => rest = &tail[length..],
            },
            _ => {}
        }
    }
    Ok(variables)
}

fn name_length(text: &[u8]) -> usize {
    text.iter().take_while(|byte| byte.is_ascii_alphanumeric() || **byte == b'_').count()
}

/// Skips a string literal. `text` starts just after the opening quote, and `None` means that the string is not closed.
fn after_string(text: &[u8]) -> Option<&[u8]> {
    let (mut rest, is_block) = text.strip_prefix(b"\"\"").map_or((text, false), |inside| (inside, true));
    loop {
        rest = match (rest, is_block) {
            ([b'"', b'"', b'"', after @ ..], true) | ([b'"', after @ ..], false) => return Some(after),
            ([b'\\', b'"', b'"', b'"', rest @ ..], true) | ([b'\\', _, rest @ ..], false) | ([_, rest @ ..], _) => rest,
            ([], _) => return None,
        };
    }
}

/// Checks a parsed document that names variables `mentions` times, and returns whether it will take long to run.
pub(super) fn check_document(document: &ExecutableDocument, mentions: usize) -> Result<bool, Problem> {
    if document.operations.iter().len() * mentions > MAX_VARIABLE_CHECKS {
        return Err(too_complex("mentions of variables, counted once for each operation", MAX_VARIABLE_CHECKS));
    }
    let mut walk = Walk { document, count: 0, roots: Vec::new(), reached: BTreeSet::new(), introspects: false };
    for (_, operation) in document.operations.iter() {
        walk.roots.clear();
        walk.selections(&operation.node.selection_set.node, Level::default(), &mut Siblings::new())?;
        if walk.roots.len() > MAX_ROOT_FIELDS {
            return Err(too_complex("fields at its root", MAX_ROOT_FIELDS));
        }
        // async-graphql would run two mutations of one name twice, although GraphQL says that they merge into one.
        let is_mutation = operation.node.ty == async_graphql::parser::types::OperationType::Mutation;
        if is_mutation && walk.roots.iter().collect::<BTreeSet<_>>().len() < walk.roots.len() {
            return Err(Code::BadQuery.because("two mutations have one name; give each an alias"));
        }
    }
    match document.fragments.keys().find(|name| !walk.reached.contains(name)) {
        Some(name) => Err(Code::BadQuery.because(format_args!("the fragment `{name}` is never used"))),
        None => Ok(walk.introspects || walk.count > LIGHT_COMPLEXITY),
    }
}

#[derive(Clone, Copy, Default)]
struct Level {
    fields: usize,
    nesting: usize,
    /// How many of [`INTROSPECTION_LISTS`] enclose this level. It is `None` outside introspection.
    lists: Option<usize>,
}

struct Walk<'a> {
    document: &'a ExecutableDocument,
    count: usize,
    roots: Vec<&'a Name>,
    reached: BTreeSet<&'a Name>,
    introspects: bool,
}

/// The first field with each key, among the fields that make up one object.
type Siblings<'a> = BTreeMap<&'a Name, &'a Field>;

/// Refuses the first conflict between two fields. async-graphql would report each argument of each pair, once for each
/// fragment around them, which can take gigabytes.
fn check_merge<'a>(field: &'a Field, siblings: &mut Siblings<'a>) -> Result<(), Problem> {
    if field.arguments.len() > MAX_ARGUMENTS {
        return Err(Code::BadQuery.because(format_args!("`{}` has fewer arguments than it is given", field.name)));
    }
    let key = &field.response_key().node;
    let first = *siblings.entry(key).or_insert(field);
    let is_same = std::ptr::eq(first, field)
        || (first.name == field.name
            && first.arguments.len() == field.arguments.len()
            && first.arguments.iter().all(|(name, value)| field.get_argument(&name.node) == Some(value)));
    let conflict = "stands for different fields, or has differing arguments; give each an alias";
    is_same.then_some(()).ok_or_else(|| Code::BadQuery.because(format_args!("`{key}` {conflict}")))
}

impl<'a> Walk<'a> {
    fn selections(&mut self, set: &'a SelectionSet, level: Level, siblings: &mut Siblings<'a>) -> Result<(), Problem> {
        if level.nesting == MAX_NESTING {
            return Err(too_deep("fragments", MAX_NESTING));
        }
        let level = Level { nesting: level.nesting + 1, ..level };
        for selection in &set.items {
            self.count += 1;
            if self.count > MAX_COMPLEXITY {
                return Err(too_complex("fields and fragments", MAX_COMPLEXITY));
            }
            match &selection.node {
                Selection::Field(field) => {
                    check_merge(&field.node, siblings)?;
                    self.field(&field.node, level)?;
                }
                Selection::InlineFragment(inline) => {
                    self.selections(&inline.node.selection_set.node, level, siblings)?
                }
                Selection::FragmentSpread(spread) => {
                    if let Some((name, fragment)) =
                        self.document.fragments.get_key_value(&spread.node.fragment_name.node)
                    {
                        self.reached.insert(name);
                        self.selections(&fragment.node.selection_set.node, level, siblings)?;
                    }
                }
            }
        }
        Ok(())
    }

    fn field(&mut self, field: &'a Field, level: Level) -> Result<(), Problem> {
        let name = field.name.node.as_str();
        let lists = match level.lists {
            Some(lists) => Some(lists + usize::from(INTROSPECTION_LISTS.contains(&name))),
            None => matches!(name, "__schema" | "__type").then_some(0),
        };
        if field.alias.as_ref().is_some_and(|alias| alias.node.len() > MAX_ALIAS_BYTES || level.lists.is_some()) {
            return Err(too_complex("bytes in an alias, and none within introspection", MAX_ALIAS_BYTES));
        }
        if level.fields == MAX_DEPTH {
            return Err(too_deep("fields", MAX_DEPTH));
        }
        if lists > Some(MAX_INTROSPECTION_DEPTH) {
            return Err(too_deep("lists of types and fields", MAX_INTROSPECTION_DEPTH));
        }
        self.introspects |= lists.is_some();
        if level.fields == 0 {
            self.roots.push(&field.response_key().node);
        }
        self.selections(
            &field.selection_set.node,
            Level { fields: level.fields + 1, lists, ..level },
            &mut Siblings::new(),
        )
    }
}
