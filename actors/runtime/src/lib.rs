//! What all of Howdah's roles share: the [`Env`] through which they touch the world, RPC endpoints, supervision,
//! security, back-off, leases, settings and metrics.

mod alarm;
mod answer;
mod backoff;
pub mod budget;
mod env;
pub mod faults;
pub mod hbase_rpc;
#[cfg(feature = "http")]
pub mod http;
pub mod ipc;
pub mod lease;
mod log_throttle;
mod metrics;
mod real;
mod reserve;
#[cfg(any(test, feature = "sim"))]
pub mod script;
pub mod security;
mod settings;
#[cfg(any(test, feature = "sim"))]
pub mod sim;
mod supervise;
mod watched;
pub mod wire;

pub use alarm::Alarm;
pub use answer::{Answer, Responder};
pub use backoff::Backoff;
pub use env::connection_limiter::{ConnectionSlot, NoDescriptors, WriterPriority};
pub use env::disk::{DirEntry, DirLock, Disk, DiskFile, File, LOCK_FILE, Open, Space};
pub use env::net::{Listener, Placement, Reader, SocketWriter, Stream, Writer};
pub use env::scope::{AbortOnDrop, Stopped, Task};
pub use env::short_circuit::LocalReplicas;
pub use env::silence::PROBE_PERIOD;
pub use env::{Env, TimedOut};
pub use metrics::{Counter, Distribution, Gauge, Histogram, Labels, Metrics};
pub use real::{Threads, process_user, share_lock};
pub use reserve::{RESERVE_FILE, Reserve, is_out_of_space};
pub use settings::{Durability, SettingError, Settings};
pub use supervise::Supervised;
pub use watched::Watched;
