//! How much memory this process can have, as Linux tells it.

use std::fs::read_to_string;
use std::path::Path;

const GROUPS: &str = "/sys/fs/cgroup";

/// The least of the machine's memory, and of the limits on the process's control group and on those above it.
pub fn limit() -> Option<u64> {
    let machine = read_to_string("/proc/meminfo").ok()?;
    let kibibytes: u64 = machine.strip_prefix("MemTotal:")?.split_whitespace().next()?.parse().ok()?;
    let groups = read_to_string("/proc/self/cgroup").unwrap_or_default();
    let files = groups.lines().filter_map(|line| match line.split_once(':')?.1.split_once(":/")? {
        ("", group) => Some((Path::new(GROUPS).join(group), "memory.max")),
        ("memory", group) => Some((Path::new(GROUPS).join("memory").join(group), "memory.limit_in_bytes")),
        _ => None,
    });
    let mut limit = kibibytes << 10;
    for (group, file) in files {
        // "max" is no number, and no limit.
        let limits = group.ancestors().filter_map(|it| read_to_string(it.join(file)).ok()?.trim().parse().ok());
        limit = limits.fold(limit, u64::min);
    }
    Some(limit)
}
