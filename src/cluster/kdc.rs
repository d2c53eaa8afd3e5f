//! MIT's KDC, with a realm of its own, for a temporary cluster under Kerberos.

#![expect(clippy::disallowed_methods, reason = "it runs other programs, beside the roles")]

use std::fs::Permissions;
use std::io::{self, Write};
use std::net::{Ipv4Addr, TcpListener};
use std::os::unix::fs::PermissionsExt;
use std::os::unix::process::CommandExt;
use std::path::PathBuf;
use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};

use howdah_runtime::{Settings, process_user};
use tempfile::TempDir;

const REALM: &str = "HOWDAH.TEST";
const START_LIMIT: Duration = Duration::from_secs(20);
/// The shell's input closes however this process ends, so no KDC is left behind.
const RUN_UNTIL_INPUT_ENDS: &str = "krb5kdc -n & read _; kill $!; wait";
/// Which the settings may change.
const DEFAULTS: [(&str, &str); 8] = [
    ("hbase.security.authentication", "kerberos"),
    ("hbase.security.authorization", "true"),
    // Every client takes privacy but Go's, which cannot encrypt its calls.
    ("hadoop.rpc.protection", "privacy,authentication"),
    ("hbase.rpc.protection", "privacy"),
    ("hbase.thrift.security.qop", "privacy"),
    ("dfs.block.access.token.enable", "true"),
    ("dfs.encrypt.data.transfer", "true"),
    ("dfs.encrypt.data.transfer.cipher.suites", "AES/CTR/NoPadding"),
];

pub struct Kdc {
    server: Option<Child>,
    home: TempDir,
}

impl Kdc {
    /// Blocks. The servers' principal and the first ticket are of this process's user, who is thus the superuser.
    pub fn start(password: &str) -> io::Result<Self> {
        let home =
            tempfile::Builder::new().prefix("howdah-kdc-").permissions(Permissions::from_mode(0o700)).tempdir()?;
        let (mut kdc, user) = (Self { server: None, home }, process_user());
        kdc.write_profile()?;
        kdc.run("kdb5_util", &["create", "-s"], &format!("{password}\n{password}\n"))?;
        let keytab = kdc.path("keytab");
        let principals = [&user, &format!("{user}/localhost"), "HTTP/localhost", "HTTP/127.0.0.1"];
        let orders = principals.map(|name| format!("addprinc -randkey {name}\nktadd -k \"{keytab}\" {name}\n"));
        kdc.run("kadmin.local", &[], &orders.concat())?;

        let mut server = kdc.command("sh");
        // In a group of its own, Ctrl-C does not take it from a command that is still cleaning up.
        server.args(["-c", RUN_UNTIL_INPUT_ENDS]).stdout(Stdio::null()).stderr(Stdio::null()).process_group(0);
        kdc.server = Some(server.spawn()?);
        let began = Instant::now();
        while let Err(error) = kdc.run("kinit", &["-k", "-t", &keytab, &user], "") {
            if began.elapsed() > START_LIMIT {
                return Err(error);
            }
            std::thread::sleep(Duration::from_millis(10));
        }
        Ok(kdc)
    }

    pub fn add_to(&self, settings: &mut Settings) {
        let (keytab, principal) = (self.path("keytab"), format!("{}/localhost@{REALM}", process_user()));
        for role in ["dfs.namenode", "dfs.datanode", "hbase.master", "hbase.regionserver", "hbase.thrift"] {
            settings.set(format!("{role}.keytab.file"), &keytab);
            settings.set(format!("{role}.kerberos.principal"), &principal);
        }
        settings.set("dfs.web.authentication.kerberos.keytab", &keytab);
        settings.set("dfs.web.authentication.kerberos.principal", format!("HTTP/localhost@{REALM}"));
        DEFAULTS.iter().for_each(|(key, value)| settings.set_default(key, value));
    }

    /// With these, clients have the superuser's ticket, and `kadmin.local` adds further users.
    pub fn variables(&self) -> [(&'static str, String); 3] {
        let profile = self.path("krb5.conf");
        [("KRB5_CONFIG", profile.clone()), ("KRB5_KDC_PROFILE", profile), ("KRB5CCNAME", self.path("tickets"))]
    }

    fn path(&self, name: &str) -> String {
        self.home.path().join(name).display().to_string()
    }

    fn write_profile(&self) -> io::Result<()> {
        let (address, home) = (TcpListener::bind((Ipv4Addr::LOCALHOST, 0))?.local_addr()?, self.home.path().display());
        let profile = format!(
            "[libdefaults]\ndefault_realm = {REALM}\nudp_preference_limit = 1\nrdns = false\n\
             dns_canonicalize_hostname = false\ndns_lookup_kdc = false\nqualify_shortname = \"\"\n\
             [realms]\n{REALM} = {{\nkdc = {address}\nkdc_listen = {address}\nkdc_tcp_listen = {address}\n\
             database_name = {home}/principals\nkey_stash_file = {home}/stash\n}}\n\
             [logging]\ndefault = FILE:{home}/log\n"
        );
        std::fs::write(self.path("krb5.conf"), profile)
    }

    /// Packages put the KDC's programs in the `sbin` beside a `bin`, which is seldom on a user's path.
    fn command(&self, program: &str) -> Command {
        let path = Vec::from_iter(std::env::split_paths(&std::env::var_os("PATH").unwrap_or_default()));
        let beside = path.iter().filter(|it| it.ends_with("bin")).map(|it| it.with_file_name("sbin"));
        let path = std::env::join_paths(path.iter().map(PathBuf::from).chain(beside)).unwrap_or_default();
        let mut command = Command::new(program);
        command.envs(self.variables()).env("PATH", path).stdin(Stdio::piped());
        command
    }

    fn run(&self, program: &str, arguments: &[&str], input: &str) -> io::Result<()> {
        let spawned = self.command(program).args(arguments).stdout(Stdio::null()).stderr(Stdio::piped()).spawn();
        let mut child = spawned.map_err(|error| {
            let packages = "On Debian it is in krb5-kdc, krb5-admin-server or krb5-user";
            io::Error::other(format!("cannot run {program}: {error}. {packages}"))
        })?;
        // If it has ended already, its own words say more.
        let _ = child.stdin.take().map(|mut stdin| stdin.write_all(input.as_bytes()));
        let output = child.wait_with_output()?;
        let failure =
            || io::Error::other(format!("{program} failed: {}", String::from_utf8_lossy(&output.stderr).trim()));
        output.status.success().then_some(()).ok_or_else(failure)
    }
}

impl Drop for Kdc {
    /// Waiting closes the shell's input first.
    fn drop(&mut self) {
        let _ = self.server.as_mut().map(Child::wait);
    }
}
