//! A client that brings its own thread, for programs that are no role of a cluster.

use howdah_runtime::security::{Login, Service};
use howdah_runtime::{Env, Settings, process_user};

use crate::error::Result;
use crate::{Config, DfsClient, Error, ErrorKind, FileSystem, addresses};

/// From [`FileSystem::builder`].
#[derive(Clone, Debug)]
#[must_use]
pub struct FileSystemBuilder {
    url: String,
    user: Option<String>,
    settings: Settings,
    login: Option<Login>,
}

impl FileSystemBuilder {
    pub(crate) fn new(url: &str) -> Self {
        Self { url: url.to_owned(), user: None, settings: Settings::default(), login: None }
    }

    /// Whom to act as. The default is the user of the credentials, and without any `HADOOP_USER_NAME`, or else the
    /// operating system's user. With credentials, only a proxy user may name another.
    pub fn user(self, user: impl Into<String>) -> Self {
        Self { user: Some(user.into()), ..self }
    }

    /// Sets one of Hadoop's client settings. Those that are read are `dfs.blocksize` and `dfs.replication`, which
    /// default to the NameNode's own, and `fs.permissions.umask-mode`, and those of security. Of these,
    /// `hadoop.token.files` names a token file in the place of `HADOOP_TOKEN_FILE_LOCATION`.
    pub fn setting(mut self, key: impl Into<String>, value: impl ToString) -> Self {
        self.settings.set(key, value);
        self
    }

    /// In the place of the credentials that the settings and the environment name.
    #[doc(hidden)]
    pub fn login(self, login: Login) -> Self {
        Self { login: Some(login), ..self }
    }

    /// Fails at once, as [`ErrorKind::Unavailable`], if nothing listens at the address.
    pub async fn connect(self) -> Result<FileSystem> {
        let fs = self.build()?;
        fs.client.server_defaults().await?;
        Ok(fs)
    }

    /// Like `connect`, with no call yet.
    #[doc(hidden)]
    pub fn build(self) -> Result<FileSystem> {
        let namenode = addresses::resolve(&self.url, &self.settings)
            .map_err(|cause| Error::new(ErrorKind::InvalidInput, cause))?;
        let login = self.login.map_or_else(|| Login::of_client(&self.settings, Service::NameNode), Ok);
        let login = login.map_err(|cause| Error::new(ErrorKind::PermissionDenied, cause))?;
        let user = self.user.or(login.user().map(String::from)).unwrap_or_else(process_user);
        let config = Config::from_settings(&self.settings, user)
            .map_err(|error| Error::new(ErrorKind::InvalidInput, error.to_string()))?;
        let (env, threads) = Env::real(1)
            .map_err(|error| Error::new(ErrorKind::Other, format!("cannot start the client's thread: {error}")))?;
        Ok(DfsClient::with_threads(env.with_login(login), namenode, config, Some(threads)).file_system())
    }
}

#[cfg(test)]
mod tests {
    use futures::executor::block_on;

    use super::*;

    #[test]
    fn a_bad_setting_is_named_before_anything_is_dialled() {
        let error =
            block_on(FileSystem::builder("hdfs://127.0.0.1:0").setting("dfs.blocksize", "big").connect()).unwrap_err();
        assert_eq!(error.kind(), ErrorKind::InvalidInput);
        assert!(error.to_string().contains("dfs.blocksize"), "{error}");
    }
}
