//! Compiles every schema under `proto/`. A schema's package names the generated file.

#![allow(clippy::disallowed_methods, reason = "a build script is no role")]

fn main() -> Result<(), Box<dyn std::error::Error>> {
    println!("cargo::rerun-if-changed=proto");
    let mut schemas =
        std::fs::read_dir("proto")?.map(|entry| Ok(entry?.path())).collect::<std::io::Result<Vec<_>>>()?;
    schemas.sort();
    let secret = [".hdfs.Token", ".hdfs.Credentials", ".hdfs.DataEncryptionKey", ".hdfs.BlockKeys"];
    let mut config = prost_build::Config::new();
    // The commonest replies are large, and are moved many times between their actor and their socket.
    config.boxed(".hdfs.StatusReply.status").boxed(".hdfs.LocatedBlocks.last_block");
    config.bytes(["."]).skip_debug(secret).compile_fds(protox::compile(schemas, ["proto"])?)?;
    Ok(())
}
