use super::*;

const KEY: &str = "fs.protected.directories";

#[test]
fn a_protected_directory_and_those_above_it_stay_until_it_is_empty() {
    with_settings(Settings::default().with(KEY, "/absent, /a//keep/"), async |rig| {
        for path in ["/a/keep/file", "/a/keep/part/file", "/a/keeper/file"] {
            rig.touch(path).await.unwrap();
        }
        let by_id = format!("/.reserved/.inodes/{}", rig.status("/a/keep").await.unwrap().file_id());
        for path in ["/a/keep", "/a", &by_id] {
            let refusal = rig.delete(path, true).await.unwrap_err().to_string();
            assert!(refusal.contains("Cannot delete/rename non-empty protected") && refusal.ends_with("/a/keep"));
            assert_eq!(class_of(rig.rename(path, "/moved").await), "AccessControl");
            assert_eq!(class_of(rig.rename2(path, "/moved", true).await), "AccessControl");
        }
        assert_eq!(class_of(rig.delete("/a/keep", false).await), "PathIsNotEmptyDirectory");
        for path in ["/a/keeper", "/a/keep/part", "/a/keep/file", "/a"] {
            assert!(rig.delete(path, true).await.unwrap(), "{path}");
        }
    });
}

#[test]
fn its_subdirectories_can_be_protected_too() {
    let settings = Settings::default().with(KEY, "/keep").with("dfs.protected.subdirectories.enable", true);
    with_settings(settings, async |rig| {
        rig.touch("/keep/part/file").await.unwrap();
        assert_eq!(class_of(rig.delete("/keep/part", true).await), "AccessControl");
        assert!(rig.delete("/keep/part/file", false).await.unwrap());
        assert!(rig.delete("/keep/part", false).await.unwrap());
    });
}

#[test]
fn an_entry_that_could_protect_nothing_is_refused() {
    for entry in ["keep", "hdfs://nn/keep", "/a/../keep"] {
        let refusal = Config::from_settings(&Settings::default().with(KEY, entry), "/name".into(), "ada").unwrap_err();
        assert!(refusal.to_string().contains("must be absolute paths"), "{refusal}");
    }
}
