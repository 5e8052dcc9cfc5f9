//! Takes the names of the prelude, so that generated code that relies on one does not compile.

/// Declares the impostors in the module that calls it.
macro_rules! shadow_the_prelude {
    () => {
        $crate::shadows::shadow_the_prelude! {
            Result Ok Err Option Some None Box Vec String Default Clone Into From Send Sync Sized Future
        }
    };
    ($($name:ident)+) => {$(
        #[allow(dead_code)]
        struct $name;
    )+};
}

pub(crate) use shadow_the_prelude;
