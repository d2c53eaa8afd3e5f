//! Howdah's DataNode.
