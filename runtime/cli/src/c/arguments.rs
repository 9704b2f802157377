//! A native build's flags, as they have to be for WebAssembly.

use std::ffi::OsString;
use std::path::PathBuf;

/// Flags after which nothing is linked.
const NO_LINK: [&str; 6] = ["-c", "-E", "-S", "-M", "-MM", "-fsyntax-only"];
/// Flags whose value is the next word.
const WITH_VALUE: [&str; 19] = [
    "-o",
    "-x",
    "-D",
    "-I",
    "-L",
    "-U",
    "-MF",
    "-MQ",
    "-MT",
    "-Xclang",
    "-Xlinker",
    "-idirafter",
    "-imacros",
    "-include",
    "-iquote",
    "-isystem",
    "-mllvm",
    "-target",
    "-z",
];
/// Flags that ask for what every module has, or that mean nothing without shared libraries.
const NEEDLESS: [&str; 17] = [
    "-fPIC",
    "-fpic",
    "-fPIE",
    "-fpie",
    "-pie",
    "-no-pie",
    "-rdynamic",
    "-static",
    "-lmpi",
    "-lmpich",
    "-lgomp",
    "-Wl,--as-needed",
    "-Wl,--no-as-needed",
    "-Wl,--start-group",
    "-Wl,--end-group",
    "-Wl,-z,now",
    "-Wl,-z,relro",
];
/// The starts of flags that choose a processor.
const FOR_A_PROCESSOR: [&str; 9] =
    ["-march=", "-mtune=", "-mcpu=native", "-mcmodel=", "-mavx", "-msse", "-mfma", "-m64", "-m32"];

#[derive(Default)]
pub(super) struct Arguments {
    pub(super) words: Vec<OsString>,
    /// What the user should know of flags that were changed.
    pub(super) notes: Vec<String>,
    pub(super) links: bool,
    pub(super) output: PathBuf,
    /// True if the C++ library is named, as it is when a C compiler links C++ objects.
    pub(super) names_cxx_library: bool,
}

/// The words of a file `@NAME`, or else the word itself. The compiler reports a file that is not there.
fn expand(word: OsString) -> Vec<OsString> {
    let read = || shlex::split(&std::fs::read_to_string(word.to_str()?.strip_prefix('@')?).ok()?);
    read()
        .map_or_else(|| vec![word.clone()], |words| words.into_iter().map(OsString::from).collect())
}

impl Arguments {
    pub(super) fn has(&self, is_it: impl Fn(&str) -> bool) -> bool {
        self.words.iter().any(|word| is_it(&word.to_string_lossy()))
    }

    pub(super) fn adapt(given: Vec<OsString>) -> Self {
        let mut adapted = Self { output: "a.out".into(), ..Self::default() };
        let mut has_input = false;
        let mut stops_early = false;
        let mut given = given.into_iter().flat_map(expand);
        while let Some(word) = given.next() {
            let text = word.to_string_lossy().into_owned();
            match text.as_str() {
                flag if WITH_VALUE.contains(&flag) => {
                    let value = given.next();
                    if let ("-o", Some(path)) = (flag, &value) {
                        adapted.output = path.into();
                    }
                    adapted.words.extend([word].into_iter().chain(value));
                }
                "-l" => adapted.words.push([word].into_iter().chain(given.next()).collect()),
                flag if NEEDLESS.contains(&flag) || flag.starts_with("-Wl,-rpath") => {}
                "-lstdc++" | "-lc++" => adapted.names_cxx_library = true,
                "-fopenmp" => {
                    adapted.notes.push("-fopenmp is -fopenmp-simd: a rank has one thread".into());
                    adapted.words.push("-fopenmp-simd".into());
                }
                "-pthread" => {
                    adapted.notes.push("-pthread is left out: a rank has one thread".into())
                }
                flag if FOR_A_PROCESSOR.iter().any(|start| flag.starts_with(start)) => {
                    adapted
                        .notes
                        .push(format!("{flag} is left out: a module runs on any processor"));
                }
                other => {
                    has_input |= other == "-" || !other.starts_with('-');
                    stops_early |= NO_LINK.contains(&other);
                    if let Some(path) = other.strip_prefix("-o") {
                        adapted.output = path.into();
                    }
                    adapted.words.push(word);
                }
            }
        }
        adapted.links = has_input && !stops_early;
        adapted
    }
}
