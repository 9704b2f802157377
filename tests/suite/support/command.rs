//! Runs the `wasmpi` command.

use std::ffi::OsStr;
use std::io::Write;
use std::path::Path;
use std::process::{Child, Command, Stdio};

use serde_json::Value;
use wasmpi::Launcher;

use super::{Folder, assert_has, guest_path, program, root};

pub struct Invocation(pub Command);

#[derive(Debug)]
pub struct Ran {
    pub status: Option<i32>,
    pub stdout: String,
    pub stderr: String,
}

pub fn wasmpi(arguments: &[&str]) -> Invocation {
    Invocation::of(program("wasmpi"), arguments)
}

/// A sweep over a task of the test guest.
pub fn map(task: &str, rest: &[&str]) -> Invocation {
    wasmpi(&["map", guest_path(), task]).args(rest).embedded()
}

impl Invocation {
    pub fn of(program: impl AsRef<OsStr>, arguments: &[&str]) -> Self {
        let mut command = Command::new(program);
        command.args(arguments).current_dir(root());
        command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
        Self(command)
    }

    pub fn args(mut self, arguments: &[&str]) -> Self {
        self.0.args(arguments);
        self
    }

    pub fn on(self, launcher: Launcher) -> Self {
        self.args(&["--launcher", &launcher.to_string(), "--oversubscribe"])
    }

    pub fn embedded(self) -> Self {
        self.on(Launcher::Embedded)
    }

    pub fn env(mut self, name: &str, value: impl AsRef<OsStr>) -> Self {
        self.0.env(name, value);
        self
    }

    pub fn in_folder(mut self, folder: impl AsRef<Path>) -> Self {
        self.0.current_dir(folder);
        self
    }

    /// With our programs on `PATH`, and the target folder that has the guests' dependencies built.
    pub fn like_a_user_in(self, folder: &Folder) -> Self {
        let programs = program("wasmpi").with_file_name("");
        let path = format!("{}:{}", programs.display(), std::env::var("PATH").unwrap());
        self.in_folder(folder.path())
            .env("PATH", path)
            .env("CARGO_TARGET_DIR", root().join("target"))
    }

    pub fn spawn(mut self) -> Child {
        self.0.spawn().unwrap()
    }

    pub fn run(self) -> Ran {
        self.feed("")
    }

    pub fn feed(self, input: &str) -> Ran {
        let mut child = self.spawn();
        let _ = child.stdin.take().unwrap().write_all(input.as_bytes());
        Ran::of(child)
    }
}

impl Ran {
    pub fn of(child: Child) -> Self {
        let output = child.wait_with_output().unwrap();
        let text = |bytes| String::from_utf8(bytes).unwrap();
        Self {
            status: output.status.code(),
            stdout: text(output.stdout),
            stderr: text(output.stderr),
        }
    }

    #[track_caller]
    pub fn ok(&self) -> &str {
        assert_eq!(self.status, Some(0), "{self:#?}");
        self.stdout.trim_end()
    }

    #[track_caller]
    pub fn json(&self) -> Value {
        serde_json::from_str(self.ok()).unwrap()
    }

    pub fn lines(&self) -> Vec<Value> {
        json_lines(&self.stdout)
    }

    #[track_caller]
    pub fn results(&self) -> Value {
        self.ok();
        self.lines().into_iter().map(|line| line["result"].clone()).collect()
    }

    #[track_caller]
    pub fn fails(&self, status: i32, parts: &[&str]) {
        assert_eq!((self.status, self.stdout.as_str()), (Some(status), ""), "{self:#?}");
        assert_has(&self.stderr, parts);
    }
}

pub fn json_lines(text: &str) -> Vec<Value> {
    text.lines().map(|line| serde_json::from_str(line).unwrap()).collect()
}
