//! A server's policy as a floor, which a team's can only tighten.
