//! The two ends of a measurement. `bridge/bench/run` starts them, and each prints one line of JSON.

mod bare;
mod codec;
mod messages;
mod read;
mod statistics;
mod write;

use clap::Parser;

#[derive(Parser)]
enum Command {
    Write(write::Arguments),
    Read(read::Arguments),
    Messages(messages::Arguments),
    Bare(bare::Arguments),
    Codec(codec::Arguments),
}

fn main() -> anyhow::Result<()> {
    let figures = match Command::parse() {
        Command::Write(arguments) => write::run(&arguments)?,
        Command::Read(arguments) => read::run(&arguments)?,
        Command::Messages(arguments) => messages::run(arguments)?,
        Command::Bare(arguments) => bare::run(arguments)?,
        Command::Codec(arguments) => codec::run(arguments)?,
    };
    println!("{figures}");
    Ok(())
}
