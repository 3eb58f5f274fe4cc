//! Sends and receives a linked structure as a series of messages, one for each packet.

use std::time::{Duration, Instant};

use slabwire_data::allocation::{self, Purpose};
use slabwire_data::{ElementType, FOREVER, Result};
use slabwire_wire::post::Channel;

use super::{Heap, format, packets};
use crate::mailbox::Receive;
use crate::raw::Raw;
use crate::{Arrival, Status};

impl Raw {
    /// Packets leave while the walk goes on. Once one has to wait for the receiver, all the rest go in one more.
    pub fn send_linked<H: Heap>(
        &self,
        heap: &H,
        root: Option<H::Node>,
        to: usize,
        tag: u64,
        timeout: Duration,
    ) -> Result<()> {
        self.in_world(to)?;
        self.shared.check_process()?;
        let start = Instant::now();
        let packet_size = self.shared.lock().packet_size();
        let mut sends = Vec::new();
        packets::encode(heap, root, packet_size, |packet| {
            let mut send = self.post(Channel::Linked, ElementType::U8, packet.into(), to, tag)?;
            let has_left = send.test()?.is_some();
            sends.extend((!has_left).then_some(send));
            Ok(has_left)
        })?;
        sends.iter_mut().try_for_each(|send| send.wait(timeout.saturating_sub(start.elapsed())).map(drop))
    }

    pub fn recv_linked<H: Heap>(
        &self,
        heap: &mut H,
        mut from: Option<usize>,
        mut tag: Option<u64>,
        mut timeout: Duration,
    ) -> Result<(Option<H::Node>, Status)> {
        let mut refusal = None;
        let (root, count) = packets::decode(heap, || {
            loop {
                let filter = self.filter(Channel::Linked, from, tag)?;
                let Arrival { status, bytes, .. } = self
                    .start_receive(Receive { filter, element: None, at_most: usize::MAX, sink: None }, from)?
                    .receive(timeout)?;
                from = Some(status.rank);
                tag = Some(status.tag);
                timeout = FOREVER;
                // If there was no memory for a packet, only its last byte is left. The rest of its structure is then
                // consumed too, so that the next receive starts at the beginning of a structure.
                if bytes.len() < status.count {
                    refusal.get_or_insert(allocation::refused(status.count, Purpose::Structure));
                }
                match &refusal {
                    None => return Ok(bytes),
                    Some(_) if format::has_more(&bytes) => {}
                    Some(error) => return Err(error.clone()),
                }
            }
        })?;
        Ok((root, Status { rank: from.unwrap_or_default(), tag: tag.unwrap_or_default(), count }))
    }
}
