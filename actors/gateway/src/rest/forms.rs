//! The three forms of a body. JSON's is the model: the other two are read into it, and XML is written from it.

use howdah_runtime::http::StatusCode;
use prost::Message;
use serde::de::DeserializeOwned;
use serde_json::Value;

use super::exchange::{Exchange, Refusal, Reply, ok};
use super::xml;
use crate::tables::ReadError;

pub const JSON: &str = "application/json";
pub const XML: &str = "text/xml";
pub const PROTOBUF: &str = "application/x-protobuf";
pub const IETF_PROTOBUF: &str = "application/protobuf";
pub const BINARY: &str = "application/octet-stream";
pub const TEXT: &str = "text/plain";
/// In the order of preference.
pub const MODELS: [&str; 4] = [JSON, XML, PROTOBUF, IETF_PROTOBUF];
pub const MODELS_OR_BINARY: [&str; 5] = [JSON, XML, PROTOBUF, IETF_PROTOBUF, BINARY];

const BYTE_ORDER_MARK: &[u8] = "\u{feff}".as_bytes();
/// Of rows and cells in protobuf. An empty one takes two bytes to send, and far more to hold.
const MAX_PARTS: usize = 1_000_000;

/// What a request's body can hold.
pub trait Given: DeserializeOwned {
    /// The name of its XML element.
    const ROOT: &str;
    /// How deep its protobuf message holds others, each in the field whose number is its depth.
    const NESTING: u32 = 0;
    type Wire: Message + Default;

    fn from_wire(wire: Self::Wire) -> Self;
}

impl Exchange<'_> {
    /// An empty body counts as `{}`, and so does `""`, which starbase sends.
    pub async fn given<T: Given>(&mut self) -> Result<T, Refusal> {
        let body = self.body().await?;
        let text = body.strip_prefix(BYTE_ORDER_MARK).unwrap_or(&body);
        let unexpected = |form, cause: String| Refusal::bad(format_args!("the {form} is not as expected: {cause}"));
        if body.is_empty() || self.has_body_of(JSON) {
            let text = if matches!(text, b"" | b"\"\"") { b"{}" } else { text };
            serde_json::from_slice(text).map_err(|error| unexpected("JSON", error.to_string()))
        } else if self.has_body_of(XML) || self.has_body_of("application/xml") {
            let most =
                2 * body.len() + xml::PART_BYTES * xml::MAX_PARTS.min(body.iter().filter(|it| **it == b'<').count());
            self.request.claim().grow_to(most).await.map_err(ReadError::Overload)?;
            let read = xml::read(text, T::ROOT).and_then(|it| T::deserialize(it).map_err(|error| error.to_string()));
            read.map_err(|cause| unexpected("XML", cause))
        } else if self.has_body_of(PROTOBUF) || self.has_body_of(IETF_PROTOBUF) {
            // Only cells come in numbers, and the other messages are small.
            if if T::NESTING == 0 { body.len() } else { count_messages(&body, 1, T::NESTING) } > MAX_PARTS {
                return Err(Refusal::bad(format_args!("the body is over the limit of {MAX_PARTS} parts")));
            }
            T::Wire::decode(body).map(T::from_wire).map_err(|error| unexpected("protobuf", error.to_string()))
        } else {
            let cause = format!("send the Content-Type {JSON}, {XML} or {PROTOBUF}");
            Err(Refusal::new(StatusCode::UNSUPPORTED_MEDIA_TYPE, cause))
        }
    }
}

/// As far as the bytes are sound.
fn count_messages(mut message: &[u8], depth: u32, deepest: u32) -> usize {
    use prost::encoding::{DecodeContext, WireType, decode_key, decode_varint, skip_field};
    let mut count = 0;
    while let Ok((number, kind)) = decode_key(&mut message) {
        let mut field = message;
        if skip_field(kind, number, &mut message, DecodeContext::default()).is_err() {
            break;
        }
        count += usize::from(number == depth);
        if (number, kind) == (depth, WireType::LengthDelimited) && depth < deepest && decode_varint(&mut field).is_ok()
        {
            count += count_messages(&field[..field.len() - message.len()], depth + 1, deepest);
        }
    }
    count
}

/// `form` is one of [`MODELS`], and `root` names the XML element.
pub fn respond(form: &'static str, root: &str, model: &Value, wire: &impl Message) -> Reply {
    let body = match form {
        JSON => model.to_string().into_bytes(),
        XML => xml::write(root, model).map_err(|cause| Refusal::new(StatusCode::NOT_ACCEPTABLE, cause))?.into_bytes(),
        _ => wire.encode_to_vec(),
    };
    Ok(ok().body(form, body))
}
