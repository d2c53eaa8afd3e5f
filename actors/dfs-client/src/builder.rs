//! A client that brings its own thread, for programs that are no role of a cluster.

use howdah_runtime::{Env, Settings, process_user};

use crate::error::Result;
use crate::{Config, DfsClient, Error, ErrorKind, FileSystem};

const DEFAULT_PORT: u16 = 8020;

/// From [`FileSystem::builder`].
#[derive(Clone, Debug)]
#[must_use]
pub struct FileSystemBuilder {
    url: String,
    user: Option<String>,
    settings: Settings,
}

impl FileSystemBuilder {
    pub(crate) fn new(url: &str) -> Self {
        Self { url: url.to_owned(), user: None, settings: Settings::default() }
    }

    /// Whom to act as. The default is `HADOOP_USER_NAME`, or else the operating system's user.
    pub fn user(self, user: impl Into<String>) -> Self {
        Self { user: Some(user.into()), ..self }
    }

    /// Sets one of Hadoop's client settings. Those that are read are `dfs.blocksize` and `dfs.replication`, which
    /// default to the NameNode's own, and `fs.permissions.umask-mode`.
    pub fn setting(mut self, key: impl Into<String>, value: impl ToString) -> Self {
        self.settings.set(key, value);
        self
    }

    /// Fails at once, as [`ErrorKind::Unavailable`], if nothing listens at the address.
    pub async fn connect(self) -> Result<FileSystem> {
        let namenode = address_in(&self.url).ok_or_else(|| {
            Error::new(ErrorKind::InvalidInput, format!("{:?} is not of the form hdfs://HOST:PORT", self.url))
        })?;
        let config = Config::from_settings(&self.settings, self.user.unwrap_or_else(process_user))
            .map_err(|error| Error::new(ErrorKind::InvalidInput, error.to_string()))?;
        let (env, threads) = Env::real(1)
            .map_err(|error| Error::new(ErrorKind::Other, format!("cannot start the client's thread: {error}")))?;
        let client = DfsClient::keeping(env, namenode, config, Some(threads));
        client.server_defaults().await?;
        Ok(client.file_system())
    }
}

/// The NameNode's `host:port`.
pub(crate) fn address_in(url: &str) -> Option<String> {
    let authority = url.strip_prefix("hdfs://")?.trim_end_matches('/');
    let (host, port) = match authority.rsplit_once(':') {
        Some((host, port)) if !authority.ends_with(']') => (host, port.parse().ok()?),
        _ => (authority, DEFAULT_PORT),
    };
    (!host.is_empty() && !host.contains(['/', '@'])).then(|| format!("{host}:{port}"))
}

#[cfg(test)]
mod tests {
    use futures::executor::block_on;

    use super::*;

    #[test]
    fn a_url_names_a_host_and_perhaps_a_port_and_nothing_else() {
        for (url, address) in [("hdfs://nn:9000/", "nn:9000"), ("hdfs://nn", "nn:8020"), ("hdfs://[::1]", "[::1]:8020")]
        {
            assert_eq!(address_in(url).as_deref(), Some(address));
        }
        for url in ["nn:9000", "http://nn", "hdfs://", "hdfs://:1", "hdfs://nn:99999", "hdfs://nn/data", "hdfs://a@nn"]
        {
            assert_eq!(address_in(url), None, "{url}");
        }
    }

    #[test]
    fn a_bad_setting_is_named_before_anything_is_dialled() {
        let error =
            block_on(FileSystem::builder("hdfs://127.0.0.1:0").setting("dfs.blocksize", "big").connect()).unwrap_err();
        assert_eq!(error.kind(), ErrorKind::InvalidInput);
        assert!(error.to_string().contains("dfs.blocksize"), "{error}");
    }
}
