//! The variables by which clients find a cluster and their credentials.

use std::collections::BTreeMap;

use super::credentials::{CREDENTIALS_VARIABLE, CURL_FILE, TOKEN_FILE, curl_options};
use super::{Access, ClientConf};

/// Left from another cluster, these would lead to its tables, or have a client show its credentials.
const FORMER: [&str; 7] = [
    "HOWDAH_ZOOKEEPER",
    "HOWDAH_HBASE",
    "HOWDAH_THRIFT",
    "HOWDAH_REST",
    "HOWDAH_AUTH",
    CREDENTIALS_VARIABLE,
    "HADOOP_TOKEN_FILE_LOCATION",
];

#[derive(Default)]
pub struct Variables {
    pub values: Vec<(String, String)>,
    /// With what follows the directory's path in each.
    in_directory: Vec<(&'static str, String)>,
    /// As a format of `printf`, in which the directory's path stands for each `%s`.
    curl_options: Option<String>,
}

fn quoted(text: &str) -> String {
    format!("'{}'", text.replace('\'', r"'\''"))
}

impl Variables {
    pub const TO_REMOVE: &[&str] = &FORMER;

    pub(super) fn of(conf: &ClientConf) -> Self {
        let [namenodes, _, masters] = &conf.machines;
        let mut own = Self::default();
        let mut set = |name: &str, value: String| own.values.push((name.into(), value));
        let mut urls = BTreeMap::from_iter(conf.endpoints.iter().cloned());
        for (key, scheme, group) in [("hdfs", "hdfs://", namenodes), ("hbase", "", masters)] {
            // Several in one process fail together, and there the variable stays a URL for any client. A machine that
            // has joined has none of its own.
            if has_several_hosts(group) || !(group.is_empty() || urls.contains_key(key)) {
                urls.insert(key, format!("{scheme}{}", group.join(",")));
            }
        }
        urls.into_iter().for_each(|(key, url)| set(&format!("HOWDAH_{}", key.to_uppercase()), url));
        own.in_directory.extend(["HADOOP_CONF_DIR", "HBASE_CONF_DIR"].map(|name| (name, String::new())));
        match &conf.access {
            Access::Open => return own,
            Access::Credentials(credentials, _) => {
                set("HADOOP_USER_NAME", credentials.claims.user.clone());
                own.in_directory.push(("HADOOP_TOKEN_FILE_LOCATION", format!("/{TOKEN_FILE}")));
            }
            Access::Kerberos(_, of_kdc) => {
                set("HOWDAH_AUTH", "kerberos".into());
                of_kdc.iter().for_each(|(name, value)| set(name, value.clone()));
                // Java does not read KRB5_CONFIG.
                if let Some((_, profile)) = of_kdc.first() {
                    let former = std::env::var("JAVA_TOOL_OPTIONS").map(|it| it + " ").unwrap_or_default();
                    set("JAVA_TOOL_OPTIONS", format!("{former}-Djava.security.krb5.conf={profile}"));
                }
            }
        }
        own.in_directory.extend([CREDENTIALS_VARIABLE, "CURL_HOME"].map(|name| (name, String::new())));
        Self { curl_options: Some(curl_options(&conf.access, "%s")), ..own }
    }

    pub(super) fn within(mut self, directory: &str) -> Self {
        self.values.extend(self.in_directory.drain(..).map(|(name, rest)| (name.into(), format!("{directory}{rest}"))));
        self
    }

    /// Credentials are handed on, so where a shell can tell, the script goes by where it is now.
    pub(super) fn script(&self, directory: &str) -> String {
        let directory = quoted(directory);
        let mut script = format!(
            "# Leads this shell's clients to a Howdah cluster. Run `. DIR/env`.\n\
             howdah_here=${{BASH_SOURCE:-${{ZSH_VERSION:+$0}}}}\n\
             howdah_here=$([ -n \"$howdah_here\" ] && CDPATH= cd -- \"$(dirname -- \"$howdah_here\")\" && pwd) || howdah_here={directory}\n\
             unset {}\n",
            FORMER.join(" ")
        );
        script.extend(self.values.iter().map(|(name, value)| format!("export {name}={}\n", quoted(value))));
        script.extend(self.in_directory.iter().map(|(name, rest)| format!("export {name}=\"$howdah_here{rest}\"\n")));
        if let Some(format) = &self.curl_options {
            let (paths, format) =
                (" \"$howdah_here\"".repeat(format.matches("%s").count()), format.replace('\n', r"\n"));
            script +=
                &format!("[ ! -w \"$howdah_here\" ] || printf '{format}'{paths} > \"$howdah_here/{CURL_FILE}\"\n");
        }
        script + "unset howdah_here\n"
    }
}

fn has_several_hosts(addresses: &[String]) -> bool {
    let host = |address: &String| address.rsplit_once(':').map(|(host, _)| host.to_owned());
    addresses.windows(2).any(|pair| host(&pair[0]) != host(&pair[1]))
}
