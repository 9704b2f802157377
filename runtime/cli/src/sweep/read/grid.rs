//! Arguments that the command line adds to every row: `--range`, `--grid` and `--set`.

use std::borrow::Cow;
use std::ops::ControlFlow;
use std::sync::Arc;

use serde_json::value::RawValue;
use wasmpi_abi::{Field, Type};
use wasmpi_core::error::{Error, Result, bad_input};
use wasmpi_core::value::{Schema, Shared, Text, TextArguments, listed};

use super::echo::{InputColumn, Typing};
use super::row::{Emit, Row};
use super::steps::Steps;
use crate::argument::{Argument, Copies, file_named_by};
use crate::columns::Columns;

const EMPTY_VALUE: &str = "a value is empty: remove a comma, or write \"\" for an empty string";

/// Every combination of its axes' values, with the last axis changing fastest.
#[derive(Default)]
pub(crate) struct Grid {
    fields_of_sole_struct: bool,
    axes: Vec<Axis>,
}

struct Axis {
    field: Field,
    parts: Vec<Part>,
}

enum Part {
    /// One value, with the word that gave it.
    One(String, Shared),
    /// One value of a plain command, which stays text.
    Word(String),
    Steps(Steps),
}

impl Part {
    /// Reads and encodes the value that a word gives.
    fn one(schema: &Schema, field: &Field, word: String, copies: &Copies) -> Result<Self> {
        let encoded = match Argument::read(schema, field, &copies.word(&word))? {
            Argument::Encoded(encoded) => Ok(encoded),
            argument => argument.text().encode(schema, field),
        };
        Ok(Self::One(word, encoded.map_err(|why| misfit(schema, &why))?))
    }

    /// Refuses a range that does not fit the parameter. If its first two values and its last are
    /// right, so are the rest.
    fn steps(schema: &Schema, field: &Field, steps: Steps) -> Result<Self> {
        for position in [0, 1, steps.count.saturating_sub(1)] {
            if position < steps.count {
                let encoded = Text::Json(&steps.nth(position)).encode(schema, field);
                encoded.map_err(|why| misfit(schema, &why))?;
            }
        }
        Ok(Self::Steps(steps))
    }

    fn count(&self) -> u128 {
        match self {
            Self::One(..) | Self::Word(_) => 1,
            Self::Steps(steps) => steps.count,
        }
    }
}

impl Axis {
    fn count(&self) -> u128 {
        self.parts.iter().map(Part::count).fold(0, u128::saturating_add)
    }

    /// The word at this position among its values, unless that lies in a range.
    fn word_at(&self, mut position: u128) -> Option<&str> {
        for part in &self.parts {
            match (position.checked_sub(part.count()), part) {
                (Some(later), _) => position = later,
                (None, Part::One(word, _)) => return Some(word),
                (None, Part::Word(_) | Part::Steps(_)) => break,
            }
        }
        None
    }

    /// Each value's word, and what it stands for unless it lies in a range.
    fn values(&self) -> impl Iterator<Item = (Cow<'_, str>, Option<Text<'_>>)> {
        self.parts.iter().flat_map(|part| {
            (0..part.count()).map(move |position| match part {
                Part::One(word, value) => (word.into(), Some(Text::Encoded(value))),
                Part::Word(word) => (word.into(), Some(Text::Verbatim(word))),
                Part::Steps(steps) => (steps.nth(position).into(), None),
            })
        })
    }
}

fn misfit(schema: &Schema, why: &str) -> Error {
    bad_input(format_args!("{schema}: argument {why}"))
}

/// Splits at commas, but not at those inside a word that is JSON.
pub(crate) fn split_values(mut list: &str) -> Vec<String> {
    let mut words = Vec::new();
    loop {
        list = list.trim_start();
        let mut json = serde_json::Deserializer::from_str(list).into_iter::<&RawValue>();
        let quoted =
            if list.starts_with(['"', '[', '{']) { json.next().and_then(Result::ok) } else { None };
        let skipped = quoted.map_or(0, |json| json.get().len());
        let end = list[skipped..].find(',').map(|comma| skipped + comma);
        words.push(list[..end.unwrap_or(list.len())].trim_end().to_owned());
        let Some(end) = end else { return words };
        list = &list[end + 1..];
    }
}

/// Parses one item of a `--grid` list, and refuses what is more likely a slip than a wish.
fn list_item(schema: &Schema, field: &Field, word: String, copies: &Copies) -> Result<Part> {
    let refuse = |why: &str| bad_input(format_args!("--grid {}: {why}", field.name));
    let is_number = matches!(schema.without_option(field.ty), Type::Number(_));
    if word.is_empty() {
        return Err(refuse(EMPTY_VALUE));
    }
    if is_number
        && word.len() == 3
        && word.starts_with('0')
        && word.bytes().all(|byte| byte.is_ascii_digit())
    {
        return Err(refuse(&format!(
            "`,{word}` may be thousands: write numbers without a separator"
        )));
    }
    if is_number && word.contains(':') && !word.contains("..") && !word.starts_with('@') {
        return Err(refuse(&format!("{word} is no number: write a range as A..B:STEP")));
    }
    if !is_number || !word.contains("..") || word.starts_with('@') {
        return Part::one(schema, field, word, copies);
    }
    match Steps::parse(&word).map_err(|why| refuse(&why))? {
        Steps { count: 0, .. } => {
            Err(refuse(&format!("{word} is empty, as a range leaves out its end")))
        }
        steps => Part::steps(schema, field, steps),
    }
}

/// Parses one item of a `--grid` list for a plain command: a range, a JSON string, or any other text.
fn word_item(field: &Field, word: String) -> Result<Part> {
    let refuse = |why: &str| Err(bad_input(format_args!("--grid {}: {why}", field.name)));
    let is_numeric = |c: char| c.is_ascii_digit() || ".-=:_ ".contains(c);
    let is_range =
        word.contains("..") && word.chars().all(is_numeric) && word.contains(char::is_numeric);
    match Steps::parse(&word) {
        _ if word.is_empty() => refuse(EMPTY_VALUE),
        Ok(Steps { count: 0, .. }) => {
            refuse(&format!("{word} is empty, as a range leaves out its end"))
        }
        Ok(steps) => Ok(Part::Steps(steps)),
        Err(why) if is_range => refuse(&why),
        Err(_) => Ok(Part::Word(serde_json::from_str(&word).unwrap_or(word))),
    }
}

impl Grid {
    /// Makes the grid of these flags. `range` goes to the one argument that the others leave.
    pub(crate) fn new(
        schema: &Schema,
        range: Option<Steps>,
        lists: &[(String, String)],
        constants: &[(String, String)],
        copies: &Copies,
    ) -> Result<Self> {
        let names: Vec<_> = lists.iter().chain(constants).map(|(name, _)| name).collect();
        let parts_of = |position: usize, field: &Field| match lists.get(position) {
            Some((_, list)) => split_values(list)
                .into_iter()
                .map(|word| list_item(schema, field, word, copies))
                .collect(),
            None => Ok(vec![Part::one(
                schema,
                field,
                constants[position - lists.len()].1.clone(),
                copies,
            )?]),
        };
        Self::of_parts(schema, &names, parts_of, range, |field, steps| {
            Part::steps(schema, field, steps)
        })
    }

    /// Makes the grid of a plain command, whose values all stay text. Each glob is a name and its files.
    pub(crate) fn of_words(
        schema: &Schema,
        range: Option<Steps>,
        globs: &[(String, Vec<String>)],
        lists: &[(String, String)],
        constants: &[(String, String)],
    ) -> Result<Self> {
        let flags: Vec<_> = lists.iter().chain(constants).collect();
        let names: Vec<_> =
            globs.iter().map(|(name, _)| name).chain(flags.iter().map(|(name, _)| name)).collect();
        let parts_of = |position: usize, field: &Field| match position.checked_sub(globs.len()) {
            None => Ok(globs[position].1.iter().cloned().map(Part::Word).collect()),
            Some(flag) if flag < lists.len() => split_values(&flags[flag].1)
                .into_iter()
                .map(|word| word_item(field, word))
                .collect(),
            Some(flag) => Ok(vec![Part::Word(flags[flag].1.clone())]),
        };
        Self::of_parts(schema, &names, parts_of, range, |_, steps| Ok(Part::Steps(steps)))
    }

    /// Makes an axis for each name, of the parts that `parts_of` gives for its position.
    fn of_parts(
        schema: &Schema,
        names: &[&String],
        parts_of: impl Fn(usize, &Field) -> Result<Vec<Part>>,
        range: Option<Steps>,
        part_of_range: impl FnOnce(&Field, Steps) -> Result<Part>,
    ) -> Result<Self> {
        let refuse = |why: String| bad_input(format_args!("{schema}: {why}"));
        let columns = Columns::of(schema, names).map_err(refuse)?;
        let mut grid = Self {
            fields_of_sole_struct: columns.fields_of_sole_struct
                && (!names.is_empty() || range.is_some()),
            axes: Vec::new(),
        };
        let fields = columns.fields(schema);
        for (position, name) in names.iter().enumerate() {
            let Some((field, _)) = columns.matched.iter().find(|(_, named)| *named == position)
            else {
                let known = listed(fields.iter().map(|field| field.name.as_str()));
                return Err(refuse(format!("it takes no `{name}`, only {known}")));
            };
            let field = fields[*field].clone();
            grid.axes.push(Axis { parts: parts_of(position, &field)?, field });
        }
        if let Some(range) = range {
            let mut left = grid.fields_left(schema);
            if left.len() > 1 {
                left.retain(|field| schema.is_required(field));
            }
            let [field] = left[..] else {
                return Err(refuse(format!(
                    "--range gives one argument, and {} are left: name them with --grid or --set",
                    left.len()
                )));
            };
            let parts = vec![part_of_range(field, range)?];
            grid.axes.insert(0, Axis { field: field.clone(), parts });
        }
        Ok(grid)
    }

    fn names(&self) -> impl Iterator<Item = &String> {
        self.axes.iter().map(|axis| &axis.field.name)
    }

    /// The columns that it adds. One that has an `@FILE` among its values is text, to hold that word.
    pub(crate) fn columns(&self, schema: &Arc<Schema>) -> impl Iterator<Item = InputColumn> {
        self.axes.iter().map(|Axis { field, parts }| {
            let names_file =
                |part: &Part| matches!(part, Part::One(word, _) if file_named_by(word).is_some());
            let typing = match parts.iter().any(names_file) {
                true => Typing::None,
                false => Typing::Task(schema.clone(), field.clone()),
            };
            InputColumn { name: field.name.clone(), typing }
        })
    }

    pub(crate) fn gives(&self, field: &Field) -> bool {
        self.names().any(|name| *name == field.name)
    }

    pub(crate) fn gives_fields_of_sole_struct(&self) -> bool {
        self.fields_of_sole_struct
    }

    /// The parameters or fields that a row is still to give.
    pub(crate) fn fields_left<'a>(&self, schema: &'a Schema) -> Vec<&'a Field> {
        let columns =
            Columns { fields_of_sole_struct: self.fields_of_sole_struct, matched: Vec::new() };
        columns.fields(schema).iter().filter(|field| !self.gives(field)).collect()
    }

    /// Refuses a column for what the command line gives too, since one of them would be ignored.
    pub(crate) fn check_columns(&self, schema: &Schema, columns: &Columns) -> Result<(), String> {
        let fields = columns.fields(schema);
        let is_mixed = self.names().next().is_some()
            && columns.fields_of_sole_struct != self.fields_of_sole_struct;
        match columns
            .matched
            .iter()
            .map(|(field, _)| &fields[*field])
            .find(|field| is_mixed || self.gives(field))
        {
            Some(field) => {
                Err(format!("`{}` is given here and by --grid or --set: keep one", field.name))
            }
            None => Ok(()),
        }
    }

    /// The names of what is required and has no column, as a list for a message.
    pub(crate) fn missing(&self, schema: &Schema, columns: &Columns) -> Option<String> {
        let is_missing = |(index, field): &(usize, &Field)| {
            !columns.matched.iter().any(|(matched, _)| matched == index)
                && !self.gives(field)
                && schema.is_required(field)
        };
        let missing = columns.fields(schema).iter().enumerate().filter(is_missing);
        Some(listed(missing.map(|(_, field)| field.name.as_str())))
            .filter(|names| !names.is_empty())
    }

    pub(crate) fn points(&self) -> Option<u64> {
        let times = |product: u64, axis: &Axis| product.checked_mul(axis.count().try_into().ok()?);
        self.axes.iter().try_fold(1, times)
    }

    /// The words of the command line that gave arguments to the call with this index.
    pub(crate) fn words_at(&self, index: u64) -> impl Iterator<Item = (&Field, &str)> {
        let mut rest = u128::from(index);
        self.axes.iter().rev().filter_map(move |axis| {
            let position = rest.checked_rem(axis.count())?;
            rest /= axis.count();
            Some((&axis.field, axis.word_at(position)?))
        })
    }

    /// Emits the row once for each point. A bad one too, so that an index always means the same.
    pub(crate) fn expand(&self, row: Row, emit: &mut Emit) -> ControlFlow<()> {
        expand(&self.axes, row, emit)
    }
}

fn expand(axes: &[Axis], row: Row, emit: &mut Emit) -> ControlFlow<()> {
    let Some((axis, inner)) = axes.split_first() else { return emit(row) };
    axis.values().try_for_each(|(word, value)| {
        let given = row.arguments.as_ref().map_or(&[][..], |arguments| arguments.values);
        let own = (&axis.field, value.unwrap_or(Text::Json(&word)));
        let values: smallvec::SmallVec<[_; 8]> = given.iter().copied().chain([own]).collect();
        let arguments =
            row.arguments.clone().map(|given| TextArguments { values: &values, ..given });
        let echo = || [(row.echo)(), vec![word.to_string()]].concat();
        expand(inner, Row { arguments, echo: &echo, ..row }, emit)
    })
}
