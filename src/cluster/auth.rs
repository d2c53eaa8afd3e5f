//! Which kind of authentication a process has, and the secret that it goes by.

use std::io;
use std::net::IpAddr;
use std::path::{Path, PathBuf};

use howdah_runtime::security::{Config, Secret};
use howdah_runtime::{Env, Settings};

use super::{ClusterError, home};

const HOW_TO_MAKE_A_SECRET: &str = "(umask 077; head -c 32 /dev/urandom | base64 > FILE)";
/// Under `dfs.http.policy=HTTPS_ONLY`: the setting that names a port then, Apache's number, and the one that it replaces.
const HTTPS_PORTS: [(&str, &str, &str); 3] = [
    ("dfs.namenode.https-address", "9871", "dfs.namenode.http-address"),
    ("dfs.namenode.secondary.https-address", "9869", "dfs.namenode.secondary.http-address"),
    ("dfs.datanode.https.address", "9865", "dfs.datanode.http.address"),
];

/// How clients prove who they are.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Auth {
    /// They do not: anyone who can reach a port can act as any user.
    None,
    /// By credentials that the cluster issues. Every connection is encrypted.
    Token,
    /// By a Kerberos ticket, under Hadoop's and HBase's settings. The cluster's own credentials work too.
    Kerberos,
}

impl std::str::FromStr for Auth {
    type Err = ClusterError;

    fn from_str(name: &str) -> Result<Self, ClusterError> {
        match name {
            "none" => Ok(Self::None),
            "token" => Ok(Self::Token),
            "kerberos" => Ok(Self::Kerberos),
            _ => Err(ClusterError::new("expected none, token or kerberos")),
        }
    }
}

/// What a builder was told.
#[derive(Clone, Debug, Default)]
pub struct Security {
    pub auth: Option<Auth>,
    pub secret_file: Option<PathBuf>,
}

impl Security {
    /// Also makes the settings agree with the outcome, since the guards go by those.
    pub fn decide(&self, listen: IpAddr, settings: &mut Settings) -> Result<Auth, ClusterError> {
        let auth = match self.auth {
            Some(Auth::None) if self.secret_file.is_some() => {
                return Err(ClusterError::new("--secret-file has no use with --auth none"));
            }
            Some(auth) => auth,
            None if settings.text(Config::AUTHENTICATION).is_some_and(|it| it.eq_ignore_ascii_case("kerberos")) => {
                Auth::Kerberos
            }
            None if self.secret_file.is_some() || !listen.is_loopback() => Auth::Token,
            None => Auth::None,
        };
        if auth == Auth::None {
            return Ok(auth);
        } else if self.auth.is_some() {
            settings.set(Config::AUTHENTICATION, if auth == Auth::Kerberos { "kerberos" } else { "simple" });
        }
        if auth == Auth::Kerberos
            && settings.text("dfs.http.policy").is_some_and(|it| it.eq_ignore_ascii_case("HTTPS_ONLY"))
        {
            for (key, usual, replaced) in HTTPS_PORTS {
                let address = settings.text(key).unwrap_or(usual).to_owned();
                settings.set(replaced, address);
            }
        }
        Ok(auth)
    }

    /// `own_data` is the data directory of a process that is the whole cluster. Any other has to be given the secret.
    pub async fn secret(&self, env: &Env, own_data: Option<&Path>) -> Result<Secret, ClusterError> {
        let path = self.secret_file.clone().or(own_data.map(|data| data.join(home::SECRET))).ok_or_else(|| {
            ClusterError::new(format_args!(
                "servers prove themselves to each other by a secret. Make one with `{HOW_TO_MAKE_A_SECRET}`, copy it \
                 to each machine, and give --secret-file FILE. On a trusted network, --auth none lets anyone in"
            ))
        })?;
        let fresh = self.secret_file.is_none().then(|| Secret::file_of(env.secret_bytes()));
        let (disk, failure) = (env.disk(), format!("cannot use the secret file {}", path.display()));
        let reading = env.blocking(move || match (disk.read(&path), fresh) {
            (Err(error), Some(fresh)) if error.kind() == io::ErrorKind::NotFound => {
                disk.write_atomically(&path, fresh.as_bytes()).map(|()| fresh.into_bytes())
            }
            (read, _) => read,
        });
        let secret = reading.await.map_err(|error| error.to_string()).and_then(|contents| Secret::parse(&contents));
        secret.map_err(|cause| ClusterError::new(format_args!("{failure}: {cause}")))
    }
}
