//! Stands in until regions have pins.

use std::sync::Arc;

use howdah_protocol::RemoteError;

use crate::clock::Sequence;
use crate::region::RegionHandle;
use crate::store::Stores;

pub struct Pin(Arc<RegionHandle>, Sequence);

impl Pin {
    pub fn read_point(&self) -> Sequence {
        self.1
    }

    pub fn stores(&self) -> Result<Arc<Stores>, RemoteError> {
        self.0.stores()
    }

    pub fn release(self) {}
}

impl RegionHandle {
    pub async fn pin(self: &Arc<Self>, asked: Option<Sequence>) -> Result<Pin, RemoteError> {
        if let Some(asked) = asked {
            self.reach(asked).await?;
        }
        Ok(Pin(self.clone(), asked.unwrap_or_else(|| self.read_point())))
    }

    pub fn pin_onward(self: &Arc<Self>) -> Result<Pin, RemoteError> {
        Ok(Pin(self.clone(), self.read_point()))
    }

    pub fn snapshot(&self) -> Result<(Sequence, Arc<Stores>), RemoteError> {
        Ok((self.read_point(), self.stores()?))
    }

    pub fn latest(&self) -> Result<(Sequence, Arc<Stores>), RemoteError> {
        self.snapshot()
    }
}
