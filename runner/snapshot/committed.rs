//! Searching what commits hold.
