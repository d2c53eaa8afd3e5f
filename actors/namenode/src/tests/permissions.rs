use super::*;

/// `/home` belongs to ada and the group staff, which has ada and bob; eve is in no group and sam is a superuser.
pub fn with_home(mode: u32, story: impl AsyncFnOnce(Rig)) {
    let groups = "ada=staff;bob=staff,ops;sam=supergroup";
    with_settings(Settings::default().with("hadoop.user.group.static.mapping.overrides", groups), async |rig| {
        rig.mkdirs("/home", mode).await.unwrap();
        rig.call(SetOwner { path: "/home".into(), owner: Some("ada".into()), group: Some("staff".into()) })
            .await
            .unwrap();
        rig.by("ada").touch("/home/notes").await.unwrap();
        story(rig).await;
    });
}

#[test]
fn owner_group_and_others_each_get_their_own_bits() {
    with_home(0o750, async |rig| {
        let notes = rig.by("bob").status("/home/notes").await.unwrap();
        assert_eq!((&*notes.owner, &*notes.group), ("ada", "staff"));
        rig.by("bob").locate("/home/notes").await.unwrap();
        let refusal = rig.by("bob").touch("/home/new").await.unwrap_err();
        assert_eq!(refusal.message, r#"Permission denied: user=bob, access=WRITE, inode="/home":ada:staff:drwxr-x---"#);

        let eve = rig.by("eve");
        assert_eq!(class_of(eve.call(GetFileInfo { path: "/home/notes".into() }).await), "AccessControl");
        assert_eq!(class_of(eve.list("/home", "").await), "AccessControl");
        assert_eq!(class_of(eve.call(GetContentSummary { path: "/".into() }).await), "AccessControl");
        rig.by("sam").touch("/home/new").await.unwrap();
    });
}

#[test]
fn every_change_is_refused_to_one_who_may_only_read() {
    with_home(0o755, async |rig| {
        rig.by("ada").call(creation("/home/open")).await.unwrap();
        let (bob, path, before) = (rig.by("bob"), || String::from("/home/notes"), rig.everything().await);
        let refusals = [
            class_of(bob.mkdirs("/home/d", 0o755).await),
            class_of(
                bob.call(Create { flags: create_flag::CREATE | create_flag::OVERWRITE, ..creation(&path()) }).await,
            ),
            class_of(bob.delete(&path(), false).await),
            class_of(bob.rename(&path(), "/home/other").await),
            class_of(bob.rename2(&path(), "/home/other", false).await),
            class_of(bob.call(SetPermission { path: path(), permission: Permission { bits: 0o777 } }).await),
            class_of(bob.call(SetOwner { path: path(), owner: None, group: Some("ops".into()) }).await),
            class_of(bob.call(SetTimes { path: path(), modification_time: 1, access_time: 1 }).await),
            class_of(bob.call(SetReplication { path: path(), replication: 1 }).await),
            class_of(bob.call(RecoverLease { path: "/home/open".into(), client: "bob".into() }).await),
        ];
        assert_eq!(refusals, ["AccessControl"; 10]);
        assert_eq!(rig.everything().await, before);
    });
}

#[test]
fn an_owner_can_choose_among_her_groups_but_cannot_give_a_file_away() {
    with_home(0o777, async |rig| {
        let bob = rig.by("bob");
        bob.touch("/home/his").await.unwrap();
        let chown = async |owner: &str, group: &str| {
            bob.call(SetOwner { path: "/home/his".into(), owner: Some(owner.into()), group: Some(group.into()) }).await
        };
        assert_eq!(class_of(chown("ada", "ops").await), "AccessControl");
        assert_eq!(class_of(chown("bob", "supergroup").await), "AccessControl");
        chown("bob", "ops").await.unwrap();
    });
}

#[test]
fn in_a_sticky_directory_only_owners_remove() {
    with_home(0o1777, async |rig| {
        rig.by("bob").touch("/home/his").await.unwrap();
        rig.by("eve").touch("/home/hers").await.unwrap();
        assert_eq!(class_of(rig.by("eve").delete("/home/his", false).await), "AccessControl");
        assert_eq!(class_of(rig.by("eve").rename2("/home/hers", "/home/his", true).await), "AccessControl");
        assert_eq!(rig.by("eve").delete("/home/hers", false).await, Ok(true));
        assert_eq!(rig.by("ada").delete("/home/his", false).await, Ok(true));
    });
}

#[test]
fn a_recursive_delete_needs_every_directory_that_has_entries() {
    with_home(0o777, async |rig| {
        rig.by("bob").mkdirs("/home/top", 0o777).await.unwrap();
        rig.by("ada").mkdirs("/home/top/private/inner", 0o700).await.unwrap();
        assert_eq!(class_of(rig.by("bob").delete("/home/top", true).await), "AccessControl");
        rig.delete("/home/top/private/inner", false).await.unwrap();
        assert_eq!(rig.by("bob").delete("/home/top", true).await, Ok(true));
    });
}

#[test]
fn a_listing_gives_no_locations_of_a_file_that_may_not_be_read() {
    with_home(0o755, async |rig| {
        rig.write("/home/secret", &rig.nodes(1).await).await;
        rig.call(SetPermission { path: "/home/secret".into(), permission: Permission { bits: 0o600 } }).await.unwrap();
        for (user, blocks) in [(SUPERUSER, 1), ("eve", 0)] {
            let request = GetPackedListing { path: "/home/secret".into(), need_locations: true, ..Default::default() };
            let entry = rig.by(user).listing(request).await.unwrap().unwrap().entries.remove(0);
            assert_eq!(entry.locations.unwrap().blocks.len(), blocks);
        }
        assert_eq!(class_of(rig.by("eve").locate("/home/secret").await), "AccessControl");
    });
}

#[test]
fn permissions_can_be_turned_off() {
    with_settings(Settings::default().with("dfs.permissions.enabled", false), async |rig| {
        rig.by("eve").touch("/hers").await.unwrap();
        assert_eq!(rig.status("/hers").await.unwrap().owner, "eve");
    });
}
