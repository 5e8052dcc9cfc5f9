//! Turns the arguments of a list, and of the relations that are selected in it, into a request.

use std::sync::Arc;

use serde_json::Value;

use crate::domain::index::conditions::Condition;
use crate::domain::index::words;
use crate::domain::key_ranges::KeyRanges;
use crate::service::graphql::selection::Selection;
use crate::service::graphql::view::View;
use crate::service::live::request::Request;
use crate::service::live::view::Views;
use crate::service::problem::{Code, Problem};

const MAX_SEARCH_BYTES: usize = 1_024;

/// `page` is a field whose type is the list's page, or its change. Each relation in it is told its place in the request.
pub(in crate::service::graphql) fn request(
    view: &View,
    views: &Views,
    page: &mut Selection,
) -> Result<Request, Problem> {
    let mut arguments = std::mem::take(&mut page.arguments);
    let mut take = |name: &str| arguments.remove(name);
    let mut request = Request::of_keys(take("keys").map_or(Ok(KeyRanges::all()), |keys| view.listed_keys(keys))?);
    if let Some(filter) = take("where") {
        super::filter::read(view, filter, &mut request).map_err(|why| Code::BadInput.because(why))?;
    }
    if let (Some(Value::String(search)), Some(field)) = (take("search"), view.indexed.words) {
        if search.len() > MAX_SEARCH_BYTES {
            return Err(Code::BadInput.because(format_args!("`search` may take {MAX_SEARCH_BYTES} bytes")));
        }
        request
            .conditions
            .fields
            .extend(words::beginnings(&search).into_iter().map(|values| Condition { field, values }));
    }
    let order = take("orderBy");
    request.order = view
        .indexed
        .orders()
        .into_iter()
        .find(|(name, _)| order.as_ref().is_some_and(|order| order == name))
        .map(|(_, order)| order);
    [request.after, request.before] = ["after", "before"].map(|name| take(name)?.as_str().map(Into::into));
    (request.size, request.is_from_end) = match (view.size("first", take("first"))?, view.size("last", take("last"))?) {
        (Some(_), Some(_)) => return Err(Code::BadInput.because("give `first` or `last`, and not both")),
        (first, last) => (first.or(last), last.is_some()),
    };
    (request.wants_page_info, request.wants_total) = (page.has("pageInfo"), page.has("total"));
    if !(request.wants_page_info || page.has("entries") || page.has("key")) {
        request.size = Some(0);
    }
    for entries in page.below_mut().iter_mut().filter(|field| *field.name == *"entries") {
        add_relations(view, views, entries, &mut request)?;
    }
    Ok(request)
}

fn add_relations(view: &View, views: &Views, entry: &mut Selection, request: &mut Request) -> Result<(), Problem> {
    for field in entry.below_mut() {
        let Some(number) = view.outline.relations.iter().position(|relation| relation.field == *field.name) else {
            continue;
        };
        let (target, has_many) = (&views.target_of(view, number).declared, view.outline.relations[number].has_many);
        let related = if has_many {
            self::request(target, views, field)?
        } else {
            let mut related = Request::of_keys(KeyRanges::all());
            add_relations(target, views, field, &mut related).map(|()| related)?
        };
        field.related = Some((request.related.len(), has_many));
        request.related.push((number, Arc::new(related)));
    }
    Ok(())
}
