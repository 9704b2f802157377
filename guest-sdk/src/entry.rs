//! The bodies of the exports that `#[task]` and `#[init]` write.

use std::any::type_name;
use std::fmt::Display;
use std::marker::PhantomData;

use postcard::ser_flavors::Flavor;
use serde::{Deserialize, Serialize};
use wasmpi_abi::{Field, Signature, TypeRef};

use crate::sys;
use crate::trace::Tracer;

/// The arguments that have not been decoded yet. They are leaked, so tasks may borrow them.
pub struct Arguments(&'static [u8]);

/// Decodes the next argument.
pub fn argument<T: Deserialize<'static>>(arguments: &mut Arguments, name: &str) -> T {
    let Ok((value, rest)) = postcard::take_from_bytes(arguments.0) else {
        // The host has checked the shape, so it was the type's own validation that failed.
        sys::reject(&format!("argument `{name}` is not a valid {}", type_name::<T>()))
    };
    arguments.0 = rest;
    value
}

/// Collects a task's signature.
pub struct Describer {
    name: &'static str,
    doc: &'static str,
    params: Vec<Field>,
    tracer: Tracer,
}

impl Describer {
    /// Starts with no parameters.
    pub fn new(name: &'static str, doc: &'static str) -> Self {
        sys::report_panics();
        Self { name, doc, params: Vec::new(), tracer: Tracer::default() }
    }

    fn finish<T: Serialize + Deserialize<'static>>(mut self) {
        let result = self.tracer.trace_result::<T>();
        let result = result.unwrap_or_else(|why| sys::fail(&format!("its result: {why}")));
        set_result(&Signature {
            name: self.name.to_owned(),
            doc: self.doc.to_owned(),
            params: self.params,
            result,
            types: self.tracer.into_types(),
        });
    }
}

/// A parameter that has been traced.
pub struct Parameter<T>(TypeRef, PhantomData<T>);

/// Adds a parameter.
pub fn parameter<T: Deserialize<'static>>(describer: &mut Describer, name: &str) -> Parameter<T> {
    let ty = describer.tracer.trace::<T>();
    let ty = ty.unwrap_or_else(|why| sys::fail(&format!("parameter `{name}`: {why}")));
    describer.params.push(Field { name: name.to_owned(), ty });
    Parameter(ty, PhantomData)
}

impl<T> Parameter<T> {
    /// Stands for a value of the parameter, so that `T` can be inferred. It is never called.
    pub fn value(&self) -> T {
        unreachable!()
    }
}

/// A parameter with `Serialize`. Method lookup prefers this to [`Unwritable`].
pub trait Writable {
    /// Adds the defaults of its fields to the signature.
    fn find_defaults(&self, describer: &mut Describer);
}
impl<T: Serialize + Deserialize<'static>> Writable for Parameter<T> {
    fn find_defaults(&self, describer: &mut Describer) {
        describer.tracer.find_defaults::<T>(self.0);
    }
}

/// A parameter without `Serialize`.
pub trait Unwritable {
    /// Does nothing, since its defaults cannot be learned.
    fn find_defaults(&self, _: &mut Describer) {}
}
impl<T> Unwritable for &Parameter<T> {}

/// Stands for a task's return type.
pub struct Returns<R>(PhantomData<R>);

/// Names the return type of `task` without calling it.
pub fn returns<R>(_task: &impl FnOnce(&mut Arguments) -> R) -> Returns<R> {
    Returns(PhantomData)
}

/// A return type that is a `Result`. Method lookup prefers this to [`Infallible`], so a `Result` is
/// known under any alias.
pub trait Fallible<T, E> {
    /// How the task's return value is treated.
    fn kind(&self) -> MayFail<T, E> {
        MayFail(PhantomData)
    }
}
impl<T, E> Fallible<T, E> for Returns<Result<T, E>> {}

/// Every return type but `Result`.
pub trait Infallible<T> {
    /// How the task's return value is treated.
    fn kind(&self) -> Plain<T> {
        Plain(PhantomData)
    }
}
impl<T> Infallible<T> for &Returns<T> {}

/// A task whose return value is its result.
pub struct Plain<T>(PhantomData<T>);

/// A task whose `Err` is a failure.
pub struct MayFail<T, E>(PhantomData<(T, E)>);

impl<T> Plain<T> {
    /// Runs the task on `len` bytes of arguments.
    pub fn call(self, len: u32, task: impl FnOnce(&mut Arguments) -> T)
    where
        T: Serialize,
    {
        sys::report_panics();
        set_result(&task(&mut Arguments(sys::arguments(len).leak())));
    }

    /// Hands the signature to the host.
    pub fn describe(self, describer: Describer)
    where
        T: Serialize + Deserialize<'static>,
    {
        describer.finish::<T>();
    }
}

impl<T, E> MayFail<T, E> {
    /// Runs the task on `len` bytes of arguments.
    pub fn call(self, len: u32, task: impl FnOnce(&mut Arguments) -> Result<T, E>)
    where
        T: Serialize,
        E: Display,
    {
        Plain(PhantomData).call(len, |arguments| {
            task(arguments).unwrap_or_else(|error| sys::fail(&format!("{error:#}")))
        });
    }

    /// Hands the signature to the host.
    pub fn describe(self, describer: Describer)
    where
        T: Serialize + Deserialize<'static>,
    {
        describer.finish::<T>();
    }
}

fn set_result<T: Serialize>(value: &T) {
    match postcard::serialize_with_flavor(value, ResultWriter(Vec::new())) {
        Ok(rest) => sys::set_result(&rest),
        Err(error) => sys::fail(&format!("postcard cannot carry {}: {error}", type_name::<T>())),
    }
}

/// The output of a result's encoder. It hands a large block to the host from where it lies, and
/// collects the rest.
struct ResultWriter(Vec<u8>);

impl Flavor for ResultWriter {
    type Output = Vec<u8>;

    #[inline]
    fn try_push(&mut self, byte: u8) -> postcard::Result<()> {
        self.0.push(byte);
        Ok(())
    }

    #[inline]
    fn try_extend(&mut self, bytes: &[u8]) -> postcard::Result<()> {
        if bytes.len() < 1 << 16 {
            self.0.extend_from_slice(bytes);
        } else {
            sys::append_result(&std::mem::take(&mut self.0));
            sys::append_result(bytes);
        }
        Ok(())
    }

    fn finalize(self) -> postcard::Result<Vec<u8>> {
        Ok(self.0)
    }
}

/// What an `#[init]` function may return.
#[diagnostic::on_unimplemented(
    message = "#[init] returns nothing or `Result<(), E>`: keep what it makes in a static"
)]
pub trait Initialised {
    /// Why it failed, if it did.
    fn failure(self) -> Option<String>;
}

impl Initialised for () {
    fn failure(self) -> Option<String> {
        None
    }
}

impl<E: Display> Initialised for Result<(), E> {
    fn failure(self) -> Option<String> {
        self.err().map(|error| format!("{error:#}"))
    }
}

/// Runs an `#[init]` function.
pub fn initialise<R: Initialised>(init: fn() -> R) {
    sys::report_panics();
    match init().failure() {
        Some(why) => sys::fail(&why),
        None => sys::prepare_for_snapshot(),
    }
}
