//! Tables: the client, the command line and the Master.

mod basics;
mod command;
mod losses;
mod master;
mod scans;
mod snapshots;
