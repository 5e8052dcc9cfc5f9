//! Whether the mirrors of an offer still read it. Here old code reads new data, which is the other way round from all
//! that a bus stores: a field may be added, and a variant may not.

use crate::domain::shape::Shape;

/// Says where rows in the shape `now` may not be read by a type that was written for the shape `was`.
pub(super) fn breach(was: &Shape, now: &Shape, path: &str) -> Option<String> {
    let within = |name: &str| if path.is_empty() { name.into() } else { format!("{path}.{name}") };
    match (was, now) {
        _ if was == now => None,
        (Shape::Default(was), now) => breach(was, now, path),
        (was, Shape::Default(now)) => breach(was, now, path),
        (Shape::Option(was), Shape::Option(now))
        | (Shape::Personal(was), Shape::Personal(now))
        | (Shape::List(was), Shape::List(now)) => breach(was, now, path),
        (Shape::Map(key, was), Shape::Map(same, now)) if key == same => breach(was, now, path),
        (Shape::Tuple(was), Shape::Tuple(now)) if was.len() == now.len() => {
            (0..).zip(was.iter().zip(now)).find_map(|(index, (was, now))| breach(was, now, &within(&index.to_string())))
        }
        (Shape::Struct(was), Shape::Struct(now)) => was.by_name.iter().find_map(|(name, field)| {
            // An alias is read and never written, so it does not stand for a field that has been renamed.
            let is_renamed =
                |names: &Vec<&str>| names.contains(&&**name) && names.iter().any(|it| !was.by_name.contains_key(*it));
            match now.by_name.get(name).filter(|_| !now.aliases.iter().any(is_renamed)) {
                Some(now) => breach(field, now, &within(name)),
                None => Some(format!("it has lost or renamed the field `{}`", within(name))),
            }
        }),
        (Shape::Enum(was), Shape::Enum(now)) => {
            now.by_name.iter().find_map(|(name, now)| match was.by_name.get(name) {
                Some(was) => breach(was, now, &within(name)),
                None => Some(format!("it has the new variant `{}`", within(name))),
            })
        }
        _ if path.is_empty() => Some("its key or its type has changed".into()),
        _ => Some(format!("the type of `{path}` has changed")),
    }
}
