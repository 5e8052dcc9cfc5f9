//! Any bytes as a frame to or from a remote actor. The decoder's files are built in, which spares a build of Zenoh.

#![no_main]

extern crate alloc;

use bombay::__private::cbor;

#[allow(dead_code)]
#[path = "../../../bombay-runtime/src/remote/actor"]
mod actor {
    mod cbor;
    mod error;
    mod frame;

    use self::error::{Ended, Rejection};
    use self::frame::{Body, Request, Response};

    pub fn read(bytes: &[u8]) {
        let _ = Response::decode(bytes).map(|response| response.encode());
        match Request::decode(bytes) {
            Ok(Request { body: Body::Message { args: Some(args), .. }, .. }) => {
                cbor::items(args).into_iter().flatten().for_each(|item| drop(cbor::decode::<ciborium::Value>(item)))
            }
            Ok(request) => assert!(Request::decode(&request.encode()).is_ok()),
            Err(rejection) => assert!(Response::decode(&Response::Rejected(rejection).encode()).is_some()),
        }
    }
}

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| actor::read(bytes));
