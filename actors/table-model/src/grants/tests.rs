use super::*;

/// Spelled ``, `@namespace`, or `table family qualifier` with as many parts as it has.
fn resource(words: &str) -> Resource {
    let mut parts = words.split(' ');
    let [first, family, qualifier] = [(); 3].map(|()| parts.next().unwrap_or_default());
    match first.strip_prefix('@') {
        _ if first.is_empty() => Resource::Global,
        Some(namespace) => Resource::namespace(namespace).unwrap(),
        None => Resource::column(&first.parse().unwrap(), family.as_bytes(), qualifier.as_bytes()),
    }
}

fn grant(user: &str, actions: &str, on: &str) -> Grant {
    Grant { user: user.into(), resource: resource(on), actions: actions.parse().unwrap() }
}

fn grants(all: &[(&str, &str, &str)]) -> Grants {
    Grants::from_wire(&Vec::from_iter(all.iter().map(|(user, actions, on)| grant(user, actions, on).to_wire())))
        .unwrap()
}

fn adas(grants: &Grants, on: &str) -> String {
    grants.actions(Subject { user: "ada", groups: &["staff".into()], is_superuser: false }, &resource(on)).to_string()
}

#[test]
fn grants_of_a_user_and_its_groups_add_up_from_the_outside_in() {
    let own =
        [("ada", "X", ""), ("@staff", "C", "@n"), ("ada", "A", "n:t"), ("ada", "W", "n:t f"), ("ada", "R", "n:t f q")];
    let grants = grants(&[&own[..], &[("staff", "R", ""), ("@ada", "R", ""), ("bob", "R", "")]].concat());
    let expected = [("", "X"), ("t", "X"), ("@n", "XC"), ("n:u", "XC"), ("n:t", "XCA"), ("n:t g q", "XCA")];
    for (on, actions) in expected.into_iter().chain([("n:t f", "WXCA"), ("n:t f r", "WXCA"), ("n:t f q", "RWXCA")]) {
        assert_eq!(adas(&grants, on), actions, "on {on:?}");
    }
    assert_eq!(adas(&Grants::default(), "hbase:meta info"), "R");
    assert_eq!(Grants::from_wire(&grants.to_wire()), Ok(grants));
}

#[test]
fn a_change_touches_only_the_resource_that_it_names() {
    let mut all = grants(&[("ada", "R", "t"), ("ada", "W", "t"), ("ada", "A", "t f")]);
    all.revoke(grant("ada", "RA", "t"));
    assert_eq!([adas(&all, "t"), adas(&all, "t f")], ["W", "WA"]);
    all.replace(grant("ada", "c", "t"));
    assert_eq!(adas(&all, "t"), "C");
    all.revoke(grant("ada", "", "t"));
    assert_eq!(all, grants(&[("ada", "A", "t f")]));
}

#[test]
fn a_resource_is_listed_and_forgotten_with_its_families_and_columns() {
    let mut all = grants(&["", "@default", "t", "t f", "t f q", "t fa", "t.2"].map(|on| ("ada", "R", on)));
    assert_eq!(["", "@default", "t", "t f", "t f q"].map(|on| all.list(&resource(on)).count()), [1, 1, 4, 2, 1]);
    all.forget(&resource("t f"));
    assert_eq!(all.list(&resource("t")).count(), 2);
    ["t", "@default"].iter().for_each(|on| all.forget(&resource(on)));
    assert_eq!(all, grants(&[("ada", "R", ""), ("ada", "R", "t.2")]));
}

#[test]
fn a_malformed_permission_is_refused_and_never_widened() {
    let sound = resource("t f q").to_wire(Actions::READ);
    let mut broken = [(); 4].map(|()| sound.clone());
    broken[0].kind = 9;
    broken[1].table = None;
    broken[2].table.as_mut().unwrap().family = None;
    broken[3].table.as_mut().unwrap().actions.push(5);
    assert!(broken.iter().all(|permission| Resource::from_wire(permission).is_err()));
    assert!("RZ".parse::<Actions>().is_err());
}
