//! Howdah's RegionServer.
