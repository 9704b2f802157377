//! `wasmpi run`: one call.

use std::convert::Infallible;
use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::time::Instant;

use wasmpi_abi::Field;
use wasmpi_core::driver::{CallHandle, Value};
use wasmpi_core::error::{Result, bad_input};
use wasmpi_core::task::options::Options;
use wasmpi_core::value::{Schema, TextArguments, encode_arguments, listed};

use super::build;
use crate::argument::{Argument, file_named_by};
use crate::columns::sole_struct;
use crate::flags::{CallFlags, PoolFlags};
use crate::records::RecordFlags;
use crate::result_file::ResultFile;
use crate::{Failure, files, hints, profile, signals, terminal};

/// Makes one call and prints its result as a line of JSON
#[derive(clap::Args)]
#[command(
    after_help = "Example:\n  wasmpi run examples/calc calc 21\n  wasmpi run examples/calc divide a=1 b=8"
)]
pub(crate) struct Run {
    /// A .wasm file, a bundle, or a crate's folder
    module: PathBuf,
    /// The task's name
    task: String,
    /// JSON, bare text for a string, NAME=VALUE or @FILE
    #[arg(value_name = "ARG", value_parser = unmarked)]
    arguments: Vec<String>,
    /// Write the result here: an array if it ends in .npy, and otherwise JSON
    #[arg(short, long, value_name = "FILE", default_value = "-", hide_default_value = true)]
    output: PathBuf,
    /// Write where the task spends its time here: a flame graph if it ends in .svg, and otherwise folded stacks
    #[arg(long, value_name = "FILE", value_parser = files::named(), conflicts_with = "cache")]
    profile: Option<PathBuf>,
    #[command(flatten)]
    call: CallFlags,
    #[command(flatten)]
    records: RecordFlags,
    #[command(flatten)]
    pool: PoolFlags,
}

impl Run {
    pub(crate) fn execute(self) -> Result<(), Failure> {
        let began = Instant::now();
        let package = build::package(&self.module, build::Kind::Tasks)?;
        let schema = &package.task(&self.task)?;
        let (fields_of_sole_struct, words) = assign(schema, &self.arguments)?;
        let named: Vec<_> = words.iter().filter_map(|(_, word)| file_named_by(word)).collect();
        let file = Some(&self.output).filter(|path| *path != Path::new("-"));
        let outputs = self.records.paths().chain(file).chain(&self.profile);
        files::protect(outputs, named.iter().chain([&self.module]).chain(self.call.old_modules()))?;
        let output = ResultFile::at(&self.output, schema)?;
        self.profile.as_deref().map(profile::check).transpose()?;
        let read = words.iter().map(|(param, word)| Argument::read(schema, param, word));
        let read = read.collect::<Result<Vec<_>>>()?;
        let values: Vec<_> =
            words.iter().zip(&read).map(|((param, _), read)| (*param, read.text())).collect();
        let arguments = TextArguments { schema, fields_of_sole_struct, values: &values };
        // A mistake is reported before the pool is paid for.
        let arguments = encode_arguments(schema, &arguments, &[]).map_err(bad_input)?;

        let module = build::initialise(package, &self.module)?;
        let pool = self.pool.start()?;
        let prepared = self.call.prepare(&pool, &module, &self.task)?;
        let mut options = Options::clone(prepared.options());
        options.sandbox_mut().is_profiled = self.profile.is_some();
        let prepared = prepared.with_options(options.clone());
        let mut records = self.records.open(&pool.info(), &self.task, began)?;
        let handle = pool.submit(None, || Ok(prepared.with_encoded(arguments)));
        signals::cancel_first(&handle);
        let result = watch(&handle).clone();
        let recorded =
            records.add(0, &handle, result.as_ref().err()).and_then(|()| records.finish());
        if handle.is_cache_hit() {
            let whose = if handle.is_reused() { ", and is an earlier module's" } else { "" };
            terminal::note(format_args!("note: the result is from the cache{whose}"));
            if let Some(hint) = hints::on_cache_hit(&options) {
                terminal::note(hint);
            }
        }
        let profiles = self.profile.as_ref().zip(handle.ran());
        let profiled =
            profiles.map_or(Ok(()), |(path, ran)| profile::write(path, &self.task, ran.profiles()));
        output.write(&result?)?;
        recorded?;
        Ok(profiled?)
    }
}

/// Waits for a call, and shows what it prints meanwhile.
fn watch(handle: &CallHandle) -> &Result<Value> {
    futures::executor::block_on(std::future::poll_fn(|context| {
        let result = handle.poll(context);
        handle.take_live_output().iter().flat_map(|output| output.lines()).for_each(terminal::note);
        result
    }))
}

type Assigned<'a> = Vec<(&'a Field, &'a str)>;

/// Gives each word its parameter. Words that name one take it, and the others take the rest in
/// order. The `bool` is true if they name the fields of a sole struct parameter instead.
fn assign<'a>(schema: &'a Schema, words: &'a [String]) -> Result<(bool, Assigned<'a>)> {
    let names_one_of = |fields: &[Field], word: &String| {
        word.split_once('=').is_some_and(|(name, _)| fields.iter().any(|field| field.name == name))
    };
    let fields = sole_struct(schema).map(|(_, fields)| fields).filter(|fields| {
        let names_it_whole = matches!(words, [word] if names_one_of(schema.params(), word));
        !names_it_whole && words.iter().any(|word| names_one_of(fields, word))
    });
    let params = fields.unwrap_or(schema.params());
    let named = |word: &'a String| {
        let (name, value) = word.split_once('=')?;
        Some((params.iter().find(|param| param.name == name)?, value))
    };
    let taken: Vec<_> = words.iter().filter_map(named).map(|(param, _)| &param.name).collect();
    let is_misspelt = |word: &&'a String| {
        let name = word.split_once('=').map_or("", |(name, _)| name);
        !name.is_empty()
            && name.chars().all(|c| c.is_alphanumeric() || c == '_')
            && named(word).is_none()
    };
    if let Some(word) = words.iter().find(is_misspelt).filter(|_| !taken.is_empty()) {
        let known = listed(params.iter().map(|param| param.name.as_str()));
        return Err(bad_input(format_args!(
            "{schema}: `{word:.80}` names none of {known}. If it is a value, put NAME= before it"
        )));
    }
    let mut free = params.iter().filter(|param| !taken.contains(&&param.name));
    let assigned =
        words.iter().map(|word| named(word).or_else(|| Some((free.next()?, word.as_str()))));
    assigned.collect::<Option<_>>().map(|words| (fields.is_some(), words)).ok_or_else(|| {
        let wanted = params.len();
        let plural = if params.len() == 1 { "" } else { "s" };
        bad_input(format_args!(
            "{schema}: expected {wanted} argument{plural}, found {}",
            words.len()
        ))
    })
}

/// What hides a negative number's dash from clap. No word of a command line can hold it.
const MARK: &str = "\0";

/// Hides the dash of a number among `run`'s arguments, since clap takes `-1e-3` and `-inf` for flags.
pub(crate) fn mark_negative_numbers(words: &mut [OsString], whole: &clap::Command) {
    let Some(run) =
        whole.find_subcommand("run").filter(|_| words.get(1).is_some_and(|word| word == "run"))
    else {
        return;
    };
    let takes_value = |word: &OsString| {
        let name = word.to_str().and_then(|word| word.strip_prefix("--"));
        let name = if word == "-o" { Some("output") } else { name };
        name.is_some()
            && run
                .get_arguments()
                .any(|flag| flag.get_long() == name && flag.get_action().takes_values())
    };
    // The module and the task come first.
    for position in 4..words.len() {
        let number = words[position]
            .to_str()
            .filter(|word| word.starts_with('-') && word.parse::<f64>().is_ok());
        if let Some(number) = number.filter(|_| !takes_value(&words[position - 1])) {
            words[position] = [MARK, number].concat().into();
        }
    }
}

fn unmarked(word: &str) -> Result<String, Infallible> {
    Ok(word.trim_start_matches(MARK).into())
}
