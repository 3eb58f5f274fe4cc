//! Puts the jobs of a script on a simulated network, and collects what each rank saw.

use std::rc::Rc;
use std::time::Duration;

use fastrand::Rng;
use slabwire_job::simulated_network::{
    Conditions, Launch, Machine, Network, NetworkFaults, Node, Outage, Turn, Work,
};
use slabwire_job::{Action, Input, Time};
use slabwire_link::Contact;

use super::scenarios::Scenario;
use super::script::Script;
use super::simulation::{Simulation, Written};
use super::steering::Broadcasts;
use super::viewer::{Read, Viewer};

/// What came of a script.
pub struct Outcome {
    pub written: Vec<Written>,
    /// The ranks of a second writer with the same name.
    pub namesake: Vec<Written>,
    /// By job and rank.
    pub read: Vec<Vec<Read>>,
    /// The ranks of the first reader's second run.
    pub reread: Vec<Read>,
    pub faults: NetworkFaults,
    /// The writer's ranks come first, and then the readers'.
    pub work: Vec<Work>,
}

enum Program {
    Simulation(Box<Simulation>),
    Viewer(Box<Viewer>),
}

pub fn play(script: &Script) -> Outcome {
    let conditions = Conditions {
        seed: script.seed,
        latency: script.latency,
        repeats_chunks: script.repeats_chunks,
        keeps_notes: script.keeps_notes,
        counts_bytes: script.counts_bytes,
    };
    let mut network = Network::new(conditions, format!("{script:?}"));
    let script = Rc::new(script.clone());
    let broadcasts = Broadcasts::default();
    for rank in 0..script.ranks {
        let simulation = Simulation::new(&script, rank, false, &broadcasts);
        let drift = script.drift * rank as u32 / script.ranks as u32;
        network.add(Program::Simulation(simulation.into()), Launch::At(script.starts_at, drift));
    }
    for (job, reader) in script.readers.iter().enumerate() {
        for rank in 0..reader.ranks {
            let viewer = Viewer::new(&script, job, rank, false, &broadcasts);
            network.add(Program::Viewer(viewer.into()), Launch::At(reader.starts_at, Duration::ZERO));
        }
    }
    if let Scenario::Restart { pause, .. } = script.scenario {
        for rank in 0..script.readers[0].ranks {
            let viewer = Viewer::new(&script, 0, rank, true, &broadcasts);
            network.add(Program::Viewer(viewer.into()), Launch::Replacing(script.nodes_of_reader(0), pause));
        }
    }
    for rank in (0..script.ranks).filter(|_| script.has_namesake) {
        let simulation = Simulation::new(&script, rank, true, &broadcasts);
        let name = simulation.identity.listing();
        network.add(Program::Simulation(simulation.into()), Launch::OnceListed(name));
    }

    let (programs, faults, work) = network.run();
    let read = script.readers.iter().map(|_| Vec::new()).collect();
    let mut outcome =
        Outcome { written: Vec::new(), namesake: Vec::new(), read, reread: Vec::new(), faults, work };
    for program in programs {
        match program {
            Program::Simulation(rank) if rank.is_namesake => outcome.namesake.push(rank.finish()),
            Program::Simulation(rank) => outcome.written.push(rank.finish()),
            Program::Viewer(rank) if rank.is_restarted => outcome.reread.push(rank.read),
            Program::Viewer(rank) => outcome.read[rank.job].push(rank.read),
        }
    }
    outcome
}

impl Program {
    fn node(&mut self) -> &mut dyn Node {
        match self {
            Self::Simulation(simulation) => &mut **simulation,
            Self::Viewer(viewer) => &mut **viewer,
        }
    }
}

impl Node for Program {
    fn start(&mut self, contact: Contact) -> Box<dyn Machine> {
        self.node().start(contact)
    }

    fn turn(&mut self, now: Time, rng: &mut Rng) -> Turn {
        self.node().turn(now, rng)
    }

    fn on_input(&mut self, input: &Input) {
        self.node().on_input(input);
    }

    fn on_polled(&mut self, actions: &[Action], is_finished: bool) {
        self.node().on_polled(actions, is_finished);
    }

    fn work(&mut self) -> Option<Duration> {
        self.node().work()
    }

    fn is_of_first_release(&self) -> bool {
        matches!(self, Self::Viewer(viewer) if viewer.is_of_first_release())
    }

    fn take_outage(&mut self) -> Option<Outage> {
        self.node().take_outage()
    }
}
