//! Why a value does not fit a type, and where inside it.

use std::fmt::{self, Display, Write};

use crate::task::limits;

/// The steps of a path that are shown. A deep one is cut in the middle.
const SHOWN_STEPS: usize = 12;

#[derive(Debug)]
pub(super) enum Mismatch {
    /// The bytes ended inside a value.
    Truncated,
    /// What was given as arguments is the task's one argument itself.
    BareArgument,
    Wrong(Box<Wrong>),
}

#[derive(Debug)]
pub(super) struct Wrong {
    why: String,
    /// The steps to the value at fault, innermost first.
    path: Vec<String>,
}

impl Mismatch {
    pub(super) fn new(why: impl Display) -> Self {
        Self::Wrong(Box::new(Wrong { why: why.to_string(), path: Vec::new() }))
    }

    pub(super) fn too_deep() -> Self {
        Self::new(format_args!("nested more than {} levels deep", limits::VALUE_DEPTH))
    }

    pub(super) fn in_field(self, name: &str) -> Self {
        self.within(format_args!(".{name}"))
    }

    pub(super) fn at_index(self, index: usize) -> Self {
        self.within(format_args!("[{index}]"))
    }

    fn within(mut self, step: fmt::Arguments) -> Self {
        if let Self::Wrong(wrong) = &mut self {
            wrong.path.push(step.to_string());
        }
        self
    }

    /// The way to the value at fault, such as `.grid[3].x`, or nothing at the top.
    pub(super) fn path(&self) -> String {
        let Self::Wrong(wrong) = self else { return String::new() };
        let mut text = String::new();
        for (shown, step) in wrong.path.iter().rev().enumerate() {
            match shown {
                _ if shown < SHOWN_STEPS || shown + 1 == wrong.path.len() => text.push_str(step),
                SHOWN_STEPS => _ = text.write_char('…'),
                _ => {}
            }
        }
        text
    }
}

impl Display for Mismatch {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Truncated => f.write_str("its bytes end before the signature says they do"),
            Self::BareArgument => f.write_str("expected a tuple of arguments"),
            Self::Wrong(wrong) => f.write_str(&wrong.why),
        }
    }
}

impl std::error::Error for Mismatch {}

impl serde::ser::Error for Mismatch {
    fn custom<T: Display>(why: T) -> Self {
        Self::new(why)
    }
}

impl serde::de::Error for Mismatch {
    fn custom<T: Display>(why: T) -> Self {
        Self::new(why)
    }
}

impl From<postcard::Error> for Mismatch {
    fn from(error: postcard::Error) -> Self {
        match error {
            postcard::Error::DeserializeUnexpectedEnd => Self::Truncated,
            error => Self::new(format_args!("its bytes do not follow the signature ({error})")),
        }
    }
}

/// Text from a user, quoted and cut to fit in a message.
pub(super) fn quoted(text: &str) -> String {
    match text.char_indices().nth(40) {
        Some((end, _)) => format!("{:?}…", &text[..end]),
        None => format!("{text:?}"),
    }
}

/// Names as a list in a message.
pub fn listed<'a>(names: impl IntoIterator<Item = &'a str>) -> String {
    names.into_iter().map(|name| format!("`{name}`")).collect::<Vec<_>>().join(", ")
}
