//! The protocols of HBase.
