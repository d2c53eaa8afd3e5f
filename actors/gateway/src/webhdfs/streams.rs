//! Moves a file's bytes between HTTP and the DataNodes. A stream works ahead only while it has spare memory, so any
//! number of clients can pause.

use std::time::Duration;

use bytes::Bytes;
use futures::stream::{self, BoxStream};
use futures::{Stream, StreamExt, TryStreamExt};
use howdah_dfs_client::{Error, InputStream, OutputStream};
use howdah_runtime::Env;
use howdah_runtime::budget::{Claim, Overload};
use howdah_runtime::http::{BUFFER_BYTES, Body};

use super::Outcome;

/// What the file system's client holds of a stream at its full speed.
const AHEAD_BYTES: usize = 6 << 20;
/// A connection holds up to two pieces, with their checksums.
const DOWNLOAD_BYTES: usize = 2 * BUFFER_BYTES + BUFFER_BYTES / 8;
/// An upload that pauses for so long gives back its memory.
const PAUSE: Duration = Duration::from_secs(1);

pub async fn download(
    env: &Env,
    claim: &Claim,
    file: InputStream,
    (offset, length): (u64, u64),
) -> Result<impl Stream<Item = Result<Bytes, Error>> + Send + Unpin + use<>, Overload> {
    claim.grow_to(length.min(DOWNLOAD_BYTES as u64) as usize).await?;
    let end = offset + length;
    let stretches = stream::try_unfold((env.clone(), file, offset), move |(env, file, offset)| async move {
        let left = end - offset;
        let (pieces, length): (BoxStream<'static, _>, _) = if left == 0 {
            return Ok(None);
        } else if left > BUFFER_BYTES as u64
            && let Some(spare) = env.spare_memory(left.min(AHEAD_BYTES as u64) as usize)
        {
            (file.chunks(offset, left).inspect(move |_| _ = &spare).boxed(), left)
        } else {
            let length = left.min(BUFFER_BYTES as u64);
            (stream::iter([Ok(file.read_at(offset, length as usize).await?)]).boxed(), length)
        };
        Ok::<_, Error>(Some((pieces, (env, file, offset + length))))
    });
    Ok(stretches.try_flatten().boxed())
}

pub async fn upload(env: &Env, body: &mut Body, file: &mut OutputStream) -> Outcome<()> {
    let (mut spare, mut unflushed) = (None, 0);
    loop {
        let piece = match env.timeout(PAUSE, body.chunk()).await {
            Ok(piece) => piece,
            Err(_) => {
                if std::mem::take(&mut unflushed) > 0 {
                    file.hflush().await?;
                }
                spare = None;
                body.chunk().await
            }
        };
        let Some(piece) = piece? else { return Ok(()) };
        unflushed += piece.len();
        file.write_bytes(piece).await?;
        if unflushed >= BUFFER_BYTES && spare.is_none() {
            spare = env.spare_memory(AHEAD_BYTES);
            if spare.is_none() {
                file.hflush().await?;
                unflushed = 0;
            }
        }
    }
}
