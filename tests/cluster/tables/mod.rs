//! Tables: the client, the command line and the Master.

mod basics;
mod command;
mod losses;
mod master;
mod replication;
mod scans;
mod snapshots;
