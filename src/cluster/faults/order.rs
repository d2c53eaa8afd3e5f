//! The faults, as the command line spells them and as the HTTP route takes them in JSON.

use serde::{Deserialize, Serialize};

use crate::Role;

// For Howdah's own command line, and no part of the stable API. A doc comment would replace the command's help.
#[doc(hidden)]
#[derive(Clone, Debug, Serialize, Deserialize)]
#[cfg_attr(feature = "cli", derive(clap::Subcommand))]
#[serde(tag = "fault", rename_all = "kebab-case", deny_unknown_fields)]
pub enum Order {
    /// Hold calls, or their replies, back
    #[cfg_attr(feature = "cli", command(after_help = "Example:\n  howdah fault delay addBlock --millis 5000"))]
    Delay {
        #[serde(flatten)]
        #[cfg_attr(feature = "cli", command(flatten))]
        calls: Calls,
        /// For so many milliseconds
        #[cfg_attr(feature = "cli", arg(long, value_name = "N"))]
        millis: u64,
    },
    /// Lose calls, or their replies, and keep the connection
    #[cfg_attr(feature = "cli", command(after_help = "Example:\n  howdah fault drop Scan.next --reply --count 2"))]
    Drop {
        #[serde(flatten)]
        #[cfg_attr(feature = "cli", command(flatten))]
        calls: Calls,
    },
    /// Close the connection at a call, or in place of its reply
    #[cfg_attr(feature = "cli", command(after_help = "Example:\n  howdah fault cut Scan.next --reply --count 1"))]
    Cut {
        #[serde(flatten)]
        #[cfg_attr(feature = "cli", command(flatten))]
        calls: Calls,
    },
    /// Answer calls with an exception
    #[cfg_attr(feature = "cli", command(after_help = "Example:\n  howdah fault fail create --count 1"))]
    Fail {
        #[serde(flatten)]
        #[cfg_attr(feature = "cli", command(flatten))]
        calls: Calls,
        /// Its Java class [default: java.io.IOException]
        #[cfg_attr(feature = "cli", arg(long, value_name = "CLASS"))]
        exception: Option<String>,
    },
    /// End a role at once, as kill -9 would
    #[cfg_attr(feature = "cli", command(after_help = "Example:\n  howdah fault kill datanode-0"))]
    Kill {
        /// namenode, namenode-N, secondary, datanode-N, master, master-N, regionserver-N or gateway
        #[serde(with = "by_name")]
        role: Role,
    },
    /// Kill a role if it runs, and start it again
    #[cfg_attr(feature = "cli", command(after_help = "Example:\n  howdah fault restart namenode"))]
    Restart {
        #[serde(with = "by_name")]
        role: Role,
    },
    /// Stop a role as SIGSTOP would
    #[cfg_attr(feature = "cli", command(after_help = "Example:\n  howdah fault pause regionserver-0"))]
    Pause {
        #[serde(with = "by_name")]
        role: Role,
    },
    /// End a pause
    #[cfg_attr(feature = "cli", command(after_help = "Example:\n  howdah fault resume regionserver-0"))]
    Resume {
        #[serde(with = "by_name")]
        role: Role,
    },
    /// Make the actors that send a DataNode's heartbeats and reports panic
    #[cfg_attr(feature = "cli", command(after_help = "Example:\n  howdah fault panic datanode-0"))]
    Panic {
        #[serde(with = "by_name")]
        role: Role,
    },
    /// Take a file from its writer, as the end of its lease would
    #[cfg_attr(feature = "cli", command(after_help = "Example:\n  howdah fault expire-lease /logs/current"))]
    ExpireLease { path: String },
    /// End the lease of every open scanner
    #[cfg_attr(feature = "cli", command(after_help = "Example:\n  howdah fault expire-scanners"))]
    ExpireScanners {},
    /// Invert one byte of a file in one replica
    #[cfg_attr(feature = "cli", command(after_help = "Example:\n  howdah fault corrupt /report.csv --offset 100"))]
    Corrupt {
        path: String,
        /// Which byte of the file
        #[serde(default)]
        #[cfg_attr(feature = "cli", arg(long, value_name = "N", default_value_t))]
        offset: u64,
        /// Whose replica [default: the first]
        #[serde(default, with = "by_name::optional")]
        #[cfg_attr(feature = "cli", arg(long))]
        role: Option<Role>,
    },
    /// Leave a role no room on its disk
    #[cfg_attr(feature = "cli", command(after_help = "Example:\n  howdah fault fill-disk datanode-0"))]
    FillDisk {
        #[serde(with = "by_name")]
        role: Role,
    },
    /// Show the faults that are in force
    #[cfg_attr(feature = "cli", command(after_help = "Example:\n  howdah fault list"))]
    List {},
    /// Remove every rule for calls, resume every role and empty every disk
    #[cfg_attr(feature = "cli", command(after_help = "Example:\n  howdah fault clear"))]
    Clear {},
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[cfg_attr(feature = "cli", derive(clap::Args))]
pub struct Calls {
    /// As the wire spells it: addBlock, complete, Mutate, Multi, Scan; or Scan.open, Scan.next, Scan.renew, Scan.close
    pub method: String,
    /// Let each call do its work, and strike the reply
    #[serde(default)]
    #[cfg_attr(feature = "cli", arg(long))]
    pub reply: bool,
    /// Only the calls that this role serves
    #[serde(default, with = "by_name::optional")]
    #[cfg_attr(feature = "cli", arg(long))]
    pub role: Option<Role>,
    /// Let so many calls pass first
    #[serde(default)]
    #[cfg_attr(feature = "cli", arg(long, value_name = "N", default_value_t))]
    pub skip: u64,
    /// Strike so often [default: until `howdah fault clear`]
    #[cfg_attr(feature = "cli", arg(long, value_name = "N"))]
    pub count: Option<u64>,
    /// Strike each call with this chance, from 0 to 1
    #[cfg_attr(feature = "cli", arg(long, value_name = "P"))]
    pub chance: Option<f64>,
    /// One seed always picks the same calls
    #[serde(default)]
    #[cfg_attr(feature = "cli", arg(long, value_name = "N", default_value_t))]
    pub seed: u64,
}

impl Calls {
    pub(super) fn of(method: String) -> Self {
        Self { method, reply: false, role: None, skip: 0, count: None, chance: None, seed: 0 }
    }
}

/// Keeps serde out of the stable API of `Role`.
mod by_name {
    use serde::de::Error;
    use serde::{Deserialize, Deserializer, Serializer};

    use crate::Role;

    pub fn serialize<S: Serializer>(role: &Role, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(role)
    }

    pub fn deserialize<'a, D: Deserializer<'a>>(deserializer: D) -> Result<Role, D::Error> {
        String::deserialize(deserializer)?.parse().map_err(D::Error::custom)
    }

    pub mod optional {
        use serde::Serialize;

        use super::*;

        pub fn serialize<S: Serializer>(role: &Option<Role>, serializer: S) -> Result<S::Ok, S::Error> {
            role.map(|role| role.to_string()).serialize(serializer)
        }

        pub fn deserialize<'a, D: Deserializer<'a>>(deserializer: D) -> Result<Option<Role>, D::Error> {
            Option::<String>::deserialize(deserializer)?.map(|name| name.parse().map_err(D::Error::custom)).transpose()
        }
    }
}
