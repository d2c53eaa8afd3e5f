//! Native forms of the coprocessor endpoints that come with HBase. Every table has them, whatever its schema names.

mod aggregate;
mod tokens;

use howdah_protocol::hbase::exception::{UNKNOWN_PROTOCOL, refusal};
use howdah_protocol::hbase::{
    CoprocessorCall, CoprocessorRequest, CoprocessorResponse, MutateRowsRequest, MutateRowsResponse, NamedBytes,
};
use howdah_protocol::{Call, CallContext, RemoteError};
use howdah_table_model::CellRefs;
use prost::Message;

use super::write::Write;
use super::{Server, Target};

/// Java wants the name of the reply's class.
const PACKAGE: &str = "org.apache.hadoop.hbase.protobuf.generated";

impl Server {
    pub async fn run_coprocessor(self, call: Call<CoprocessorRequest>) -> Result<CoprocessorResponse, RemoteError> {
        let CoprocessorRequest { region, call: inner } = call.request;
        let value = self.call_endpoint(&call.context, &self.target(&region)?, &inner).await?;
        Ok(CoprocessorResponse { region, value })
    }

    pub(super) async fn call_endpoint(
        &self,
        context: &CallContext,
        target: &Target,
        call: &CoprocessorCall,
    ) -> Result<NamedBytes, RemoteError> {
        // Some clients leave out the package.
        let (class, reply) = match (call.service.trim_start_matches("hbase.pb."), &*call.method, target) {
            ("AuthenticationService", "GetAuthenticationToken", Target::Meta) if context.proof.is_some() => {
                ("AuthenticationProtos$GetAuthenticationTokenResponse", self.issue_token(context)?.encode_to_vec())
            }
            ("MultiRowMutationService", "MutateRows", _) => {
                let reply = self.mutate_rows(context, target, &arguments(call)?).await?;
                ("MultiRowMutationProtos$MutateRowsResponse", reply.encode_to_vec())
            }
            ("AggregateService", method, Target::Region(region)) => {
                let reply = self.aggregate(context, region, method, arguments(call)?).await?;
                ("AggregateProtos$AggregateResponse", reply.encode_to_vec())
            }
            _ => return Err(no_coprocessor(call)),
        };
        Ok(NamedBytes { name: format!("{PACKAGE}.{class}"), value: Some(reply.into()) })
    }

    /// One atomic write to several rows of a region, if all its conditions hold.
    async fn mutate_rows(
        &self,
        context: &CallContext,
        target: &Target,
        request: &MutateRowsRequest,
    ) -> Result<MutateRowsResponse, RemoteError> {
        let write = self.write(target.writable()?, request.nonce_group());
        let mut write = Write { conditions: &request.conditions, spans_rows: true, ..write };
        request.mutations.iter().try_for_each(|mutation| write.batch.add(mutation, CellRefs(&[])))?;
        write.batch.nonce = request.nonce.unwrap_or(write.batch.nonce);
        Ok(MutateRowsResponse { processed: Some(self.begin(context, write).await?.finish().await?.processed) })
    }
}

fn arguments<M: Message + Default>(call: &CoprocessorCall) -> Result<M, RemoteError> {
    let mut framed = Vec::new();
    prost::encode_length_delimiter(call.arguments.len(), &mut framed).expect("a Vec has room");
    framed.extend(&call.arguments);
    let decoded = howdah_runtime::wire::decode_limited(&mut framed.into());
    decoded.map_err(|error| refusal(format!("bad arguments for {}: {error}", call.method)))
}

fn no_coprocessor(call: &CoprocessorCall) -> RemoteError {
    let (service, method) = (&call.service, &call.method);
    RemoteError::new(UNKNOWN_PROTOCOL, format!("Howdah does not serve {method} of the coprocessor {service:?}"))
}
