//! QUIC's congestion control: fast under random loss, and no greedier than TCP Cubic where there is a queue.
//!
//! A link that is full delays packets before it drops them. So a loss counts only while the round trip is above
//! its minimum, or when there is too much of it to be random. quinn paces at 1.25 windows a round trip.

use std::any::Any;
use std::sync::Arc;
use std::time::{Duration, Instant};

use quinn::congestion::{Controller, ControllerFactory};
use quinn_proto::RttEstimator;

/// The first window, in packets. With it, a slice of some hundred kilobytes needs three round trips and not five.
const FIRST_WINDOW: f64 = 32.0;

/// The window never shrinks below this many packets.
const LEAST_WINDOW: f64 = 4.0;

/// The factor by which the window shrinks after heavy loss. It is the same as Cubic's.
const DECREASE: f64 = 0.7;

/// The smallest factor by which the window shrinks. It is below Cubic's, so that a new flow gets its share sooner.
const MOST_DECREASE: f64 = 0.5;

/// The longest queue that a flow keeps up by itself, in sixteenths of the round trip.
const OWN_QUEUE: u32 = 7;

/// A queue counts as standing once it has lasted this long. A process that stalls makes one too, but more briefly.
const STANDING: Duration = Duration::from_secs(1);

/// Once the start is over, the window grows by this fraction in each round trip in which there is no queue.
const REFILL: f64 = 0.25;

/// A delay of less than this is put down to the operating system's scheduler, and not to a queue.
const JITTER: Duration = Duration::from_millis(1);

/// A higher rate of loss is not random. It comes from a rate limiter, or from a buffer too short to show as delay.
const RANDOM_LOSS: f64 = 0.02;

/// A job's ranks together claim as much as one flow. The claim is divided by at most this, or a rank that sends alone
/// would get too little.
const MOST_FLOWS: usize = 16;

/// Makes the congestion window of each connection.
pub(crate) struct WindowFactory {
    /// The number of ranks in this job.
    pub flows: usize,
}

#[derive(Debug, Clone)]
struct Window {
    bytes: f64,
    /// The bytes in a full packet.
    packet: f64,
    flows: f64,
    /// The least round trip ever, and the least in each of the last two quarters of a round trip.
    least: Duration,
    recent: [Duration; 2],
    quarter_began: Instant,
    /// The bytes that were acknowledged in the last round trip, and in this one.
    used: [f64; 2],
    round_began: Instant,
    /// The bytes that arrived and that were lost, over the last few thousand packets.
    arrived: f64,
    lost: f64,
    /// Whether no queue has been seen yet. Until then, the window doubles in each round trip.
    is_starting: bool,
    /// Whether the queue has been empty since the window last shrank. If so, a queue now may be this flow's own.
    has_drained: bool,
    /// When the queue was last shorter than [`OWN_QUEUE`].
    short_at: Instant,
    shrunk_at: Instant,
    /// The window at which there last was heavy loss and no queue.
    ceiling: f64,
}

impl ControllerFactory for WindowFactory {
    fn build(self: Arc<Self>, now: Instant, mtu: u16) -> Box<dyn Controller> {
        Box::new(Window::new(self.flows, now, mtu))
    }
}

impl Window {
    fn new(flows: usize, now: Instant, mtu: u16) -> Self {
        Self {
            bytes: FIRST_WINDOW * f64::from(mtu),
            packet: mtu.into(),
            flows: flows.clamp(1, MOST_FLOWS) as f64,
            least: Duration::from_secs(60),
            recent: [Duration::from_secs(60); 2],
            quarter_began: now,
            used: [0.0; 2],
            round_began: now,
            arrived: 0.0,
            lost: 0.0,
            is_starting: true,
            has_drained: false,
            short_at: now,
            shrunk_at: now,
            ceiling: 0.0,
        }
    }

    fn round_trip(&self) -> Duration {
        self.recent[0].min(self.recent[1])
    }

    /// Whether the round trip exceeds its minimum by more than this many sixteenths.
    fn has_queue(&self, sixteenths: u32) -> bool {
        self.round_trip() - self.least > (self.least / 16).max(JITTER) * sixteenths
    }

    fn in_use(&self) -> f64 {
        self.used[0].max(self.used[1])
    }

    fn acknowledge(&mut self, now: Instant, sent: Instant, bytes: f64) {
        let sample = now.saturating_duration_since(sent);
        self.least = self.least.min(sample);
        if now > self.quarter_began + (self.least / 4).max(JITTER) {
            self.recent = [self.recent[1], sample];
            self.quarter_began = now;
        }
        self.recent[1] = self.recent[1].min(sample);
        if sent >= self.round_began {
            self.used = [self.used[1], 0.0];
            self.round_began = now;
        }
        self.used[1] += bytes;
        self.arrived += bytes;
        if self.arrived > 2.0 * self.bytes.max(1000.0 * self.packet) {
            self.arrived /= 2.0;
            self.lost /= 2.0;
        }

        self.is_starting &= !self.has_queue(2);
        self.has_drained |= sent >= self.shrunk_at && !self.has_queue(1);
        if !self.has_queue(OWN_QUEUE) {
            self.short_at = now;
        }
        // A flow that starts behind a full queue takes a long time to get its share, so a standing queue is drained.
        // If it stays all the same, it is another flow's, and this one does not shrink for it again.
        if self.has_drained && now > self.short_at + STANDING {
            return self.shrink(self.to_drain(), now);
        }
        // The window may grow to four times what is in use, because room to spare lets the pacer send a small step quickly.
        if sent < self.shrunk_at || self.bytes > 4.0 * self.in_use() {
            return;
        }
        let is_near_ceiling = (DECREASE * DECREASE..1.1).contains(&(self.bytes / self.ceiling));
        self.bytes += match self.is_starting {
            true => bytes,
            false if self.has_queue(1) || is_near_ceiling => bytes / self.bytes * self.fair_growth(),
            false => bytes * REFILL,
        };
    }

    /// The decrease that empties the queue, and no more.
    fn to_drain(&self) -> f64 {
        self.least.div_duration_f64(self.round_trip()).max(MOST_DECREASE)
    }

    fn shrink(&mut self, decrease: f64, now: Instant) {
        self.bytes = (decrease * self.bytes.min(2.0 * self.in_use())).max(LEAST_WINDOW * self.packet);
        self.shrunk_at = now;
        self.is_starting = false;
        self.has_drained = false;
        self.lost = 0.0;
    }

    /// What Cubic gains in a round trip, on average between two losses (RFC 9438), for all of the job's flows.
    /// Flows that lose packets together share by their growth, and others by its root; this lies between.
    fn fair_growth(&self) -> f64 {
        let packets = self.flows * self.bytes / self.packet;
        let seconds_between_losses = (packets * (1.0 - DECREASE) / 0.4).cbrt();
        let cubic = packets * (1.0 - DECREASE) * self.round_trip().as_secs_f64() / seconds_between_losses;
        cubic.max(0.53) * self.packet / (self.flows * self.flows.sqrt())
    }
}

impl Controller for Window {
    fn on_ack(&mut self, now: Instant, sent: Instant, bytes: u64, _: bool, _: &RttEstimator) {
        self.acknowledge(now, sent, bytes as f64);
    }

    fn on_congestion_event(&mut self, now: Instant, sent: Instant, is_persistent: bool, lost: u64) {
        if is_persistent {
            *self = Self { least: self.least, ..Self::new(self.flows as usize, now, self.packet as u16) };
        }
        if sent < self.shrunk_at {
            return;
        }
        self.lost += lost as f64;
        let decrease = if self.has_queue(2) {
            self.to_drain()
        } else if lost == 0 || self.lost > (RANDOM_LOSS * self.arrived).max(12.0 * self.packet) {
            // If nothing was lost, the event comes from a router that marked a packet as congested (ECN).
            self.ceiling = self.bytes;
            DECREASE
        } else {
            return;
        };
        self.shrink(decrease, now);
    }

    fn on_mtu_update(&mut self, mtu: u16) {
        self.packet = mtu.into();
        self.bytes = self.bytes.max(LEAST_WINDOW * self.packet);
    }

    fn window(&self) -> u64 {
        self.bytes as u64
    }

    fn clone_box(&self) -> Box<dyn Controller> {
        Box::new(self.clone())
    }

    fn initial_window(&self) -> u64 {
        (FIRST_WINDOW * self.packet) as u64
    }

    fn into_any(self: Box<Self>) -> Box<dyn Any> {
        self
    }
}

#[cfg(test)]
mod tests {
    use std::collections::VecDeque;

    use super::*;

    const PACKET: u16 = 1500;

    enum Flow {
        Ours(Window),
        /// With the window at its last loss, and when that was.
        Cubic {
            packets: f64,
            peak: Option<(f64, Instant)>,
        },
    }

    impl Flow {
        fn packets(&self) -> f64 {
            match self {
                Self::Ours(window) => window.bytes / window.packet,
                Self::Cubic { packets, .. } => *packets,
            }
        }

        fn acknowledge(&mut self, now: Instant, sent: Instant) {
            match self {
                Self::Ours(window) => window.acknowledge(now, sent, PACKET.into()),
                Self::Cubic { packets, peak: None } => *packets += 1.0,
                Self::Cubic { packets, peak: Some((peak, since)) } => {
                    let target = *peak + 0.4 * ((now - *since).as_secs_f64() - (*peak * 0.75).cbrt()).powi(3);
                    *packets += (target - *packets).clamp(0.53, *packets / 2.0) / *packets;
                }
            }
        }

        fn lose(&mut self, now: Instant, sent: Instant) {
            match self {
                Self::Ours(window) => window.on_congestion_event(now, sent, false, PACKET.into()),
                Self::Cubic { peak: Some((_, since)), .. } if sent < *since => {}
                Self::Cubic { packets, peak } => {
                    *peak = Some((*packets, now));
                    *packets = (0.7 * *packets).max(2.0);
                }
            }
        }
    }

    /// On virtual time: 200 Mbit/s and 30 ms, with a buffer of so many packets. Returns each flow's part of the
    /// link in the last 40 of 60 seconds, and the part of all packets that was lost. The first starts 5 s ahead.
    fn shares(mut flows: Vec<Flow>, start: Instant, buffer: u32, loss: f64) -> (Vec<f64>, f64) {
        let slot = Duration::from_micros(60);
        let trip = Duration::from_millis(30);
        let mut rng = fastrand::Rng::with_seed(1);
        let mut flying = VecDeque::<(_, _, usize, _)>::new();
        let mut busy_until = start;
        let mut in_flight = vec![0.0; flows.len()];
        let mut arrived = vec![0.0; flows.len()];
        let mut lost = 0.0;
        for now in (0..1_000_000).map(|tick| start + slot * tick) {
            let is_counted = f64::from(now > start + Duration::from_secs(20));
            while let Some(&(due, sent, flow, is_lost)) = flying.front()
                && due <= now
            {
                in_flight[flow] -= 1.0;
                if is_lost {
                    flows[flow].lose(now, sent);
                    lost += is_counted;
                } else {
                    flows[flow].acknowledge(now, sent);
                    arrived[flow] += is_counted;
                }
                flying.pop_front();
            }
            for _ in 0..2 * flows.len() {
                let flow = rng.usize(..if now < start + Duration::from_secs(5) { 1 } else { flows.len() });
                if in_flight[flow] < flows[flow].packets() && rng.bool() {
                    let is_full = busy_until > now + slot * buffer;
                    busy_until = busy_until.max(now) + slot * u32::from(!is_full);
                    in_flight[flow] += 1.0;
                    flying.push_back((busy_until + trip, now, flow, is_full || rng.f64() < loss));
                }
            }
        }
        (arrived.iter().map(|packets| packets * 60e-6 / 40.0).collect(), lost / arrived.iter().sum::<f64>())
    }

    fn ours(flows: usize, now: Instant) -> Vec<Flow> {
        (0..flows).map(|_| Flow::Ours(Window::new(flows, now, PACKET))).collect()
    }

    #[test]
    fn random_loss_does_not_slow_it() {
        let now = Instant::now();
        for loss in [0.0, 0.001, 0.01] {
            let (shares, _) = shares(ours(1, now), now, 500, loss);
            assert!(shares[0] > 0.9, "{shares:?} at a loss of {loss}");
        }
    }

    #[test]
    fn it_shares_with_cubic_from_one_rank_or_four_whoever_comes_first() {
        let now = Instant::now();
        for (flows, place) in [(1, 0), (1, 1), (4, 0), (4, 4)] {
            let mut all = ours(flows, now);
            all.insert(place, Flow::Cubic { packets: 10.0, peak: None });
            let (shares, _) = shares(all, now, 500, 0.0);
            assert!((0.25..0.8).contains(&shares[place]), "{shares:?}");
        }
    }

    #[test]
    fn a_buffer_too_short_to_show_as_delay_is_not_flooded() {
        let now = Instant::now();
        let (shares, lost) = shares(ours(1, now), now, 10, 0.0);
        assert!(shares[0] > 0.7 && lost < 0.02, "{shares:?}, and {lost} lost");
    }
}
