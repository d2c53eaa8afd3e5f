//! Who may act for whom, by `hadoop.proxyuser.NAME.users`, `.groups` and `.hosts`.

use std::collections::BTreeMap;
use std::net::{IpAddr, ToSocketAddrs};

use crate::{SettingError, Settings};

#[derive(Clone, Debug, Default)]
pub struct Proxies(BTreeMap<String, Proxy>);

#[derive(Clone, Debug)]
struct Proxy {
    users: Vec<String>,
    groups: Vec<String>,
    /// Each as an address and how many of its last bits may differ. IPv4's are mapped into IPv6's.
    networks: Vec<(u128, u32)>,
}

fn bits_of(address: IpAddr) -> u128 {
    match address {
        IpAddr::V4(address) => address.to_ipv6_mapped().to_bits(),
        IpAddr::V6(address) => address.to_bits(),
    }
}

/// A host's name is looked up once, at the start.
fn networks_of(host: &str) -> Option<Vec<(u128, u32)>> {
    match host.split_once('/') {
        _ if host == "*" => Some(vec![(0, u128::BITS)]),
        Some((address, prefix)) => {
            let (address, prefix): (IpAddr, u32) = (address.parse().ok()?, prefix.parse().ok()?);
            Some(vec![(bits_of(address), if address.is_ipv4() { 32_u32 } else { 128 }.checked_sub(prefix)?)])
        }
        None => Some((host, 0).to_socket_addrs().ok()?.map(|address| (bits_of(address.ip()), 0)).collect()),
    }
}

impl Proxies {
    pub fn from_settings(settings: &Settings) -> Result<Self, SettingError> {
        let mut proxies = BTreeMap::new();
        for name in settings.keys().filter_map(|key| key.strip_prefix("hadoop.proxyuser.")?.strip_suffix(".hosts")) {
            let [users, groups, hosts] = ["users", "groups", "hosts"].map(|it| format!("hadoop.proxyuser.{name}.{it}"));
            let networks: Option<Vec<_>> = settings.list(&hosts).into_iter().map(networks_of).collect();
            settings.require(
                &hosts,
                networks.is_some(),
                "*, addresses, networks such as 10.0.0.0/8, or known hosts",
            )?;
            let [users, groups] =
                [users, groups].map(|key| settings.list(&key).into_iter().map(String::from).collect());
            proxies.insert(name.into(), Proxy { users, groups, networks: networks.unwrap_or_default().concat() });
        }
        Ok(Self(proxies))
    }

    pub fn allow(&self, real_user: &str, from: IpAddr, user: &str, groups: &[String]) -> bool {
        let is_within = |(network, free): &(u128, u32)| (network ^ bits_of(from)).unbounded_shr(*free) == 0;
        self.0.get(real_user).is_some_and(|proxy| {
            let is_named = proxy.users.iter().any(|it| it == "*" || it == user)
                || proxy.groups.iter().any(|it| it == "*" || groups.contains(it));
            is_named && proxy.networks.iter().any(is_within)
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_proxy_needs_both_its_host_and_the_user_or_a_group() {
        let rules =
            [("hive.hosts", "10.1.0.0/16, ::1"), ("hive.users", "ada"), ("hive.groups", "staff"), ("hue.users", "*")];
        let settings = Settings::from_iter(rules.map(|(key, value)| (format!("hadoop.proxyuser.{key}"), value)));
        let proxies = Proxies::from_settings(&settings).unwrap();
        let allow =
            |real, from: &str, user, group: &str| proxies.allow(real, from.parse().unwrap(), user, &[group.into()]);
        assert!(allow("hive", "10.1.2.3", "ada", "none") && allow("hive", "::1", "bob", "staff"));
        assert!(!allow("hive", "10.2.0.0", "ada", "staff") && !allow("hive", "10.1.2.3", "bob", "none"));
        assert!(!allow("hue", "10.1.2.3", "ada", "staff"));
    }
}
