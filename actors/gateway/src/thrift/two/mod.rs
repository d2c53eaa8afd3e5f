//! HBase's Thrift 2 service, `THBaseService`.

mod admin;
mod descriptors;
mod reads;
mod writes;

use super::encoding::{Type, Value};
use super::failure::Failure;
use super::fields::Struct;
use super::{Call, Outcome, done};

/// Some methods are in both services. Their arguments tell which is meant.
pub fn is_meant(method: &str, arguments: &Struct<'_>) -> bool {
    let is_struct = |id| arguments.kind_of(id) == Some(Type::Struct);
    match method {
        "get" | "increment" | "append" | "mutateRow" => is_struct(2),
        "checkAndPut" => arguments.kind_of(4).is_some(),
        "createTable" | "deleteTable" | "enableTable" | "disableTable" | "isTableEnabled" => is_struct(1),
        _ => false,
    }
}

impl Call<'_> {
    pub async fn answer_two(&mut self, method: &str) -> Outcome {
        let outcome = match method {
            "exists" | "existsAll" => self.exist(method == "existsAll").await,
            "get" | "getMultiple" => self.get_results(method == "getMultiple").await,
            "openScanner" => self.open_scanner().await,
            "getScannerRows" => return self.scanner_rows().await,
            "closeScanner" => return done(self.service.scanners.remove(self.next("scannerId")?, self.holder)),
            "getScannerResults" => self.scanner_results().await,
            "put" | "deleteSingle" | "mutateRow" => self.write_row(method).await,
            "putMultiple" | "deleteMultiple" => self.write_rows(method == "deleteMultiple").await,
            "checkAndPut" | "checkAndDelete" | "checkAndMutate" => self.write_if(method).await,
            "increment" | "append" => self.change_values(method == "append").await,
            // No server keeps a log of slow calls.
            "getSlowLogResponses" => Ok(Some(Value::structs([]))),
            "clearSlowLogResponses" => Ok(Some(Value::List(Type::Bool, Vec::new()))),
            _ => self.administer(method).await,
        };
        outcome.map_err(Failure::into_io_error)
    }
}

/// Refuses a struct that has the field `id`.
fn refuse(given: &Struct<'_>, id: usize, what: &str) -> Result<(), Failure> {
    given.kind_of(id).map_or(Ok(()), |_| Err(format!("{what} are not served").into()))
}

fn choice<T: Copy>(number: i32, choices: &[(i32, T)], name: &str) -> Result<T, Failure> {
    let chosen = choices.iter().find(|(other, _)| *other == number);
    Ok(chosen.ok_or_else(|| format!("{number} is no {name} that is served"))?.1)
}
