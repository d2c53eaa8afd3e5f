//! Which NameNodes a URL means, and which the settings name. The addresses of several have commas between them.

use howdah_runtime::Settings;

const DEFAULT_PORT: u16 = 8020;
const DEFAULT_FS: &str = "fs.defaultFS";
const RPC_ADDRESS: &str = "dfs.namenode.rpc-address";

/// The URL of `fs.defaultFS`. As to Hadoop, a bare `host:port` is on HDFS, and a path counts for nothing.
pub fn default_fs(settings: &Settings) -> Option<String> {
    let text = settings.text(DEFAULT_FS)?;
    Some(match text.strip_prefix("hdfs://") {
        Some(rest) => format!("hdfs://{}", rest.split('/').next().unwrap_or_default()),
        None if text == "local" => "file:///".into(),
        None if text.contains('/') => text.into(),
        None => format!("hdfs://{text}"),
    })
}

/// The `host:port` at which servers expect their NameNode, if the settings name one.
pub fn of_servers(settings: &Settings) -> Result<Option<String>, String> {
    let own_nameservice = ["dfs.nameservice.id", "dfs.internal.nameservices", "dfs.nameservices"]
        .into_iter()
        .find_map(|key| <[&str; 1]>::try_from(settings.list(key)).ok())
        .and_then(|[name]| (!members(name, settings).is_empty()).then_some(name));
    let (key, url) = match settings.text(RPC_ADDRESS).or(own_nameservice) {
        Some(authority) => (RPC_ADDRESS, Some(format!("hdfs://{}", authority.trim_start_matches("hdfs://")))),
        None => (DEFAULT_FS, default_fs(settings).filter(|url| url.starts_with("hdfs:"))),
    };
    url.map(|url| resolve(&url, settings).map_err(|cause| format!("the setting {key}: {cause}"))).transpose()
}

/// The `host:port` of each NameNode at `url`, which lists them or names a nameservice of the settings.
pub fn resolve(url: &str, settings: &Settings) -> Result<String, String> {
    let malformed = || format!("{url:?} is not of the form hdfs://HOST:PORT");
    let listed = url.strip_prefix("hdfs://").and_then(|rest| rest.split(',').map(host_and_port).collect());
    let mut namenodes: Vec<_> = listed.ok_or_else(malformed)?;
    // A nameservice may be named after a host, which a port then tells apart.
    if let [(name, None)] = namenodes[..]
        && let members @ [_, ..] = &members(name, settings)[..]
    {
        let parse =
            |member| host_and_port(member).ok_or(format!("the nameservice {name} has {member:?} for a HOST:PORT"));
        namenodes = members.iter().copied().map(parse).collect::<Result<_, _>>()?;
    }
    let address = |(host, port): (&str, Option<u16>)| format!("{host}:{}", port.unwrap_or(DEFAULT_PORT));
    Ok(Vec::from_iter(namenodes.into_iter().map(address)).join(","))
}

/// The addresses of a nameservice's NameNodes.
fn members<'a>(nameservice: &str, settings: &'a Settings) -> Vec<&'a str> {
    let address = |suffix: &str| settings.text(&format!("{RPC_ADDRESS}.{nameservice}{suffix}"));
    match &settings.list(&format!("dfs.ha.namenodes.{nameservice}"))[..] {
        [] => Vec::from_iter(address("")),
        ids => ids.iter().map(|id| address(&format!(".{id}")).unwrap_or_default()).collect(),
    }
}

fn host_and_port(authority: &str) -> Option<(&str, Option<u16>)> {
    let authority = authority.trim_end_matches('/');
    let (host, port) = match authority.rsplit_once(':') {
        Some((host, port)) if !authority.ends_with(']') => (host, Some(port.parse().ok()?)),
        _ => (authority, None),
    };
    (!host.is_empty() && !host.contains(['/', '@', '$'])).then_some((host, port))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_url_names_a_host_and_perhaps_a_port_and_nothing_else() {
        let address_in = |url| resolve(url, &Settings::default());
        for (url, address) in [("hdfs://nn:9000/", "nn:9000"), ("hdfs://nn", "nn:8020"), ("hdfs://[::1]", "[::1]:8020")]
        {
            assert_eq!(address_in(url).as_deref(), Ok(address));
        }
        assert_eq!(address_in("hdfs://a,b:1/").as_deref(), Ok("a:8020,b:1"));
        for url in [
            "nn:9000",
            "hdfs://a,",
            "http://nn",
            "hdfs://",
            "hdfs://:1",
            "hdfs://nn:99999",
            "hdfs://nn/data",
            "hdfs://a@nn",
        ] {
            assert_eq!(address_in(url), Err(format!("{url:?} is not of the form hdfs://HOST:PORT")));
        }
    }

    #[test]
    fn servers_find_their_namenode_where_hadoops_do() {
        let found = |pairs: &[(&str, &str)]| of_servers(&pairs.iter().copied().collect());
        for (pairs, address) in [
            (&[("fs.default.name", "nn:9000")][..], Some("nn:9000")),
            (&[(DEFAULT_FS, "hdfs://nn/user/ada")], Some("nn:8020")),
            (&[(DEFAULT_FS, "file:///")], None),
            (&[(DEFAULT_FS, "hdfs://nn:1"), (RPC_ADDRESS, "other:2")], Some("other:2")),
            (&[("dfs.nameservices", "ns"), ("dfs.namenode.rpc-address.ns", "nn:3")], Some("nn:3")),
        ] {
            assert_eq!(found(pairs), Ok(address.map(String::from)), "{pairs:?}");
        }
        let pair = [
            (DEFAULT_FS, "hdfs://ns"),
            ("dfs.ha.namenodes.ns", "a, b"),
            ("dfs.namenode.rpc-address.ns.a", "one:1"),
            ("dfs.namenode.rpc-address.ns.b", "two:2"),
        ];
        assert_eq!(found(&pair), Ok(Some("one:1,two:2".into())));
        assert!(found(&pair[..3]).unwrap_err().contains("the nameservice ns has \"\" for a HOST:PORT"));
    }
}
