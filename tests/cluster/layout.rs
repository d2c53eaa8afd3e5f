//! The rule that holds the workspace's shape.

use std::process::Command;

use serde_json::Value;

const SERVERS: [&str; 5] =
    ["howdah-namenode", "howdah-datanode", "howdah-master", "howdah-regionserver", "howdah-gateway"];

/// So servers meet only through `protocol` and the clients, and not by way of a third crate either.
#[test]
fn only_the_root_crate_depends_on_a_server() {
    let mut cargo = Command::new(env!("CARGO"));
    cargo.args(["metadata", "--format-version=1", "--no-deps", "--offline"]).current_dir(env!("CARGO_MANIFEST_DIR"));
    let metadata: Value = serde_json::from_slice(&cargo.output().unwrap().stdout).unwrap();
    for package in metadata["packages"].as_array().unwrap().iter().filter(|it| it["publish"].is_null()) {
        let dependencies = package["dependencies"].as_array().unwrap();
        let servers =
            SERVERS.iter().filter(|server| dependencies.iter().any(|dependency| dependency["name"] == **server));
        assert_eq!(servers.count(), if package["name"] == "howdah" { SERVERS.len() } else { 0 }, "{}", package["name"]);
    }
}
