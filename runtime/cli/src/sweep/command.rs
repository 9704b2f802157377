//! A sweep of a plain command: each row fills in its words, and the files of its streams.

use std::collections::HashSet;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use wasmpi_abi::{Field, Signature, Type};
use wasmpi_core::driver::PreparedTask;
use wasmpi_core::error::{Result, bad_input};
use wasmpi_core::module::COMMAND_TASK;
use wasmpi_core::task::Digest;
use wasmpi_core::task::options::{Options, Streams};
use wasmpi_core::value::{Schema, Stored, Text, TextArguments, encode_arguments, json_of};

use super::in_flight::RowCall;
use super::read::grid::Grid;
use super::read::row::cell_of_json;
use super::read::steps::Steps;
use super::template::Template;
use crate::columns::is_alike;
use crate::flags::assignment;

/// The name of a row's number, unless a column has it.
const INDEX: &str = "index";
const STEM: &str = ".stem";

#[derive(clap::Args)]
#[command(next_help_heading = "Plain commands")]
pub(crate) struct CommandFlags {
    /// The files that match, as values of {NAME}. {NAME.stem} lacks their folder and ending
    #[arg(long, value_name = "NAME=PATTERN", value_parser = assignment, conflicts_with = "range")]
    glob: Vec<(String, String)>,
    /// The file that a row's command reads, such as {file}
    #[arg(long, value_name = "PATH")]
    stdin: Option<String>,
    /// The file that a row's output goes to, such as out/{index}.txt
    #[arg(long, value_name = "PATH", conflicts_with = "gather")]
    stdout: Option<String>,
}

impl CommandFlags {
    /// The files that rows will read, as far as the flags alone say.
    pub(crate) fn input_files(&self) -> Vec<PathBuf> {
        // What is wrong with a pattern is said when the sweep is opened.
        let globbed =
            self.glob.iter().flat_map(|(_, pattern)| matching(pattern).unwrap_or_default());
        globbed.chain(self.stdin.clone().filter(|path| path != "-")).map(Into::into).collect()
    }

    /// Refuses these flags for a task.
    pub(crate) fn require_none(&self) -> Result<()> {
        match self.glob.is_empty() && self.stdin.is_none() && self.stdout.is_none() {
            true => Ok(()),
            false => Err(bad_input(
                "--glob, --stdin and --stdout are for the `main` of a plain command. A task takes \
                 a file as @FILE, or from a folder that --dir grants",
            )),
        }
    }
}

pub(crate) struct CommandSweep {
    words: Vec<Template>,
    stdin: Option<Template>,
    stdout: Option<Template>,
    /// Each glob's name and files.
    globs: Vec<(String, Vec<String>)>,
    /// The files that no row may write: the sweep's own, those of its globs, and those read so far.
    inputs: HashSet<Digest>,
    /// The files that rows have been given to write.
    outputs: HashSet<Digest>,
}

impl CommandSweep {
    /// `own_files` are those that the sweep reads or writes itself.
    pub(crate) fn new(
        flags: &CommandFlags,
        words: &[String],
        own_files: &[PathBuf],
    ) -> Result<Self> {
        let parse = |word: &String| Template::parse(word).map_err(bad_input);
        let globs = flags.glob.iter().map(|(name, pattern)| Ok((name.clone(), matching(pattern)?)));
        let globs: Vec<_> = globs.collect::<Result<_>>()?;
        let globbed = globs.iter().flat_map(|(_, files)| files).map(Path::new);
        let kept = own_files.iter().map(PathBuf::as_path).chain(globbed);
        Ok(Self {
            words: words.iter().map(parse).collect::<Result<_>>()?,
            stdin: flags.stdin.as_ref().map(parse).transpose()?,
            stdout: flags.stdout.as_ref().map(parse).transpose()?,
            outputs: HashSet::new(),
            inputs: kept.filter(|_| flags.stdout.is_some()).map(identity).collect(),
            globs,
        })
    }

    /// The words that need no more than the globs, with the first file of each.
    pub(crate) fn words_with_first_files(&self) -> Vec<String> {
        let first = |name: &str| self.globs.iter().find(|(glob, _)| glob == name)?.1.first();
        let known = self.words.iter().filter(|word| word.names().all(|name| first(name).is_some()));
        known
            .map(|word| word.fill(&|name: &str| first(name).cloned().unwrap_or_default()))
            .collect()
    }

    /// Whether rows may differ in their files alone. A seed follows from the words.
    pub(crate) fn has_names_in_paths_alone(&self) -> bool {
        let in_words: Vec<_> = self.words.iter().flat_map(Template::names).collect();
        let mut in_paths = self.stdin.iter().chain(&self.stdout).flat_map(Template::names);
        in_paths.any(|name| !in_words.contains(&name.strip_suffix(STEM).unwrap_or(name)))
    }

    /// What rows are read by: a signature with text for each name that the templates use, and the
    /// grid of the flags.
    pub(crate) fn reading(
        &self,
        range: Option<Steps>,
        lists: &[(String, String)],
        constants: &[(String, String)],
        has_input: bool,
    ) -> Result<(Arc<Schema>, Grid)> {
        let mut params: Vec<Field> = Vec::new();
        let templates = self.words.iter().chain(&self.stdin).chain(&self.stdout);
        for name in templates.flat_map(Template::names) {
            let name = name.strip_suffix(STEM).unwrap_or(name);
            if params.iter().all(|param| param.name != name) {
                params.push(Field { name: name.into(), ty: (name == INDEX).into() });
            }
        }
        if params.is_empty() && (has_input || range.is_some()) {
            return Err(bad_input(
                "every row would run the same command: put {NAME} among its words after --",
            ));
        }
        let given = self.globs.iter().map(|(name, _)| name);
        let mut given = given.chain(lists.iter().chain(constants).map(|(name, _)| name));
        if let Some(name) =
            given.find(|name| !params.iter().any(|param| is_alike(name, &param.name)))
        {
            return Err(bad_input(format_args!(
                "no word or path has {{{name}}} in it: put that where its value belongs"
            )));
        }
        let types = vec![Type::String, Type::Option(0), Type::Unit];
        let signature =
            Signature { name: COMMAND_TASK.into(), doc: String::new(), params, result: 2, types };
        let schema = Schema::new(signature).map_err(bad_input)?;
        let grid = Grid::of_words(&schema, range, &self.globs, lists, constants)?;
        Ok((Arc::new(schema), grid))
    }

    pub(crate) fn call(
        &mut self,
        task: &PreparedTask,
        index: u64,
        row: &TextArguments,
    ) -> Result<RowCall, String> {
        let cell = |name: &str| match row.values.iter().find(|(field, _)| field.name == name) {
            Some((_, Text::Json(json))) => Some(cell_of_json(json)),
            Some((_, Text::Cell(text) | Text::Verbatim(text))) => Some(text.to_string()),
            Some((_, Text::Stored(Stored { schema, ty, bytes }))) => {
                json_of(schema, ty, bytes).as_deref().map(cell_of_json)
            }
            _ => None,
        };
        let mut required = row.schema.params().iter().filter(|param| param.name != INDEX);
        if let Some(param) = required.find(|param| cell(&param.name).is_none()) {
            return Err(format!("the row has no `{}`", param.name));
        }
        let value_of = |name: &str| match name.strip_suffix(STEM).and_then(cell) {
            Some(file) => Path::new(&file).file_stem().unwrap_or_default().display().to_string(),
            None => cell(name).unwrap_or_else(|| index.to_string()),
        };
        let words: Vec<_> = self.words.iter().map(|word| word.fill(&value_of)).collect();
        let stdin = self.stdin.as_ref().map(|path| PathBuf::from(path.fill(&value_of)));
        let stdout = self.stdout.as_ref().map(|path| path.fill_path(&value_of));
        let stdout = stdout.transpose().map_err(|why| format!("--stdout {why}"))?;

        let mut options = Options::clone(task.options());
        if let Some(path) = stdin.as_ref().filter(|path| !path.is_file()) {
            return Err(format!("--stdin {} is not a file", path.display()));
        }
        if options.cache.is_some() {
            let globbed = self.globs.iter().filter_map(|(name, _)| cell(name)).map(PathBuf::from);
            options.input_digests =
                globbed.chain(stdin.clone()).map(contents).collect::<Result<_, _>>()?;
            // Which of them the command reads as its input matters too.
            options.input_digests.extend(stdin.as_ref().map(|_| Digest::of(&[b"stdin"])));
        }
        if let Some(path) = &stdout {
            let may_open_files = !options.sandbox.grants.dirs.is_empty();
            self.claim(path, stdin.as_deref(), if may_open_files { &words } else { &[] })?;
        }
        let absolute =
            |path: &PathBuf| std::path::absolute(path).unwrap_or_else(|_| path.clone()).into();
        options.sandbox_mut().streams = Some(Box::new(Streams::Files {
            stdin: stdin.as_ref().map(absolute),
            stdout: stdout.as_ref().map(absolute),
        }));
        let arguments = encode_arguments(task.schema(), &(words,), &[])?;
        Ok(RowCall { task: task.with_options(options), arguments, stdin })
    }

    /// The task as the rows will call it, which decides the type of their results.
    pub(crate) fn example(&self, task: &PreparedTask) -> PreparedTask {
        let mut options = Options::clone(task.options());
        let stdout = self.stdout.as_ref().map(|_| Default::default());
        options.sandbox_mut().streams = Some(Box::new(Streams::Files { stdin: None, stdout }));
        task.with_options(options)
    }

    /// Reserves a file for one row's output. `words` are those that may name its inputs.
    fn claim(&mut self, path: &Path, stdin: Option<&Path>, words: &[String]) -> Result<(), String> {
        let refuse = |why: &str| Err(format!("--stdout {} is {why}", path.display()));
        if path.metadata().is_ok_and(|existing| !existing.is_file()) {
            return refuse("not a plain file");
        }
        if let Some(stdin) = stdin {
            let read = identity(stdin);
            if self.outputs.contains(&read) {
                return Err(format!("--stdin {} is an earlier row's output", stdin.display()));
            }
            self.inputs.insert(read);
        }
        let written = identity(path);
        let is_named = |word: &String| identity(Path::new(word)) == written;
        if self.inputs.contains(&written) || path.exists() && words.iter().any(is_named) {
            return refuse("an input: name another file");
        }
        match self.outputs.insert(written) {
            true => Ok(()),
            false => refuse("another row's output: put {index} in its name"),
        }
    }
}

/// What is the same for any two names of a file, whether or not it exists yet.
fn identity(path: &Path) -> Digest {
    let whole = std::path::absolute(path).unwrap_or_else(|_| path.into());
    let real =
        |start: &Path| Some(start.canonicalize().ok()?.join(whole.strip_prefix(start).ok()?));
    let real = whole.ancestors().find_map(real).unwrap_or_default();
    Digest::of(&[real.components().collect::<PathBuf>().as_os_str().as_encoded_bytes()])
}

fn contents(path: PathBuf) -> Result<Digest, String> {
    Digest::of_file(&path).map_err(|error| format!("cannot read {}: {error}", path.display()))
}

/// The files that a pattern matches, in order of name. As in a shell, `*` passes over hidden ones.
fn matching(pattern: &str) -> Result<Vec<String>> {
    let refuse = |why: &dyn std::fmt::Display| bad_input(format_args!("--glob {pattern}: {why}"));
    let options =
        glob::MatchOptions { require_literal_leading_dot: true, ..glob::MatchOptions::new() };
    let mut names = Vec::new();
    for path in glob::glob_with(pattern, options).map_err(|error| refuse(&error))? {
        let path = path.map_err(|error| refuse(&error))?;
        if path.is_file() {
            let name =
                path.to_str().ok_or_else(|| refuse(&format_args!("{path:?} is not UTF-8")))?;
            // The command would take it for a flag.
            names.push(if name.starts_with('-') { format!("./{name}") } else { name.into() });
        }
    }
    if names.is_empty() { Err(refuse(&"no file matches")) } else { Ok(names) }
}
