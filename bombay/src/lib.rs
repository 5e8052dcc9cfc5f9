//! Actors and event sourcing from an annotated domain.

#![no_std]
