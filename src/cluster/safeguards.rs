//! Settings that ask for a safeguard which the cluster would not have. Whoever sets one trusts it, so it stops the start.

use howdah_runtime::Settings;

use super::{Auth, ClusterError};

const OFF: &[&str] = &["false"];
const ON: &[&str] = &["true"];
const SIMPLE: &[&str] = &["simple"];
const KERBEROS: &[&str] = &["kerberos"];
const UNSET: &[&str] = &[];

/// A key, in which `*` stands for any text, and the values that ask for nothing. Classes go by their last name.
type Harmless = (&'static str, &'static [&'static str]);

/// Keytabs, principals, key stores and lists of administrators are left out: they do nothing until one of these is on.
const SAFEGUARDS: [(&str, &[Harmless]); 8] = [
    (
        "authentication",
        &[
            ("hadoop.security.authentication", SIMPLE),
            ("hbase.security.authentication", SIMPLE),
            ("hbase.security.authentication.ui", SIMPLE),
            ("hadoop.http.authentication.type", SIMPLE),
            ("hbase.rest.authentication.type", SIMPLE),
            ("httpfs.*authentication.type", SIMPLE),
            ("*.authentication.simple.anonymous.allowed", ON),
            ("dfs.web.authentication.filter", &["AuthFilter"]),
            ("dfs.block.access.token.enable", OFF),
            ("dfs.webhdfs.oauth2.enabled", OFF),
            ("hbase.thrift.security.qop", UNSET),
            ("hbase.thrift.spnego.principal", UNSET),
            ("hbase.zookeeper.property.authProvider.*", UNSET),
            ("hbase.zookeeper.property.requireClientAuthScheme", UNSET),
            ("hbase.zookeeper.property.sessionRequireClientSASLAuth", OFF),
        ],
    ),
    (
        "authorization",
        &[
            ("hadoop.security.authorization", OFF),
            ("hbase.security.authorization", OFF),
            ("hadoop.security.instrumentation.requires.admin", OFF),
            ("hbase.security.authentication.spnego.admin.*", UNSET),
            ("hbase.security.authentication.ui.*.protected", OFF),
            ("hbase.security.exec.permission.checks", OFF),
            ("hbase.security.visibility.mutations.checkauths", OFF),
            ("security.*.acl", &["*"]),
            ("security.*.hosts", &["*"]),
            ("security.*.blocked", UNSET),
            ("dfs.namenode.inode.attributes.provider.class", UNSET),
            ("dfs.namenode.authorization.provider.class", UNSET),
            ("dfs.namenode.hosts.provider.classname", &["HostFileManager"]),
            ("hbase.data.umask.enable", OFF),
        ],
    ),
    (
        "groups from elsewhere than the machine",
        &[(
            "hadoop.security.group.mapping",
            &["JniBasedUnixGroupsMappingWithFallback", "JniBasedUnixGroupsMapping", "ShellBasedUnixGroupsMapping"],
        )],
    ),
    (
        "proxy-user rules",
        &[
            ("*.proxyuser.*", UNSET),
            ("hbase.*.support.proxyuser", OFF),
            ("hadoop.security.impersonation.provider.class", &["DefaultImpersonationProvider"]),
        ],
    ),
    (
        "encryption or signing",
        &[
            ("hadoop.rpc.protection", &["authentication"]),
            ("hbase.rpc.protection", &["authentication"]),
            ("*.saslproperties.resolver.class", &["SaslPropertiesResolver"]),
            ("hbase.rpc.crypto.encryption.aes.enabled", OFF),
            ("dfs.data.transfer.protection", UNSET),
            ("dfs.encrypt.data.transfer", OFF),
            ("hadoop.security.key.provider.path", UNSET),
            ("hbase.crypto.keyprovider", UNSET),
            ("hbase.regionserver.wal.encryption", OFF),
            ("hbase.regionserver.hlog.writer.impl", &["ProtobufLogWriter"]),
        ],
    ),
    (
        "TLS",
        &[
            ("dfs.http.policy", &["HTTP_ONLY"]),
            ("hbase.server.netty.tls.client.auth.mode", &["NONE", "WANT"]),
            ("dfs.https.enable", OFF),
            ("dfs.client.https.need-auth", OFF),
            ("hadoop.ssl.enabled", OFF),
            ("hadoop.ssl.require.client.cert", OFF),
            ("httpfs.ssl.enabled", OFF),
            ("hbase.*ssl.enabled", OFF),
            ("hbase.*.netty.tls.enabled", OFF),
            ("hbase.zookeeper.property.secureClientPort", UNSET),
            ("hbase.zookeeper.property.client.secure", OFF),
        ],
    ),
    (
        "code that may guard the data",
        &[
            (
                "hbase.coprocessor.*.classes",
                &[
                    "AggregateImplementation",
                    "Export",
                    "JMXListener",
                    "MetaTableMetrics",
                    "MultiRowMutationEndpoint",
                    "RefreshHFilesEndpoint",
                    "SecureBulkLoadEndpoint",
                ],
            ),
            (
                "*.http.filter.initializers",
                &["StaticUserWebFilter", "HttpCrossOriginFilterInitializer", "AuthenticationFilterInitializer"],
            ),
            ("hbase.rest.filter.classes", &["GzipFilter"]),
        ],
    ),
    (
        "some requests to be turned away",
        &[
            ("dfs.webhdfs.enabled", ON),
            ("dfs.webhdfs.rest-csrf.enabled", OFF),
            ("hbase.rest.csrf.enabled", OFF),
            ("hbase.thrift.readonly", OFF),
            ("hbase.global.readonly.enabled", OFF),
            ("hbase.hregion.keyvalue.timestamp.slop.millisecs", &["9223372036854775807"]),
            ("httpfs.access.mode", &["read-write"]),
        ],
    ),
];

/// What a cluster with authentication has of those. No values stand for any.
const WITH_AUTHENTICATION: &[Harmless] = &[
    ("hadoop.security.authentication", KERBEROS),
    ("hbase.security.authentication", KERBEROS),
    ("hbase.security.authentication.ui", KERBEROS),
    ("hadoop.http.authentication.type", KERBEROS),
    ("hbase.rest.authentication.type", KERBEROS),
    ("*.authentication.simple.anonymous.allowed", OFF),
    ("dfs.block.access.token.enable", ON),
    ("hbase.thrift.security.qop", &[]),
    ("hadoop.security.authorization", ON),
    ("hbase.security.authorization", ON),
    ("hadoop.proxyuser.*", &[]),
    ("hbase.rest.support.proxyuser", ON),
    ("hadoop.rpc.protection", &[]),
    ("hbase.rpc.protection", &[]),
    ("dfs.data.transfer.protection", &[]),
    ("dfs.encrypt.data.transfer", ON),
    ("dfs.http.policy", &["HTTPS_ONLY"]),
    ("hbase.rest.ssl.enabled", ON),
    ("hbase.thrift.ssl.enabled", ON),
    ("hbase.*.netty.tls.enabled", ON),
    ("hbase.coprocessor.*.classes", &["AccessController", "TokenProvider"]),
];

/// Names every such setting at once. Any role refuses all of them: one open port opens the cluster.
pub fn refuse_unserved(settings: &Settings, auth: Auth) -> Result<(), ClusterError> {
    let is_among = |item: &str, values: &[&str]| {
        values.iter().any(|it| item.rsplit('.').next().is_some_and(|name| name.eq_ignore_ascii_case(it)))
    };
    let is_served = |key: &str, item: &str| {
        WITH_AUTHENTICATION.iter().any(|(it, values)| matches(it, key) && (values.is_empty() || is_among(item, values)))
    };
    let mut demands = String::new();
    for (safeguard, rules) in SAFEGUARDS {
        for (pattern, harmless) in rules {
            for scoped in settings.keys().filter(|key| matches(pattern, Settings::unscoped(key))) {
                let key = Settings::unscoped(scoped);
                let is_lacking =
                    |item: &&str| !is_among(item, harmless) && (auth == Auth::None || !is_served(key, item));
                if let Some(item) = settings.list(scoped).into_iter().find(is_lacking) {
                    let advice = if is_served(key, item) { ", and takes --auth token or kerberos" } else { "" };
                    demands += &format!("\n  {key} has {item:?}, which asks for {safeguard}{advice}");
                }
            }
        }
    }
    if demands.is_empty() {
        return Ok(());
    }
    Err(ClusterError::new(format_args!(
        "these settings ask for safeguards that this cluster would not have:{demands}\n\
         To run without them, on a trusted network, remove each or give -D KEY="
    )))
}

/// The keys of other programs, such as YARN's, often share the files.
fn matches(pattern: &str, key: &str) -> bool {
    let is_ours = ["hadoop.", "dfs.", "hbase.", "httpfs.", "security."].iter().any(|prefix| key.starts_with(prefix));
    match pattern.split_once('*') {
        Some((start, rest)) if is_ours => key.strip_prefix(start).is_some_and(|key| match rest.strip_suffix('*') {
            Some(middle) => key.contains(middle),
            None => key.ends_with(rest),
        }),
        _ => key == pattern,
    }
}
