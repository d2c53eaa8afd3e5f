//! Tests of whole clusters: in this process, in a simulation, and as the `howdah` binary.

#![allow(clippy::disallowed_methods, reason = "a test is no role")]

mod addresses;
mod backups;
mod bench;
mod checkpoints;
mod data_directory;
mod directories;
mod exec;
mod failover;
mod faults;
mod files;
mod full_disk;
mod healing;
mod help;
mod layout;
mod library;
mod open_blocks;
mod overload;
mod pipelines;
mod readiness;
mod rebuilding;
mod recipe;
mod replicas;
mod roles;
mod security;
mod simulation;
mod site_files;
mod stranded;
mod table_recovery;
mod tables;
mod up;
mod upgrades;
