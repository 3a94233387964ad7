//! Turning a panic in a case into that trial's failure.

use std::cell::{Cell, RefCell};
use std::panic::{self, AssertUnwindSafe};
use std::sync::Once;

use crate::error::{Error, Result};

thread_local! {
    static IS_CATCHING: Cell<bool> = const { Cell::new(false) };
    static CAUGHT: RefCell<Option<Error>> = const { RefCell::new(None) };
}

pub(super) fn catch<T>(body: impl FnOnce() -> Result<T>) -> Result<T> {
    static HOOK: Once = Once::new();
    // Only a hook learns where the panic happened.
    HOOK.call_once(|| {
        let previous = panic::take_hook();
        panic::set_hook(Box::new(move |info| match info.location() {
            Some(location) if IS_CATCHING.get() => {
                let text = info.payload().downcast_ref::<String>().map(String::as_str);
                let text = text.or(info.payload().downcast_ref::<&str>().copied());
                let error = Error::new(format!("panicked: {}", text.unwrap_or_default()));
                CAUGHT.set(Some(error.at(location)));
            }
            _ => previous(info),
        }));
    });
    IS_CATCHING.set(true);
    let result = panic::catch_unwind(AssertUnwindSafe(body));
    IS_CATCHING.set(false);
    result.unwrap_or_else(|_| Err(CAUGHT.take().unwrap_or_else(|| Error::new("panicked"))))
}
