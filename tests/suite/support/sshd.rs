//! A real `sshd` on the testbed's login host, and a laptop that reaches it.

use std::fs;

use super::command::Invocation;
use super::testbed::Cluster;
use super::*;

/// node03, which does not have the cluster's `/tmp`, with a key for `ssh cluster`.
pub struct Laptop<'a> {
    cluster: &'a Cluster,
    /// A folder of its own.
    home: String,
}

impl<'a> Laptop<'a> {
    /// Starts the server, which ends with the testbed. A shell over there starts in the cluster's
    /// `work`, and prints.
    pub fn of(cluster: &'a Cluster) -> Self {
        let state = cluster.state.path().display();
        let work = cluster.work.path();
        fs::create_dir_all("/run/sshd").unwrap();
        fs::create_dir(format!("{state}/ssh")).unwrap();
        let server = format!(
            "HostKey {state}/ssh/host\nAuthorizedKeysFile {state}/ssh/user.pub\nStrictModes no\nPidFile none
            ListenAddress login\nSetEnv HOME={work} PATH={state}/bin:/usr/bin:/bin\n"
        );
        let client = format!(
            "Host cluster\nHostName login\nHost *\nIdentityFile {state}/ssh/user\nBatchMode yes
            UserKnownHostsFile {state}/ssh/known\nStrictHostKeyChecking accept-new\nLogLevel error\n"
        );
        fs::write(format!("{state}/ssh/server"), server).unwrap();
        fs::write(format!("{state}/ssh/client"), client).unwrap();
        cluster.work.write(".bashrc", "cd; printf 'Welcome!\\nNo line break'");
        let keys = format!(
            "for key in host user; do ssh-keygen -q -N '' -t ed25519 -f {state}/ssh/$key; done"
        );
        cluster
            .login(&format!("{keys}; /usr/sbin/sshd -f {state}/ssh/server -E {state}/ssh/log"))
            .ok();
        let laptop = Self { cluster, home: "/tmp/laptop".into() };
        let ssh = format!("#!/bin/sh\nexec /usr/bin/ssh -F {state}/ssh/client \"$@\"");
        let install =
            format!("mkdir -p {0}/bin && cat >{0}/bin/ssh && chmod +x {0}/bin/ssh", laptop.home);
        cluster.testbed(&["on", "node03", "sh", "-c", &install]).feed(&ssh).ok();
        wait_until("sshd answers", || laptop.run(&["ssh", "cluster", "true"]).status == Some(0));
        laptop
    }

    pub fn command(&self, words: &[&str]) -> Invocation {
        let script = r#"cd "$0" && PATH=$0/bin:$PATH exec "$@""#;
        self.cluster.testbed(&["on", "node03", "sh", "-c", script, &self.home]).args(words)
    }

    pub fn run(&self, words: &[&str]) -> Ran {
        self.command(words).run()
    }

    pub fn write(&self, name: &str, contents: &str) {
        self.command(&["sh", "-c", r#"cat >"$0""#, name]).feed(contents).ok();
    }

    /// Copies a file of this machine, by way of the one folder that all hosts have.
    pub fn copy(&self, file: &str, name: &str) {
        let passing = self.cluster.state.path().join("passing");
        fs::copy(file, &passing).unwrap();
        self.run(&["mv", "--", passing.to_str().unwrap(), name]).ok();
    }
}
