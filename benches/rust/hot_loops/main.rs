//! The loops that profiles of the servers have singled out, each by itself.

mod files;
mod rows;

criterion::criterion_group!(hot_loops, files::checksums, files::names, rows::inserts, rows::reads);
criterion::criterion_main!(hot_loops);
