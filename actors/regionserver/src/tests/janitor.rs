use std::sync::Arc;
use std::time::Duration;

use howdah_runtime::sim::Sim;

use super::memory_files::{Fault, MemoryFiles};
use crate::files::Files;
use crate::janitor::Janitor;

#[test]
fn a_draft_is_deleted_once_the_file_system_lets_it() {
    Sim::run(1, async |sim| {
        let (env, files) = (sim.env(), MemoryFiles::new(sim.env()));
        files.mkdirs("/temp").await.unwrap();
        let _open = files.create("/temp/draft").await.unwrap();
        files.state.update(|state| state.fault = Some((0, Fault::Refuse)));
        Janitor::start(env, Arc::new(files.clone()), "/WALs/a,1".into()).delete_later("/temp/draft".into());
        env.sleep(Duration::from_secs(1)).await;
        assert_eq!(files.paths("draft").len(), 1);
        env.sleep(Duration::from_secs(5)).await;
        assert_eq!(files.paths("draft").len(), 0);
    });
}

#[test]
fn only_empty_log_directories_of_its_own_earlier_lives_are_swept() {
    Sim::run(1, async |sim| {
        let (env, files) = (sim.env(), MemoryFiles::new(sim.env()));
        let kept = ["a,2", "a,3-dead", "a,4", "a,5", "b,1"];
        for name in kept.iter().chain(&["a,1"]) {
            files.mkdirs(&format!("/WALs/{name}")).await.unwrap();
        }
        let _log = files.create("/WALs/a,2/0.wal").await.unwrap();
        Janitor::start(env, Arc::new(files.clone()), "/WALs/a,4".into());
        env.sleep(Duration::from_secs(301)).await;
        assert_eq!(files.list("/WALs").await.unwrap(), kept);
    });
}
