//! An argument may be a URL with a password, also where it was put in the wrong place. No message quotes one.

use std::ffi::OsString;

fn may_be_in(text: &str) -> bool {
    text.contains('@') || text.contains("://")
}

/// For an argument that is an object's name, and that messages quote.
pub(crate) fn refuse_url(text: &str) -> Result<String, &'static str> {
    match may_be_in(text) {
        true => Err("expected NAME or KIND/NAME; only `why` takes a URL"),
        false => Ok(text.into()),
    }
}

/// clap's error quotes the argument that it refuses.
pub(crate) fn hide(error: String, arguments: &[OsString]) -> String {
    arguments.iter().fold(error, |error, argument| {
        let argument = argument.to_string_lossy();
        let flag = argument
            .split_once('=')
            .filter(|_| argument.starts_with('-'));
        let value = flag.map_or(&*argument, |(_, value)| value);
        match may_be_in(value) {
            true => error.replace(value, "..."),
            false => error,
        }
    })
}
