//! Writers and readers over real sockets on loopback. Most ranks are threads; those that die are processes.

mod bad_input;
mod bad_peers;
mod data;
mod keeping;
mod large;
mod life;
mod messages;
mod paths;
mod processes;
mod replay;
mod retaining;
mod site;
mod speed;
mod spool;
mod steering;
mod structures;
