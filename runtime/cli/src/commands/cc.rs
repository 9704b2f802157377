//! `wasmpi cc` and `wasmpi c++`.

use std::ffi::OsString;

use crate::Failure;
use crate::c::{Language, Toolchain};

#[derive(clap::Args)]
pub(crate) struct Cc {
    /// What the compiler is given
    #[arg(
        value_name = "ARG",
        required = true,
        allow_hyphen_values = true,
        trailing_var_arg = true
    )]
    words: Vec<OsString>,
}

impl Cc {
    pub(crate) fn execute(self, language: Language) -> Result<(), Failure> {
        Failure::unless_zero(Toolchain::find()?.run(language, self.words)?)
    }
}
