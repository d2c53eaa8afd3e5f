//! Howdah's NameNode.
