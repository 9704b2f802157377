//! Where a detached sweep is: `[HOST:]DIR`.

use std::path::PathBuf;

use wasmpi_core::error::{Result, bad_input};
use wasmpi_core::text::shell::shell_words;

use crate::flags::flag;

const REMOTE_COMMAND_HELP: &str = "The path of wasmpi on HOST [default: wasmpi]";

#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct Target {
    /// As it was written.
    text: String,
    pub(super) host: Option<String>,
    pub(super) folder: PathBuf,
}

#[derive(clap::Args)]
#[command(next_help_heading = "Jobs")]
pub(crate) struct DetachFlags {
    /// Leave the sweep in this folder to a chain of jobs, and return. With HOST, do that over ssh
    #[arg(
        long,
        value_name = "[HOST:]DIR",
        value_parser = Target::parse,
        requires = "job_time",
        conflicts_with_all = ["unordered", "report", "trace", "idle_timeout"]
    )]
    detach: Option<Target>,
    #[arg(long, value_name = "PATH", requires = "detach", help = REMOTE_COMMAND_HELP)]
    remote_command: Option<String>,
}

/// A detached sweep, and how to reach it.
#[derive(clap::Args)]
pub(crate) struct Destination {
    /// The folder that `map --detach` was given
    #[arg(value_name = "[HOST:]DIR", value_parser = Target::parse)]
    pub(super) target: Target,
    #[arg(long, value_name = "PATH", help = REMOTE_COMMAND_HELP)]
    remote_command: Option<String>,
}

impl DetachFlags {
    pub(crate) fn is_given(&self) -> bool {
        self.detach.is_some()
    }

    pub(super) fn destination(&self) -> Destination {
        Destination {
            target: self.detach.clone().unwrap_or_default(),
            remote_command: self.remote_command.clone(),
        }
    }
}

impl Destination {
    pub(super) fn host(&self) -> Result<Option<&str>> {
        match (&self.target.host, &self.remote_command) {
            (None, Some(_)) => Err(bad_input(
                "--remote-command is for a folder on another machine: write HOST:DIR",
            )),
            (host, _) => Ok(host.as_deref()),
        }
    }

    pub(super) fn remote_command(&self) -> String {
        let path = self.remote_command.as_deref().unwrap_or("wasmpi");
        path.strip_prefix("~/").map_or(path.into(), |from_home| format!("./{from_home}"))
    }

    /// How it is written in a command for the user to paste.
    pub(super) fn words(&self) -> String {
        let text = &self.target.text;
        let text = if text.starts_with('-') { format!("./{text}") } else { text.clone() };
        shell_words(&[vec![text], flag("--remote-command", &self.remote_command)].concat())
    }
}

impl Target {
    /// As for scp, a target is remote only if a colon comes before any slash. No shell will expand
    /// `~/` over there, where the home folder is the current one.
    pub(super) fn parse(text: &str) -> Result<Self, &'static str> {
        let has_bracket =
            |host: &str| host.split_once('[').is_some_and(|(user, _)| !user.contains(':'));
        let (host, folder) = match text.split_once("]:").filter(|(host, _)| has_bracket(host)) {
            Some((address, folder)) => (Some(address.replacen('[', "", 1)), folder),
            None => text
                .split_once(':')
                .map_or((None, text), |(host, folder)| (Some(host.into()), folder)),
        };
        let (host, folder) = match host {
            Some(host) if !host.contains('/') && !host.is_empty() => {
                (Some(host), folder.strip_prefix("~/").unwrap_or(folder))
            }
            _ => (None, text),
        };
        // ssh may put the host into a shell's command, by ProxyCommand.
        let is_plain = |c: char| c.is_alphanumeric() || "-_.@:%+".contains(c);
        match &host {
            Some(host) if host.starts_with('-') || host.contains("@-") => {
                Err("a host may not start with `-`")
            }
            Some(host) if !host.chars().all(is_plain) => Err(
                "that is no host's name. For a folder here whose name has a colon, start with ./",
            ),
            _ if folder.is_empty() || folder == "~" => Err("name a folder for the sweep"),
            _ => Ok(Self { text: text.into(), host, folder: folder.into() }),
        }
    }
}

#[test]
fn a_target_is_remote_as_it_is_for_scp() {
    let parse =
        |text| Target::parse(text).map(|target| (target.host, target.folder.display().to_string()));
    for local in ["sweep", "./a:b", "/x/a:b", ":a", "a/[b]:c"] {
        assert_eq!(parse(local), Ok((None, local.into())));
    }
    for (text, host, folder) in [
        ("me@hpc:~/a:b", "me@hpc", "a:b"),
        ("hpc:/x", "hpc", "/x"),
        ("me@[::1]:a", "me@::1", "a"),
        ("hpc:a[1]:b", "hpc", "a[1]:b"),
    ] {
        assert_eq!(parse(text), Ok((Some(host.into()), folder.into())));
    }
    for wrong in ["", "hpc:", "-oProxyCommand=x:a", "a;b:c", "me@-x:a"] {
        assert!(parse(wrong).is_err(), "{wrong}");
    }
}
