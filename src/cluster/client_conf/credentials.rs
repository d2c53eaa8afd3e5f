//! One user's credentials, in the form that each kind of client reads.

use std::collections::BTreeSet;
use std::net::ToSocketAddrs;

use howdah_protocol::hdfs::{Credentials, Token};
use howdah_security::certificates::{self, TRUST_STORE_PASSWORD};
use howdah_security::token::{self, HDFS_KIND, SWEBHDFS_KIND};

use super::site_files::{NAMESERVICE, xml};
use super::{Access, ClientConf, Files};

/// The directory of these files.
pub const CREDENTIALS_VARIABLE: &str = "HOWDAH_CREDENTIALS";
pub const AUTHORITY_FILE: &str = "ca.pem";
pub const CERTIFICATE_FILE: &str = "client.pem";
pub(super) const TOKEN_FILE: &str = "hadoop.tokens";
pub(super) const TRUST_STORE: &str = "truststore.jks";
const BEARER_FILE: &str = "token";
const SSL_CLIENT: &str = "ssl-client.xml";
pub(super) const CURL_FILE: &str = ".curlrc";
pub(super) const NAMES: [&str; 7] =
    [AUTHORITY_FILE, CERTIFICATE_FILE, TOKEN_FILE, TRUST_STORE, BEARER_FILE, SSL_CLIENT, CURL_FILE];

pub(super) fn files(conf: &ClientConf, directory: &str) -> Files {
    let (authority, mut files) = match &conf.access {
        Access::Open => return Vec::new(),
        Access::Kerberos(authority, _) => (authority.clone(), Vec::new()),
        Access::Credentials(credentials, cluster_id) => {
            let own = vec![
                (TOKEN_FILE, token::to_file(&tokens(conf, credentials, cluster_id.as_deref()))),
                (BEARER_FILE, (token::to_text(&credentials.token) + "\n").into()),
                (CERTIFICATE_FILE, credentials.client_certificate.clone().into()),
            ];
            (credentials.authority.to_vec(), own)
        }
    };
    let ssl_client =
        [("ssl.client.truststore.location", &*trust_store()), ("ssl.client.truststore.password", TRUST_STORE_PASSWORD)];
    files.extend([
        (CURL_FILE, curl_options(&conf.access, &directory.replace('\\', r"\\").replace('"', "\\\"")).into()),
        (SSL_CLIENT, xml(ssl_client.into_iter()).into()),
        (AUTHORITY_FILE, certificates::to_pem(&authority).into()),
        (TRUST_STORE, certificates::to_trust_store(&[authority])),
    ]);
    files
}

/// As a site file names it. Hadoop fills the variable in, so the directory can be moved.
pub(super) fn trust_store() -> String {
    format!("${{env.{CREDENTIALS_VARIABLE}}}/{TRUST_STORE}")
}

pub(super) fn curl_options(access: &Access, directory: &str) -> String {
    let trust = format!("cacert = \"{directory}/{AUTHORITY_FILE}\"\n");
    match access {
        Access::Credentials(..) => format!("{trust}cert = \"{directory}/{CERTIFICATE_FILE}\"\n"),
        _ => trust,
    }
}

/// A client looks for the exact kind and service, so the one token is there under each name of the cluster.
fn tokens(conf: &ClientConf, credentials: &Credentials, cluster_id: Option<&str>) -> Vec<Token> {
    let [namenodes, http, _] = &conf.machines;
    let mut tokens = Vec::new();
    for (kind, scheme, key, group) in
        [(HDFS_KIND, "hdfs", "hdfs", namenodes), (SWEBHDFS_KIND, "swebhdfs", "http", http)]
    {
        let mut services = BTreeSet::from_iter((!group.is_empty()).then(|| format!("ha-{scheme}:{NAMESERVICE}")));
        for address in conf.addresses(key, group) {
            services
                .extend(address.to_socket_addrs().into_iter().flatten().map(|it| format!("{}:{}", it.ip(), it.port())));
            services.insert(address.into());
        }
        tokens.extend(services.into_iter().map(|service| Token {
            kind: kind.into(),
            service,
            ..credentials.token.clone()
        }));
    }
    tokens.extend(cluster_id.map(|id| Token { service: id.into(), ..credentials.hbase_token.clone() }));
    tokens
}
