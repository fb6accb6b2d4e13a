//! The solvers and likelihoods against an exact field, and the networks against the laws.

mod exact;
mod trained;
