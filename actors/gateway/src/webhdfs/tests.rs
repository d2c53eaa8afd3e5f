//! What WebHDFS decides by itself, before a scripted NameNode. tests/interop has the rest.

use bytes::Bytes;
use howdah_protocol::hdfs::{self, exception};
use howdah_protocol::{Call, RemoteError};
use howdah_runtime::http::testing::{Client, Reply};
use howdah_runtime::sim::Sim;
use howdah_runtime::{Placement, http, ipc};
use serde_json::Value;

use super::*;

/// `/three` lists a page for each of its three entries. Deleting is refused in words that name the caller and the path.
async fn connect(env: &Env) -> Client {
    let listen = |port| env.listen(([127, 0, 0, 1], port).into()).unwrap();
    let list = async |call: Call<hdfs::GetListing>| {
        let place = call.request.start_after.first().map_or(0, |last| last - b'a' + 1);
        let entries = vec![hdfs::FileStatus { name: Bytes::from(vec![b'a' + place]), ..Default::default() }];
        let listing = hdfs::Listing { entries, remaining: (2 - place).into() };
        Ok(hdfs::GetListingReply { listing: (call.request.path == "/three").then_some(listing) })
    };
    let delete = async |call: Call<hdfs::Delete>| {
        Err(RemoteError::new(exception::ACCESS_CONTROL, format!("{} {}", call.context.user, call.request.path)))
    };
    ipc::Router::default().route(list).route(delete).serve(env, listen(8020), Placement::Home);
    let config = Config::from_settings(&Settings::default(), "127.0.0.1:8020").unwrap();
    mount(Router::default(), env, config).serve(env, http::Config::default(), listen(9870));
    Client::connect(env, ([127, 0, 0, 1], 9870).into()).await.unwrap()
}

async fn ask(client: &mut Client, method: &str, rest: &str) -> Reply {
    client.request(&format!("{method} {PREFIX}{rest}"), &["Host: forwarded:1234"], b"").await.unwrap()
}

fn parsed(reply: &Reply) -> Value {
    serde_json::from_slice(&reply.body).unwrap()
}

#[test]
fn a_redirect_leads_to_the_address_by_which_the_client_came() {
    Sim::run(1, async |sim| {
        let mut client = connect(sim.env()).await;
        let url = "http://forwarded:1234/webhdfs/v1/a%2Bb%20%25%C3%A9\
            ?op=create&user.name=a%20b&namenoderpcaddress=127.0.0.1%3A8020";
        let reply = ask(&mut client, "PUT", "//a+b%20%25é/?OP=create&user.name=a+b").await;
        assert_eq!((reply.status, reply.headers["location"].as_str()), (307, url));
        let reply = ask(&mut client, "PUT", "/a+b%20%25é?op=create&noredirect=True&user.name=a+b").await;
        assert_eq!(parsed(&reply)["Location"], url);
    });
}

#[test]
fn a_listing_joins_its_pages() {
    Sim::run(1, async |sim| {
        let mut client = connect(sim.env()).await;
        let listing = parsed(&ask(&mut client, "GET", "/three?op=LISTSTATUS").await);
        let entries = listing["FileStatuses"]["FileStatus"].as_array().unwrap();
        assert_eq!(entries.iter().map(|entry| &entry["pathSuffix"]).collect::<Vec<_>>(), ["a", "b", "c"]);
        assert_eq!(ask(&mut client, "GET", "/none?op=LISTSTATUS").await.status, 404);
    });
}

#[test]
fn the_namenode_sees_each_requests_own_user() {
    Sim::run(1, async |sim| {
        let mut client = connect(sim.env()).await;
        let many = (0..200).map(|number| (format!("user.name=u{number}"), format!("u{number}")));
        let few = [("", "dr.who"), ("user.name=ada&doas=bob", "bob"), ("user.name=u0", "u0")];
        for (query, user) in many.chain(few.map(|(query, user)| (query.into(), user.into()))) {
            let reply = ask(&mut client, "DELETE", &format!("/a;b=%23?op=DELETE&{query}")).await;
            let exception = serde_json::json!({
                "exception": "AccessControlException",
                "javaClassName": exception::ACCESS_CONTROL,
                "message": format!("{user} /a;b=#"),
            });
            assert_eq!((reply.status, &parsed(&reply)["RemoteException"]), (403, &exception));
        }
    });
}

#[test]
fn a_bad_request_is_refused_with_its_cause() {
    Sim::run(1, async |sim| {
        let mut client = connect(sim.env()).await;
        for (method, rest, cause) in [
            ("GET", "/a", r#"parameter "op": it is required"#),
            ("GET", "/a?op=MKDIRS", "MKDIRS is no operation of the method GET"),
            ("PUT", "/a?op=SETSTORAGEPOLICY", "SETSTORAGEPOLICY is not served"),
            ("GET", "/%FF?op=OPEN", "not percent-encoded UTF-8"),
            ("GET", "/a?op=OPEN&offset=-1", r#"parameter "offset""#),
            ("GET", "/a?op=OPEN&length=9223372036854775808", r#"parameter "length""#),
            ("GET", "/a?op=OPEN&user.name=a%0Ab", r#"parameter "user.name""#),
            ("PUT", "/a?op=CREATE&permission=2777", r#"parameter "permission""#),
            ("PUT", "/a?op=CREATE&overwrite=yes", r#"parameter "overwrite""#),
            ("PUT", "/a?op=CREATE&createflag=create,append", "the flag append is not served"),
            ("PUT", "/a?op=RENAME&destination=b", "does not start with a slash"),
            ("PUT", "/a?op=RENAME&destination=/b&renameoptions=force", r#"parameter "renameoptions""#),
            ("PUT", "/a?op=SETACL&aclspec=user:ada", r#"parameter "aclspec""#),
            ("PUT", "/a?op=SETXATTR&xattr.name=user.a", r#"parameter "flag""#),
        ] {
            let reply = ask(&mut client, method, rest).await;
            let message = parsed(&reply)["RemoteException"]["message"].to_string().replace("\\\"", "\"");
            assert!(reply.status == 400 && message.contains(cause), "{rest}: {} {message}", reply.status);
        }
    });
}
