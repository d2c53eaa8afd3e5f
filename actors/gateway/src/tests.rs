//! Who gets in over HTTP on a secured cluster, and as whom the servers are then called.

use howdah_protocol::Scope::{Everything, Files};
use howdah_runtime::{Settings, process_user};
use howdah_security::token;

use crate::testing::{claims, with_gateway};

#[track_caller]
fn assert_reply((status, response): (u16, String), expected: u16, words: &str) {
    assert!(status == expected && response.contains(words), "{response}");
}

/// From the end of `before` up to one of `ends`.
fn text_after<'a>(response: &'a str, before: &str, ends: [char; 2]) -> &'a str {
    response.split_once(before).expect(response).1.split(ends).next().unwrap()
}

#[test]
fn a_stranger_learns_only_a_status_and_a_user_nothing_of_others() {
    with_gateway(Settings::default(), async |it| {
        assert_reply(it.ask(it.web, "GET /healthz", "").await, 200, "\r\n\r\nok\n");
        assert_reply(it.ask(it.web, "GET /readyz", "").await, 503, "\r\n\r\nnot ready\n");
        for path in ["/", "/metrics", "/jmx", "/console/files", "/console/live.js", "/webhdfs/v1/?op=LISTSTATUS"] {
            assert_reply(it.ask(it.web, &format!("GET {path}"), "").await, 401, "no credentials");
        }
        assert_reply(it.ask(it.rest, "GET /version", "").await, 401, "no credentials");
        let ada = it.bearer(&claims("ada", Everything, 7));
        for page in ["tables", "scanners", "actors"] {
            assert_reply(it.ask(it.web, &format!("GET /console/{page}"), &ada).await, 403, "only for a superuser");
        }
        let [root, job] = [Everything, Files].map(|scope| it.bearer(&claims(&process_user(), scope, 8)));
        assert_reply(it.ask(it.web, "GET /console/actors", &root).await, 200, "has lost /disk");
        assert_reply(it.ask(it.web, "GET /console/scanners", &job).await, 403, "only for files");
    });
}

#[test]
fn the_servers_see_the_caller_whoever_the_request_names() {
    let settings = Settings::default().with("hadoop.proxyuser.hue.users", "bob");
    with_gateway(settings.with("hadoop.proxyuser.hue.hosts", "*"), async |it| {
        let [ada, hue] = [("ada", 7), ("hue", 8)].map(|(user, id)| it.bearer(&claims(user, Everything, id)));
        for (port, line, status) in [
            (it.web, "DELETE /webhdfs/v1/a?op=DELETE&user.name=hdfs", 403),
            (it.web, "GET /console/files?user.name=hdfs", 200),
            (it.rest, "GET /?user.name=hdfs", 403),
        ] {
            assert_reply(it.ask(port, line, &ada).await, status, "seen ada Everything 7 via []");
            let line = format!("{line}&doAs=bob");
            assert_reply(it.ask(port, &line, &hue).await, status, "seen bob Everything 8 via [hue]");
            assert_reply(it.ask(port, &line, &ada).await, 403, "not allowed to impersonate");
        }
        let job = it.bearer(&claims("ada", Files, 9));
        assert_reply(it.ask(it.web, "DELETE /webhdfs/v1/a?op=DELETE", &job).await, 403, "seen ada Files 9");
        assert_reply(it.ask(it.rest, "GET /", &job).await, 401, "only for files");
    });
}

#[test]
fn a_redirect_keeps_tls_and_gains_a_token_only_after_a_ticket() {
    with_gateway(Settings::default(), async |it| {
        let (create, url) = ("PUT /webhdfs/v1/a?op=CREATE", "Location: https://forwarded:1/webhdfs/v1/a?op=CREATE");
        let [credentials, cookie] = [7, 0].map(|id| it.bearer(&claims("ada", Everything, id)));
        assert_reply(it.ask(it.web, create, &credentials).await, 307, &format!("{url}&namenoderpcaddress="));
        let (_, redirect) = it.ask(it.web, create, &cookie).await;
        let shown = format!("&delegation={}", text_after(&redirect, &format!("{url}&delegation="), ['&', '\r']));
        assert_reply(it.ask(it.web, &format!("{create}{shown}"), "").await, 307, &format!("{url}{shown}&namenode"));
        let delete = format!("DELETE /webhdfs/v1/a?op=DELETE{shown}");
        assert_reply(it.ask(it.web, &delete, "").await, 403, "seen ada Files 0");
    });
}

#[test]
fn a_delegation_token_is_obtained_renewed_and_cancelled() {
    with_gateway(Settings::default(), async |it| {
        let (ada, get) = (it.bearer(&claims("ada", Everything, 7)), "GET /webhdfs/v1/?op=GETDELEGATIONTOKEN");
        let obtain = async |query| {
            let (_, response) = it.ask(it.web, &format!("{get}{query}"), &ada).await;
            let text = text_after(&response, r#""urlString":""#, ['"'; 2]).to_owned();
            let token = token::from_text(&text).unwrap();
            (token::parse_identifier(&token.identifier).unwrap().renewer, token, text)
        };
        let (renewer, token, _) = obtain("&renewer=yarn&kind=k&service=s").await;
        assert_eq!([renewer, token.kind, token.service], ["yarn", "k", "s"]);
        let (renewer, token, text) = obtain("").await;
        assert_eq!([renewer, token.kind], ["ada", token::SWEBHDFS_KIND]);
        let line = |op, text| format!("PUT /webhdfs/v1/?op={op}DELEGATIONTOKEN&token={text}");
        assert_reply(it.ask(it.web, &line("RENEW", &text[..]), &ada).await, 200, r#"{"long":99}"#);
        assert_reply(it.ask(it.web, &line("CANCEL", &text[..]), &ada).await, 200, "");
        assert_reply(it.ask(it.web, &line("RENEW", &text[..9]), &ada).await, 400, "the token is malformed");
        let linked = format!("{ada}Sec-Fetch-Site: cross-site\r\nSec-Fetch-Dest: document\r\n");
        assert_reply(it.ask(it.web, get, &linked).await, 403, "another site");
    });
}
