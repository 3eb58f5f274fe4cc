//! The least that any program must do to stream steps over TCP: copy each step, so that the simulation can go on, and
//! send it. The receiver reads straight into its array. There is no protocol, so this shows the machine's own limit.

use std::io::{Read, Write};
use std::net::{SocketAddr, TcpListener, TcpStream};
use std::sync::mpsc;
use std::time::Instant;

use anyhow::anyhow;
use ring::aead::{AES_128_GCM, Aad, LessSafeKey, Nonce, Tag, UnboundKey};
use serde_json::{Value, json};
use slabwire_slab::Pattern;

/// The bytes of a 128³ field of `f64`.
const STEP: usize = 16 << 20;

/// The bytes that are encrypted at once. They stay in the cache until they are sent.
const RECORD: usize = 256 << 10;

/// The steps that the sender holds.
const BUFFERS: usize = 4;

#[derive(clap::Args)]
pub struct Arguments {
    /// The sender's address.
    address: SocketAddr,
    #[arg(long)]
    steps: usize,
    #[arg(long)]
    send: bool,
    /// Encrypt as Slabwire's lanes do, but with a fixed key.
    #[arg(long)]
    encrypt: bool,
}

pub fn run(Arguments { address, steps, send: is_sender, encrypt }: Arguments) -> anyhow::Result<Value> {
    let key = UnboundKey::new(&AES_128_GCM, &[0; 16]).ok().filter(|_| encrypt).map(LessSafeKey::new);
    if !is_sender {
        return Ok(json!({ "rate": receive(TcpStream::connect(address)?, steps, key)? }));
    }
    let listener = TcpListener::bind(address)?;
    println!("listening");
    send(listener.accept()?.0, steps, key)?;
    Ok(json!({}))
}

fn send(mut stream: TcpStream, steps: usize, key: Option<LessSafeKey>) -> anyhow::Result<()> {
    let (give_back, spare) = mpsc::sync_channel(BUFFERS);
    let (publish, published) = mpsc::sync_channel(BUFFERS);
    (0..BUFFERS).try_for_each(|_| give_back.send(vec![1; STEP]))?;
    let whole = Pattern::view(&[STEP], &[1], 0, 1, STEP)?;
    std::thread::spawn(move || {
        let field = vec![1; STEP];
        spare.iter().take(steps).try_for_each(|mut step| {
            whole.gather(&field, 0, &mut step);
            publish.send(step)
        })
    });
    let mut record = Vec::new();
    for step in published {
        match &key {
            None => stream.write_all(&step)?,
            Some(key) => {
                for bytes in step.chunks(RECORD) {
                    bytes.clone_into(&mut record);
                    key.seal_in_place_append_tag(nonce(), Aad::empty(), &mut record)
                        .map_err(|error| anyhow!("{error}"))?;
                    stream.write_all(&record)?;
                }
            }
        }
        // The other thread ends before the last steps come back.
        let _ = give_back.send(step);
    }
    Ok(())
}

/// Returns the steps a second, from the arrival of the first.
fn receive(mut stream: TcpStream, steps: usize, key: Option<LessSafeKey>) -> anyhow::Result<f64> {
    let mut array = vec![0; STEP];
    let mut first = None;
    for _ in 0..steps {
        for record in array.chunks_mut(RECORD) {
            stream.read_exact(record)?;
            if let Some(key) = &key {
                let mut tag = [0; 16];
                stream.read_exact(&mut tag)?;
                let opened =
                    key.open_in_place_separate_tag(nonce(), Aad::empty(), Tag::from(tag), record, 0..);
                opened.map_err(|error| anyhow!("{error}"))?;
            }
        }
        first.get_or_insert_with(Instant::now);
    }
    Ok(first.map_or(0.0, |first| (steps - 1) as f64 / first.elapsed().as_secs_f64()))
}

fn nonce() -> Nonce {
    Nonce::assume_unique_for_key([0; 12])
}
