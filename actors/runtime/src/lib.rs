//! What all of Howdah's roles share: Env, RPC endpoints, supervision and leases.
