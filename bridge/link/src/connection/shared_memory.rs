//! A lane between two processes of one user on one node. Payloads lie in memory that only those two have, and the
//! lane's Unix socket only says where.
//!
//! Each side has a ring of slots to write in. A slot is the reader's until it says that it is done with it. A ring ends
//! with its lane, so a process that was frozen never wakes to find a slot overwritten.

use std::fs::File;
use std::io::{self, IoSlice, IoSliceMut};
use std::mem::MaybeUninit;
use std::os::fd::AsFd;
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use memmap2::{Mmap, MmapMut};
use nix::sys::resource::{Resource, getrlimit};
use rustix::fs::{MemfdFlags, SealFlags, fcntl_add_seals, fcntl_get_seals, memfd_create};
use rustix::net::{
    RecvAncillaryBuffer, RecvAncillaryMessage, RecvFlags, SendAncillaryBuffer, SendAncillaryMessage,
    SendFlags, recvmsg, sendmsg,
};
use slabwire_peer::USUAL_CHUNK;
use tokio::io::{AsyncRead, AsyncWrite, AsyncWriteExt, Interest};
use tokio::net::UnixStream;
use tokio::sync::{mpsc, watch};

use super::QueuedPacket;
use crate::packet::{Form, Packet, Signal};
use crate::{LinkError, MAX_CHUNK};

/// A slot holds a chunk of the usual size. A larger one takes several.
const SLOT: usize = USUAL_CHUNK;

/// A set of slots, with one bit for each.
type Slots = u16;

/// The bytes of one ring. It is small enough to stay in the processor's cache.
pub(crate) const RING: usize = SLOT * Slots::BITS as usize;

/// A shorter payload goes through the socket, since it is not worth a slot.
const MIN_PAYLOAD: usize = 16 << 10;

pub(super) struct RingReader {
    theirs: Arc<Mmap>,
    /// The slots of this side's ring that are free.
    free: watch::Sender<Slots>,
    /// The queue is bounded by the number of slots.
    release: mpsc::UnboundedSender<Slots>,
}

pub(super) struct RingWriter {
    own: MmapMut,
    free: watch::Sender<Slots>,
    released: mpsc::UnboundedReceiver<Slots>,
}

/// One of the peer's slots. Dropping it gives the slot back.
struct HeldSlot {
    ring: Arc<Mmap>,
    slot: usize,
    release: mpsc::UnboundedSender<Slots>,
}

/// Makes a ring, and trades it for the peer's. A ring has no name, so no other process can open it.
#[allow(unsafe_code)]
pub(super) async fn trade_rings(socket: &UnixStream) -> io::Result<(RingReader, RingWriter)> {
    // Shared memory counts as a file, and passing this limit would raise a signal.
    if getrlimit(Resource::RLIMIT_FSIZE)?.0 < RING as u64 {
        return Err(io::Error::other("`ulimit -f` leaves no room for shared memory"));
    }
    let own = File::from(memfd_create("slabwire", MemfdFlags::CLOEXEC | MemfdFlags::ALLOW_SEALING)?);
    own.set_len(RING as u64)?;
    fcntl_add_seals(&own, SealFlags::SHRINK)?;
    socket.async_io(Interest::WRITABLE, || send_file(socket, &own)).await?;
    let theirs = socket.async_io(Interest::READABLE, || receive_file(socket)).await?;
    if !fcntl_get_seals(&theirs)?.contains(SealFlags::SHRINK) || theirs.metadata()?.len() != RING as u64 {
        return Err(io::Error::other("its shared memory has the wrong size"));
    }
    // SAFETY: Neither file can shrink, so every access stays within it. Only this side writes to its own ring. The peer,
    // which holds the secret, writes only to slots that this side has given back. The mapping saves two passes through the
    // kernel, which the benchmark `links` measures.
    let (own, theirs) = unsafe { (MmapMut::map_mut(&own)?, Mmap::map(&theirs)?) };
    let free = watch::Sender::new(Slots::MAX);
    let (release, released) = mpsc::unbounded_channel();
    Ok((
        RingReader { theirs: theirs.into(), free: free.clone(), release },
        RingWriter { own, free, released },
    ))
}

impl RingReader {
    pub async fn read(
        &mut self,
        stream: &mut (impl AsyncRead + Unpin),
        patience: Duration,
    ) -> Result<Packet, LinkError> {
        loop {
            let packet = Packet::read(stream, patience).await?;
            match packet.signal {
                Signal::SlotsFreed(slots) => self.free.send_modify(|free| *free |= slots),
                Signal::InSlots { slots, len } if len.div_ceil(SLOT) == slots.count_ones() as usize => {
                    let payload = members(slots).enumerate().map(|(place, slot)| {
                        let held =
                            HeldSlot { ring: self.theirs.clone(), slot, release: self.release.clone() };
                        Bytes::from_owner(held).slice(..SLOT.min(len - place * SLOT))
                    });
                    let payload = payload.collect();
                    let signal = Packet::read(stream, patience).await?.signal;
                    return Ok(Packet { signal, payload, form: Form::InSharedMemory });
                }
                _ => return Ok(packet),
            }
        }
    }
}

impl RingWriter {
    /// Waits for slots to give back, or else for `chunk` once there is room for the largest.
    /// Nothing is lost if the call is cancelled.
    pub async fn next(&mut self, chunk: impl Future<Output = Option<QueuedPacket>>) -> Option<QueuedPacket> {
        let mut free = self.free.subscribe();
        let with_room = async {
            drop(free.wait_for(|free| free.count_ones() as usize >= MAX_CHUNK / SLOT).await);
            chunk.await
        };
        tokio::select! {
            biased;
            Some(mut slots) = self.released.recv() => {
                while let Ok(more) = self.released.try_recv() {
                    slots |= more;
                }
                Some(QueuedPacket::uncounted(Signal::SlotsFreed(slots).into()))
            }
            chunk = with_room => chunk,
        }
    }

    pub async fn write(&mut self, stream: &mut (impl AsyncWrite + Unpin), packet: &Packet) -> io::Result<()> {
        let len = packet.payload_len();
        if len < MIN_PAYLOAD {
            return packet.write(stream).await;
        }
        let mut payload = packet.payload.iter().map(|fragment| &fragment[..]);
        let mut rest = &[][..];
        let mut slots = 0;
        let free = *self.free.borrow();
        for slot in members(free).take(len.div_ceil(SLOT)) {
            slots |= 1 << slot;
            let mut room = &mut self.own[slot * SLOT..][..SLOT];
            while !room.is_empty()
                && let Some(bytes) = Some(rest).filter(|rest| !rest.is_empty()).or_else(|| payload.next())
            {
                rest = &bytes[io::Write::write(&mut room, bytes)?..];
            }
        }
        self.free.send_modify(|free| *free &= !slots);
        let heads =
            [Signal::InSlots { slots, len }, packet.signal.clone()].map(|signal| Packet::from(signal).head());
        stream.write_all(&heads.concat()).await
    }
}

impl AsRef<[u8]> for HeldSlot {
    fn as_ref(&self) -> &[u8] {
        &self.ring[self.slot * SLOT..][..SLOT]
    }
}

impl Drop for HeldSlot {
    fn drop(&mut self) {
        // The lane may have ended.
        let _ = self.release.send(1 << self.slot);
    }
}

fn members(slots: Slots) -> impl Iterator<Item = usize> {
    (0..Slots::BITS as usize).filter(move |slot| slots >> slot & 1 == 1)
}

fn send_file(socket: &UnixStream, file: &File) -> io::Result<()> {
    let files = [file.as_fd()];
    let mut room = [MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(1))];
    let mut control = SendAncillaryBuffer::new(&mut room);
    control.push(SendAncillaryMessage::ScmRights(&files));
    sendmsg(socket, &[IoSlice::new(&[0])], &mut control, SendFlags::NOSIGNAL)?;
    Ok(())
}

fn receive_file(socket: &UnixStream) -> io::Result<File> {
    let mut room = [MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(1))];
    let mut control = RecvAncillaryBuffer::new(&mut room);
    recvmsg(socket, &mut [IoSliceMut::new(&mut [0])], &mut control, RecvFlags::CMSG_CLOEXEC)?;
    let file = control.drain().find_map(|message| match message {
        RecvAncillaryMessage::ScmRights(mut files) => files.next(),
        _ => None,
    });
    file.map(File::from).ok_or_else(|| io::Error::other("it sent no shared memory"))
}
