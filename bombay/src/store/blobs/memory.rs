//! Objects in memory.

use std::collections::BTreeMap;
use std::future::ready;
use std::io::Cursor;
use std::sync::Arc;

use bombay_runtime::platform::Mutex;

use super::content::Content;
use super::{BlobReader, Found, Object, ObjectName, Objects, lost};
use crate::store::port::Pending;

pub(crate) struct InMemory(pub(crate) Mutex<BTreeMap<ObjectName, Arc<[u8]>>>);

impl InMemory {
    pub(crate) fn new() -> Self {
        Self(Mutex::new(BTreeMap::new()))
    }
}

impl Objects for InMemory {
    fn check(&self, _: Option<&str>, _: bool) -> Pending<'_, ()> {
        Box::pin(ready(Ok(())))
    }

    fn put<'a>(&'a self, object: Object<'a>, content: Content<'a>) -> Pending<'a, ()> {
        Box::pin(async move {
            content.into_bytes().await.map(|bytes| drop(self.0.lock().insert(object.name, bytes.into())))
        })
    }

    fn find<'a>(&'a self, object: Object<'a>) -> Pending<'a, Found> {
        Box::pin(ready(Ok(if self.0.lock().contains_key(&object.name) { Found::Declared } else { Found::Nothing })))
    }

    fn get<'a>(&'a self, object: Object<'a>) -> Pending<'a, BlobReader> {
        let bytes = self.0.lock().get(&object.name).cloned().ok_or_else(|| lost(object));
        Box::pin(ready(bytes.map(|bytes| BlobReader(Box::pin(Cursor::new(bytes))))))
    }

    fn delete(&self, name: ObjectName) -> Pending<'_, ()> {
        self.0.lock().remove(&name);
        Box::pin(ready(Ok(())))
    }
}
