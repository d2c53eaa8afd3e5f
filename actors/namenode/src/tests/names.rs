use super::*;

#[test]
fn mkdirs_makes_what_is_missing_and_refuses_what_is_in_the_way() {
    with_namenode(async |rig| {
        assert!(rig.mkdirs("/a/b/c/", 0o500).await.unwrap().result);
        assert!(rig.mkdirs("/a/b", 0o777).await.unwrap().result);
        let modes: Vec<_> =
            rig.everything().await.into_iter().map(|(path, status)| (path, status.permission.bits)).collect();
        assert_eq!(modes, [("/a".into(), 0o700), ("/a/b".into(), 0o700), ("/a/b/c".into(), 0o500)]);

        rig.touch("/file").await.unwrap();
        let (long, deep) = (format!("/new/{}", "x".repeat(256)), "/d".repeat(1000));
        for (path, class) in [
            ("/file", "FileAlreadyExists"),
            ("/file/below", "ParentNotDirectory"),
            ("relative", "InvalidPath"),
            ("/a/../b", "InvalidPath"),
            ("/a//b", "InvalidPath"),
            ("/a:b", "InvalidPath"),
            ("/new/.snapshot", "HadoopIllegalArgument"),
            (&long, "PathComponentTooLong"),
            (&deep, "IO"),
        ] {
            assert_eq!(class_of(rig.mkdirs(path, 0o755).await), class, "{path}");
        }
        let alone = Mkdirs { path: "/new/child".into(), permission: Permission { bits: 0o755 }, ..Mkdirs::default() };
        assert_eq!(class_of(rig.call(alone).await), "FileNotFound");
        assert_eq!(rig.paths().await, ["/a", "/a/b", "/a/b/c", "/file"]);
    });
}

#[test]
fn a_full_directory_takes_no_more_but_its_entries_can_be_renamed() {
    with_settings(Settings::default().with("dfs.namenode.fs-limits.max-directory-items", 2), async |rig| {
        for path in ["/d/1", "/d/2", "/outside"] {
            rig.touch(path).await.unwrap();
        }
        assert_eq!(class_of(rig.touch("/d/3").await), "MaxDirectoryItemsExceeded");
        assert_eq!(class_of(rig.rename("/outside", "/d").await), "MaxDirectoryItemsExceeded");
        assert!(rig.rename("/d/1", "/d/3").await.unwrap());
    });
}

#[test]
fn a_listing_comes_in_pages_in_the_order_of_signed_bytes() {
    with_settings(Settings::default().with("dfs.ls.limit", 2), async |rig| {
        let long = "a name too long to fit in its inode";
        for name in ["é", "b", long, "Z", "c"] {
            rig.touch(&format!("/d/{name}")).await.unwrap();
        }
        let page = async |path, after| {
            let listing = rig.list(path, after).await.unwrap()?;
            let names: Vec<_> = listing.entries.iter().map(|entry| String::from_utf8_lossy(&entry.name)).collect();
            Some(format!("{} +{}", names.join(","), listing.remaining))
        };
        assert_eq!(page("/d", "").await.unwrap(), "é,Z +3");
        assert_eq!(page("/d", "Z").await.unwrap(), format!("{long},b +1"));
        assert_eq!(page("/d", "but deleted meanwhile").await.unwrap(), "c +0");
        assert_eq!(page("/d/b", "").await.unwrap(), " +0");
        assert_eq!(page("/absent", "").await, None);
    });
}

#[test]
fn delete_says_whether_it_removed_something() {
    with_namenode(async |rig| {
        rig.touch("/d/e/f").await.unwrap();
        assert_eq!(rig.delete("/absent", true).await, Ok(false));
        assert_eq!(rig.delete("/", true).await, Ok(false));
        assert_eq!(class_of(rig.delete("/d", false).await), "PathIsNotEmptyDirectory");
        assert_eq!(rig.delete("/d", true).await, Ok(true));
        assert!(rig.paths().await.is_empty());
    });
}

#[test]
fn the_old_rename_moves_into_a_directory_and_says_false_for_what_it_cannot_do() {
    with_namenode(async |rig| {
        for path in ["/d/sub/x", "/f", "/g"] {
            rig.touch(path).await.unwrap();
        }
        for (source, target) in
            [("/absent", "/n"), ("/f", "/g"), ("/f", "/absent/n"), ("/d", "/d/sub"), ("/d", "/d"), ("/", "/n")]
        {
            assert_eq!(rig.rename(source, target).await, Ok(false), "{source} to {target}");
        }
        assert_eq!(class_of(rig.rename("/f", "/g/n").await), "ParentNotDirectory");
        for (source, target) in [("/f", "/f"), ("/f", "/d"), ("/d/sub", "/moved")] {
            assert_eq!(rig.rename(source, target).await, Ok(true), "{source} to {target}");
        }
        assert_eq!(rig.paths().await, ["/d", "/d/f", "/g", "/moved", "/moved/x"]);
    });
}

#[test]
fn rename2_gives_a_cause_and_replaces_only_when_told_to() {
    with_namenode(async |rig| {
        for path in ["/d/x", "/full/y", "/f", "/g"] {
            rig.touch(path).await.unwrap();
        }
        rig.mkdirs("/empty", 0o755).await.unwrap();
        for (source, target, overwrite, class) in [
            ("/absent", "/n", true, "FileNotFound"),
            ("/f", "/absent/n", true, "FileNotFound"),
            ("/f", "/f", true, "FileAlreadyExists"),
            ("/f", "/g", false, "FileAlreadyExists"),
            ("/f", "/empty", true, "IO"),
            ("/d", "/full", true, "IO"),
            ("/d", "/d/n", true, "IO"),
            ("/d", "/", true, "IO"),
            ("/", "/n", true, "IO"),
        ] {
            assert_eq!(class_of(rig.rename2(source, target, overwrite).await), class, "{source} to {target}");
        }
        let id = rig.status("/f").await.unwrap().file_id;
        rig.rename2("/f", "/g", true).await.unwrap();
        rig.rename2("/d", "/empty", true).await.unwrap();
        assert_eq!(rig.paths().await, ["/empty", "/empty/x", "/full", "/full/y", "/g"]);
        assert_eq!(rig.status("/g").await.unwrap().file_id, id);
    });
}

#[test]
fn attributes_change_one_file_and_leave_its_like_alone() {
    with_namenode(async |rig| {
        rig.touch("/d/f").await.unwrap();
        rig.touch("/d/twin").await.unwrap();
        let (path, before) = (String::from("/d/f"), rig.status("/d/f").await.unwrap());
        rig.call(SetPermission { path: path.clone(), permission: Permission { bits: 0o7600 } }).await.unwrap();
        rig.call(SetOwner { path: path.clone(), owner: Some("ada".into()), group: None }).await.unwrap();
        rig.call(SetTimes { path: path.clone(), modification_time: 7, access_time: u64::MAX }).await.unwrap();
        let replicate =
            async |path: &str, replication| rig.call(SetReplication { path: path.into(), replication }).await;
        assert!(replicate(&path, 2).await.unwrap().result);
        assert!(!replicate("/d", 2).await.unwrap().result);
        assert_eq!(class_of(replicate(&path, 0).await), "IO");

        let twin = rig.status("/d/twin").await.unwrap();
        assert_eq!((twin.permission.bits, &*twin.owner, twin.replication), (0o644, SUPERUSER, Some(3)));
        let (permission, owner) = (Permission { bits: 0o1600 }, "ada".into());
        assert_eq!(
            rig.status(&path).await.unwrap(),
            FileStatus { permission, owner, modification_time: 7, replication: Some(2), ..before }
        );
    });
}

#[test]
fn a_summary_counts_a_subtree_and_its_replicas() {
    with_namenode(async |rig| {
        let nodes = rig.nodes(1).await;
        for path in ["/d/a", "/d/e/b", "/elsewhere"] {
            rig.write(path, &nodes).await;
        }
        let summary = rig.call(GetContentSummary { path: "/d".into() }).await.unwrap().summary;
        assert_eq!((summary.directories, summary.files, summary.length, summary.space_consumed), (2, 2, 200, 600));
    });
}

#[test]
fn reading_moves_the_access_time_at_most_once_an_hour() {
    with_namenode(async |rig| {
        rig.touch("/f").await.unwrap();
        let created = rig.status("/f").await.unwrap().access_time;
        for (pause, seconds_later) in [(3000, 0), (1000, 4000)] {
            rig.wait(pause).await;
            rig.locate("/f").await.unwrap();
            assert_eq!((rig.status("/f").await.unwrap().access_time - created) / 1000, seconds_later);
        }
    });
}

#[test]
fn a_path_by_id_follows_its_inode_and_opens_no_closed_directory() {
    with_namenode(async |rig| {
        rig.touch("/d/f").await.unwrap();
        let by_id = async |path| format!("/.reserved/.inodes/{}", rig.status(path).await.unwrap().file_id());
        let (directory, file) = (by_id("/d").await, by_id("/d/f").await);
        rig.mkdirs("/private", 0o700).await.unwrap();
        assert_eq!(rig.rename(&directory, "/private").await, Ok(true));
        assert_eq!(rig.status(&format!("{directory}/f")).await, rig.status("/private/d/f").await);
        assert_eq!(class_of(rig.by("eve").locate(&file).await), "AccessControl");
        rig.call(Create { flags: create_flag::OVERWRITE, ..creation(&file) }).await.unwrap();
        assert_eq!(class_of(rig.locate(&file).await), "FileNotFound");
        assert_eq!(rig.paths().await, ["/private", "/private/d", "/private/d/f"]);
    });
}

#[test]
fn no_path_has_a_zone_a_coding_policy_or_a_link_and_no_user_a_token() {
    with_namenode(async |rig| {
        rig.touch("/f").await.unwrap();
        let path = || String::from("/f");
        assert_eq!(
            rig.call(GetFileLinkInfo { path: path() }).await.unwrap().status.map(|it| *it),
            rig.status("/f").await
        );
        assert_eq!(rig.call(GetPreferredBlockSize { path: path() }).await.unwrap().bytes, 1 << 20);
        assert_eq!(rig.call(GetEncryptionZone { path: "/none".into() }).await, Ok(Empty {}));
        assert_eq!(rig.call(GetErasureCodingPolicy { path: path() }).await, Ok(Empty {}));
        assert_eq!(class_of(rig.call(GetErasureCodingPolicy { path: "/none".into() }).await), "FileNotFound");
        assert_eq!(rig.call(GetDelegationToken::default()).await, Ok(GetDelegationTokenReply { token: None }));
    });
}
