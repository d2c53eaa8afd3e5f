//! How a group is founded, and how its members come, go and move.

use super::*;

#[test]
fn each_member_in_turn_loses_its_disk_or_a_bit_of_it_and_nothing_is_lost() {
    with_trio(Settings::default(), async |trio| {
        for member in ALL.into_iter().chain(ALL) {
            let is_first_lap = trio.names(member).await.len() < 3;
            trio.call(member, mkdirs(&format!("/{member}"))).await.unwrap();
            trio.kill(member).await;
            if is_first_lap {
                trio.wipe(member);
            } else {
                let image = trio.machines[member].env().disk().list("/name/current".as_ref()).unwrap().pop().unwrap();
                crate::tests::checkpoints::flip_a_bit(
                    &trio.machines[member],
                    &format!("/name/current/{}", image.name),
                    50,
                );
            }
            trio.start(member).await.unwrap();
            assert_eq!(trio.call(member, GetMembers {}).await.unwrap().members.len(), 3);
        }
        assert_eq!(trio.names_as_leader(0).await, ["0", "1", "2"]);
    });
}

#[test]
fn empty_disks_never_outvote_a_full_one_and_the_operator_has_a_way_back() {
    with_trio(Settings::default(), async |trio| {
        trio.call(2, mkdirs("/a")).await.unwrap();
        trio.pass(SECOND).await;
        join_all(ALL.map(|member| trio.kill(member))).await;
        (0..2).for_each(|member| trio.wipe(member));
        let emptied = [0, 1].map(|member| trio.launch(member, &ALL, &trio.settings));
        trio.pass(30 * SECOND).await;
        drop(trio.launch(2, &ALL, &trio.settings));
        trio.pass(30 * SECOND).await;
        assert_eq!(trio.call(0, Probe {}).await.unwrap().state(), State::Empty);
        assert!(refusal(trio.call(2, Msync {}).await).is(exception::STANDBY));

        trio.kill(2).await;
        let advice = trio.launch(2, &[], &trio.settings).await.unwrap().err().unwrap().to_string();
        let (key, value) = advice.split(" -D ").nth(1).unwrap().split(". ").next().unwrap().split_once('=').unwrap();
        trio.kill(2).await;
        trio.launch(2, &[], &trio.settings.clone().with(key, value)).await.unwrap().unwrap();
        trio.kill(2).await;
        trio.start(2).await.unwrap();
        join_all(emptied).await.into_iter().for_each(|started| drop(started.unwrap().unwrap()));
        assert_eq!(trio.names_as_leader(0).await, ["a"]);
    });
}

#[test]
fn a_member_may_not_leave_while_another_runs() {
    with_trio(Settings::default(), async |trio| {
        trio.kill(0).await;
        let leaving = trio.settings.clone().with("howdah.namenode.leave-group-at", 1);
        let refusal = trio.launch(0, &[], &leaving).await.unwrap().err().unwrap().to_string();
        assert!(refusal.ends_with("still runs: stop it before this one leaves"), "{refusal}");
    });
}

#[test]
fn a_lone_namenode_grows_into_three_but_two_file_systems_make_no_group() {
    Sim::run(1, async |sim| {
        let trio = Trio::new(sim, Settings::default());
        for member in [1, 2] {
            trio.launch(member, &[], &trio.settings).await.unwrap().unwrap();
            trio.call(member, mkdirs(&format!("/{member}"))).await.unwrap();
            trio.kill(member).await;
        }
        let refusal = try_join_all(ALL.map(|member| trio.start(member))).await.err().unwrap().to_string();
        assert!(refusal.contains("each have or had a file system"), "{refusal}");
        join_all(ALL.map(|member| trio.kill(member))).await;
        trio.wipe(2);
        trio.start_all().await;
        trio.kill(1).await;
        assert_eq!(trio.names(0).await, ["1"]);
    });
}

#[test]
fn newcomers_wait_while_the_namenode_that_they_are_to_join_runs_alone() {
    Sim::run(1, async |sim| {
        let trio = Trio::new(sim, Settings::default());
        trio.launch(0, &[], &trio.settings).await.unwrap().unwrap();
        let newcomers = [1, 2].map(|member| trio.launch(member, &ALL, &trio.settings));
        trio.pass(30 * SECOND).await;
        assert_eq!(trio.call(1, Probe {}).await.unwrap().state(), State::Empty);
        trio.call(0, mkdirs("/late")).await.unwrap();
        trio.kill(0).await;
        trio.start(0).await.unwrap();
        join_all(newcomers).await.into_iter().for_each(|started| drop(started.unwrap().unwrap()));
        assert_eq!(trio.names_as_leader(2).await, ["late"]);
    });
}

#[test]
fn members_that_swap_addresses_all_keep_their_votes() {
    with_trio(Settings::default(), async |trio| {
        trio.call(0, mkdirs("/a")).await.unwrap();
        let [one, other] = others(trio.leader().await);
        join_all([one, other].map(|member| trio.kill(member))).await;
        let take = |member: usize| {
            let disk = trio.machines[member].env().disk();
            let mut files = Vec::new();
            for directory in [Path::new(DIRECTORY), Path::new("/name/current")] {
                let entries = disk.list(directory).unwrap().into_iter().filter(|entry| !entry.is_dir);
                files.extend(entries.map(|it| directory.join(it.name)).map(|path| (disk.read(&path).unwrap(), path)));
            }
            trio.wipe(member);
            files
        };
        for (files, member) in [(take(one), other), (take(other), one)] {
            let disk = trio.machines[member].env().disk();
            disk.create_dir_all("/name/current".as_ref()).unwrap();
            files.iter().for_each(|(bytes, path)| disk.write_atomically(path, bytes).unwrap());
        }
        try_join_all([one, other].map(|member| trio.start(member))).await.unwrap();
        assert_eq!(trio.voters(one).await, ALL.map(|member| trio.address(member)));
    });
}

#[test]
fn a_group_goes_on_when_every_member_has_another_address() {
    with_trio(Settings::default(), async |trio| {
        trio.call(0, mkdirs("/a")).await.unwrap();
        join_all(ALL.map(|member| trio.kill(member))).await;
        let moved = Trio { port: 8021, ..trio.clone() };
        moved.start_all().await;
        assert_eq!(moved.voters(1).await, ALL.map(|member| moved.address(member)));
        assert_eq!(moved.names(2).await, ["a"]);
    });
}

#[test]
fn members_come_and_go_while_a_client_works() {
    with_trio(Settings::default(), async |trio| {
        let leader = trio.leader().await;
        let [stays, doomed] = others(leader);
        let changes = async {
            trio.launch(3, &[0, 1, 2, 3], &trio.settings).await.unwrap().unwrap();
            assert_eq!(trio.voters(3).await.len(), 4);
            trio.call(stays, RemoveMember { address: trio.address(leader) }).await.unwrap();
            assert!(!trio.voters(trio.leader().await).await.contains(&trio.address(leader)));
            trio.call(stays, AddMember { address: trio.address(leader) }).await.unwrap();
            trio.call(stays, RemoveMember { address: trio.address(leader) }).await.unwrap();
        };
        let work = async {
            for number in 0..100 {
                trio.call(stays, mkdirs(&format!("/{number}"))).await.unwrap();
            }
        };
        join!(biased; changes, work);
        trio.kill(leader).await;
        assert!(trio.start(leader).await.err().unwrap().to_string().contains("is no longer a member"));
        trio.kill(doomed).await;
        let refusal = refusal(trio.call(stays, RemoveMember { address: trio.address(3) }).await);
        assert!(refusal.message.ends_with("only 1 of 2 NameNodes would be up: no majority"), "{refusal}");
        assert_eq!(trio.names_as_leader(3).await.len(), 100);
    });
}
