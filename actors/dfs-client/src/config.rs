//! Who the client is, and what its new files get unless told otherwise.

use howdah_protocol::hdfs::Claim;
use howdah_runtime::{SettingError, Settings};

#[derive(Clone, Debug)]
pub struct Config {
    pub user: String,
    /// The holder of this client's leases. `None` makes up one that no other client has.
    pub client_name: Option<String>,
    /// `None` takes the NameNode's default, as for `replication`.
    pub block_size: Option<u64>,
    pub replication: Option<u16>,
    pub umask: u16,
    /// Of new files and directories.
    pub claim: Claim,
}

impl Config {
    pub fn new(user: impl Into<String>) -> Self {
        Self {
            user: user.into(),
            client_name: None,
            block_size: None,
            replication: None,
            umask: 0o022,
            claim: Claim::Ordinary,
        }
    }

    /// For a server of the tables, whose files are what frees a full disk.
    pub fn for_upkeep(&self) -> Self {
        Self { claim: Claim::Upkeep, ..self.clone() }
    }

    pub fn from_settings(settings: &Settings, user: impl Into<String>) -> Result<Self, SettingError> {
        const BLOCK_SIZE: &str = "dfs.blocksize";
        const REPLICATION: &str = "dfs.replication";
        let defaults = Self::new(user);
        Ok(Self {
            block_size: settings.text(BLOCK_SIZE).map(|_| settings.size(BLOCK_SIZE, 0)).transpose()?,
            replication: settings.text(REPLICATION).map(|_| settings.number(REPLICATION, 0)).transpose()?,
            umask: settings.parse(
                "fs.permissions.umask-mode",
                defaults.umask,
                "a mask such as 022 or u=rwx,go=rx",
                umask,
            )?,
            ..defaults
        })
    }
}

/// An octal mask says what to take away, and a symbolic one what to leave.
fn umask(text: &str) -> Option<u16> {
    if let Ok(mask) = u16::from_str_radix(text, 8) {
        return (mask <= 0o777).then_some(mask);
    }
    let bits = |letters: &str, meanings: &[(char, u16)]| {
        letters.chars().try_fold(0, |all, letter| Some(all | meanings.iter().find(|it| it.0 == letter)?.1))
    };
    let left = text.split(',').map(str::trim).try_fold(0, |left: u16, clause| {
        let (users, rights) = clause.split_at(clause.find(['=', '+', '-'])?);
        let users =
            bits(if users.is_empty() { "a" } else { users }, &[('u', 0o700), ('g', 0o70), ('o', 0o7), ('a', 0o777)])?;
        let named = users & bits(&rights[1..], &[('r', 0o444), ('w', 0o222), ('x', 0o111)])?;
        Some(match &rights[..1] {
            "=" => left & !users | named,
            "+" => left | named,
            _ => left & !named,
        })
    })?;
    Some(!left & 0o777)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_umask_is_octal_or_symbolic() {
        let masks = ["027", "u=rwx,g=rx,o=", "a+rwx, go-w", "u=rwx", "1000", "u=z", "rwx"].map(umask);
        assert_eq!(masks, [Some(0o27), Some(0o27), Some(0o22), Some(0o77), None, None, None]);
    }
}
