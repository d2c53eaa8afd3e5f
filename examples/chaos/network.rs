//! A network namespace for each role, joined by a bridge in the runner's own, which leads nowhere else.

use std::path::Path;
use std::process::Command;

use crate::Outcome;

pub struct Network {
    namespaces: Vec<String>,
}

fn ip(words: &str) -> Outcome {
    let status = Command::new("ip").args(words.split(' ')).status()?;
    if status.success() { Ok(()) } else { Err(format!("`ip {words}` ended with {status}").into()) }
}

impl Network {
    /// The runner has the number after the last role's.
    pub fn build(roles: usize) -> Outcome<Self> {
        let mut network = Self { namespaces: Vec::new() };
        ip("link set lo up")?;
        ip("link add bridge up type bridge")?;
        ip(&format!("address add {}/24 dev bridge", Self::address(roles)))?;
        for number in 0..roles {
            let name = format!("howdah-chaos-{}-{number}", std::process::id());
            ip(&format!("netns add {name}"))?;
            network.namespaces.push(name.clone());
            ip(&format!("link add cable{number} master bridge up type veth peer name eth0 netns {name}"))?;
            ip(&format!("-n {name} address add {}/24 dev eth0", Self::address(number)))?;
            ["lo", "eth0"].iter().try_for_each(|device| ip(&format!("-n {name} link set {device} up")))?;
        }
        Ok(network)
    }

    pub fn address(number: usize) -> String {
        format!("10.77.0.{}", number + 1)
    }

    pub fn command(&self, number: usize, program: &Path) -> Command {
        let mut command = Command::new("ip");
        command.args(["netns", "exec", &self.namespaces[number]]).arg(program);
        command
    }

    /// What the role sends to the others is lost without a word.
    pub fn cut(&self, number: usize, mut others: impl Iterator<Item = usize>) -> Outcome {
        let (name, nobody) = (&self.namespaces[number], "02:00:00:00:00:01");
        others.try_for_each(|it| {
            ip(&format!("-n {name} neighbour replace {} lladdr {nobody} dev eth0", Self::address(it)))
        })
    }

    pub fn heal(&self, number: usize) -> Outcome {
        ip(&format!("-n {} neighbour flush dev eth0 nud permanent", self.namespaces[number]))
    }
}

impl Drop for Network {
    fn drop(&mut self) {
        self.namespaces.iter().for_each(|name| drop(ip(&format!("netns delete {name}"))));
    }
}
