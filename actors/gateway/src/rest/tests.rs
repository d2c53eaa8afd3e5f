//! What is refused before any table is asked. `tests/interop` tries the rest.

use howdah_runtime::Settings;
use howdah_runtime::http::testing::Client;
use howdah_runtime::sim::Sim;

use super::*;

#[track_caller]
fn assert_refused(line: &str, body: &str, cause: &str) {
    let reply = Sim::run(1, async |sim| {
        let listener = sim.env().listen(([127, 0, 0, 1], 0).into()).unwrap();
        let address = listener.address();
        let tables = tables::Config::from_settings(&Settings::default(), Vec::new()).unwrap();
        start(sim.env().clone(), Config { tables, http: http::Config::default() }, listener);
        let mut client = Client::connect(sim.env(), address).await.unwrap();
        client.request(line, &["Host: localhost", "Content-Type: application/json"], body.as_bytes()).await.unwrap()
    });
    assert!(reply.status == 400 && reply.text().contains(cause), "{} {}", reply.status, reply.text());
}

#[test]
fn a_long_key_with_many_cells_is_refused_before_they_are_made() {
    let (row, cause) = ("r".repeat(30_000), "the keys of the cells come to more than");
    let cells = [r#"{"column":"Zjo="}"#].repeat(10_000).join(",");
    assert_refused(&format!("PUT /t/{row}"), &format!(r#"{{"Row":[{{"Cell":[{cells}]}}]}}"#), cause);
    assert_refused(&format!("DELETE /t/{row}/{}", "f,".repeat(10_000)), "", cause);
}

#[test]
fn a_schema_of_too_many_families_is_refused() {
    let families = ["{}"].repeat(1001).join(",");
    assert_refused("PUT /t/schema", &format!(r#"{{"ColumnSchema":[{families}]}}"#), "1001 families is over");
}
