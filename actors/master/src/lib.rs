//! Howdah's Master.
