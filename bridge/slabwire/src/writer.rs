//! The writer's handle. It passes each call on to its main stream, and to the streams of its narrowed readers.

mod abort;
mod copy_subscribed;
mod meshes;
mod narrowed_stream;
pub(crate) mod replay;
mod spooler;
mod steer;
mod stream;
#[cfg(test)]
mod without_threads;

use std::path::Path;

use copy_subscribed::copy_subscribed;
use meshes::{Meshes, Streams};
use narrowed_stream::NarrowedStream;
use slabwire_data::manifest::Kind;
use slabwire_stream::writer::put::{Place, Put};
use stream::Stream;

use crate::{Association, Attribute, Block, Distribution, Error, Options, Piece, Result, Summary};

/// One rank's end of a stream of steps.
///
/// No call but [`close`](Self::close) and [`steer`](Self::steer) communicates or is collective, and no other waits unless
/// `keep_for` is set and the memory is full. Dropping a writer that was not closed aborts its job's run,
/// and so does the program's exit. It then says on standard error what it gave up, and puts kept steps into the spool.
#[derive(Debug)]
pub struct Writer {
    rank: usize,
    main: Stream,
    narrowed: Vec<NarrowedStream>,
    meshes: Meshes,
}

impl Writer {
    /// Reads the coupling file and starts the background thread. It waits for nobody.
    pub fn open(coupling_file: impl AsRef<Path>, options: Options) -> Result<Self> {
        let (identity, mut coupling) = options.resolve(coupling_file.as_ref(), None)?;
        if let (Some(reader), false) = (coupling.settings.keep_for.first(), coupling.settings.retains_all) {
            return Err(Error::Config(format!(
                "retain = \"subscribed\" cannot keep whole steps for {reader:?}; say what to keep, as in keep_for = \"{reader} variables=u stride=4\""
            )));
        }
        // The streams share the memory and the rate equally.
        let streams = 1 + coupling.settings.narrowed.len();
        coupling.settings.memory.0.iter_mut().for_each(|memory| *memory /= streams);
        coupling.settings.max_rate.iter_mut().for_each(|rate| *rate /= streams as f64);
        let narrowed = coupling.settings.narrowed.iter().cloned().map(|narrowing| {
            NarrowedStream::start(
                narrowing,
                identity.clone(),
                coupling.clone(),
                options.interruptions.clone(),
            )
        });
        let narrowed = narrowed.collect::<Result<_>>()?;
        Ok(Self {
            rank: identity.rank,
            main: Stream::start(identity, coupling, options.interruptions)?,
            narrowed,
            meshes: Meshes::default(),
        })
    }

    /// Sets an attribute of a variable, for the steps that end from now on. One rank's call is enough;
    /// where ranks differ, the lowest wins.
    pub fn describe(&mut self, variable: &str, key: &str, value: impl Into<Attribute>) -> Result<()> {
        let value = value.into();
        self.main.describe(variable, key, value.clone())?;
        self.narrowed.iter_mut().try_for_each(|narrowed| narrowed.describe(variable, key, &value))
    }

    /// Copies a block of a variable that never changes. It is part of every step that ends from now on.
    pub fn put_static(&mut self, name: &str, block: Block, shape: &[usize], start: &[usize]) -> Result<()> {
        self.put_any(Kind::Static, name, &block, shape, Place::At(start))
    }

    /// As [`put_static`](Self::put_static), for a local array as in [`put_distributed`](Self::put_distributed).
    pub fn put_static_distributed(
        &mut self,
        name: &str,
        local: Block,
        shape: &[usize],
        distribution: &Distribution,
    ) -> Result<()> {
        self.put_any(Kind::Static, name, &local, shape, Place::Distributed(distribution))
    }

    /// Opens the next step, at this simulated time or with `None`. Indices count from 0.
    pub fn begin_step(&mut self, time: impl Into<Option<f64>>) -> Result<()> {
        self.begin(None, time.into())
    }

    /// Opens a step with an index of the caller's choice, which must be above the last one.
    pub fn begin_step_at(&mut self, index: u64, time: impl Into<Option<f64>>) -> Result<()> {
        self.begin(Some(index), time.into())
    }

    /// Gives the open step another time. It is for the ADIOS2 plug-in, which learns the time late.
    #[doc(hidden)]
    pub fn set_time(&mut self, time: Option<f64>) -> Result<()> {
        self.streams().try_for_each(|stream| stream.draft.set_time(time))
    }

    /// Whether any reader subscribes to this variable or has it kept, so that a derived field need not be computed
    /// in vain. It is for the open step, and does not communicate.
    ///
    /// Ranks may hear of a subscription a step apart. A variable that any rank leaves out after a no is absent from the
    /// step. If computing it needs all ranks, reduce their answers with a logical or.
    pub fn wants(&mut self, name: &str) -> Result<bool> {
        self.main.store().check_process()?;
        self.main.store().lock().ask_for_subscriptions();
        let is_kept = !self.main.settings.keep_for.is_empty()
            || self.narrowed.iter().any(|narrowed| narrowed.wants(name));
        self.main.draft.wants(name, is_kept)
    }

    /// Copies a block that lies at `start` in a variable of the global `shape`. A rank may put any number
    /// of blocks. After an error the step is as it was, and can go on.
    pub fn put(&mut self, name: &str, block: Block, shape: &[usize], start: &[usize]) -> Result<()> {
        self.put_any(Kind::Put, name, &block, shape, Place::At(start))
    }

    /// Copies this process's local array of a distributed variable, as it is. All ranks deal a variable in the
    /// same way.
    pub fn put_distributed(
        &mut self,
        name: &str,
        local: Block,
        shape: &[usize],
        distribution: &Distribution,
    ) -> Result<()> {
        self.put_any(Kind::Put, name, &local, shape, Place::Distributed(distribution))
    }

    /// Copies rows of a variable whose first axis is all ranks' rows, joined in rank order.
    pub fn append(&mut self, name: &str, rows: Block) -> Result<()> {
        let start = vec![0; rows.count.len()];
        self.put_any(Kind::Append, name, &rows, rows.count, Place::At(&start))
    }

    /// Copies this rank's piece of a mesh that keeps its cells. It needs no open step, and is part of every later one.
    /// A rank that has no piece need not call it.
    pub fn put_static_mesh(&mut self, name: &str, piece: Piece) -> Result<()> {
        self.with_meshes(|meshes, writer| meshes.put_piece(writer, Kind::StaticRows, name, &piece))
    }

    /// Copies this rank's piece of a mesh for the open step. For a static mesh, give only its points, to move them.
    pub fn put_mesh(&mut self, name: &str, piece: Piece) -> Result<()> {
        self.with_meshes(|meshes, writer| meshes.put_piece(writer, Kind::Append, name, &piece))
    }

    /// Copies a row of `values` for each point or each cell of this rank's piece. They become the variable `MESH/FIELD`.
    pub fn put_field(&mut self, mesh: &str, field: &str, values: Block, on: Association) -> Result<()> {
        self.with_meshes(|meshes, writer| meshes.put_field(writer, mesh, field, &values, on))
    }

    /// As [`put`](Self::put), for a block of an adaptive grid. `shape` is that of the whole domain at this `level`, and
    /// higher levels are finer. Readers see `name` at the finest level, and each level as `NAME/levelN`.
    pub fn put_level(
        &mut self,
        name: &str,
        level: usize,
        block: Block,
        shape: &[usize],
        start: &[usize],
    ) -> Result<()> {
        let put = Put { kind: Kind::Put, name, block: &block, shape, place: Place::At(start) };
        self.with_meshes(|meshes, writer| meshes.put_level(writer, level, put))
    }

    /// Hands the step to the background thread. Every rank ends every step, even with nothing put.
    pub fn end_step(&mut self) -> Result<()> {
        self.finish_step(true)
    }

    /// Makes the open step void on all ranks. It uses up its index.
    pub fn abort_step(&mut self) -> Result<()> {
        self.finish_step(false)
    }

    /// Waits until attached readers and `keep_for` readers have released the last step, for at most `linger`.
    /// What a `keep_for` reader has not taken is sealed into the spool, or else reported, as is a lost rank.
    pub fn close(mut self) -> Result<Summary> {
        self.main.store().check_process()?;
        let left_open = self.abort_step().is_ok();
        self.streams().for_each(|stream| stream.begin_closing());
        // Every stream is waited for, even if an earlier one has failed.
        let outcomes = Vec::from_iter(self.streams().map(Stream::wait_for_end));
        let summaries = outcomes.into_iter().collect::<Result<Vec<_>>>()?;
        let mut summary = summaries[0].clone();
        summary.spooled = summaries.iter().map(|summary| summary.spooled).max().unwrap_or_default();
        if left_open {
            return Err(Error::Usage(
                "the writer was closed with a step open, which is lost; call end_step first".into(),
            ));
        }
        Ok(summary)
    }

    /// The main stream comes first.
    fn streams(&mut self) -> impl Iterator<Item = &mut Stream> {
        std::iter::once(&mut self.main).chain(self.narrowed.iter_mut().map(|narrowed| &mut narrowed.stream))
    }

    fn begin(&mut self, index: Option<u64>, time: Option<f64>) -> Result<()> {
        self.main.begin_step(index, time)?;
        let begun = self.narrowed.iter_mut().try_for_each(|narrowed| narrowed.stream.begin_step(index, time));
        if begun.is_err() {
            self.streams().for_each(|stream| stream.draft.cancel());
        }
        begun
    }

    fn put_any(
        &mut self,
        kind: Kind,
        name: &str,
        block: &Block,
        shape: &[usize],
        place: Place,
    ) -> Result<()> {
        self.put_together(&[Put { kind, name, block, shape, place }], None)
    }

    fn with_meshes(&mut self, call: impl FnOnce(&mut Meshes, &mut Self) -> Result<()>) -> Result<()> {
        let mut meshes = std::mem::take(&mut self.meshes);
        let outcome = call(&mut meshes, self);
        self.meshes = meshes;
        outcome
    }

    fn finish_step(&mut self, whole: bool) -> Result<()> {
        self.meshes.end_step();
        self.narrowed.iter_mut().try_for_each(|narrowed| narrowed.stream.end_step(whole))?;
        self.main.end_step(whole)
    }
}

impl Streams for Writer {
    fn put_together(&mut self, puts: &[Put], group: Option<&str>) -> Result<()> {
        let mut for_main = Vec::new();
        let mut for_narrowed = Vec::new();
        for &put in puts {
            slabwire_data::check_name("a variable", put.name)?;
            match self.main.draft.subscriptions_to_copy() {
                Some(wanted) if !put.kind.is_static() => {
                    for_main.extend(copy_subscribed(&mut self.main, put, &wanted, group)?)
                }
                _ => for_main.push(self.main.copy(put)?),
            }
            for (place, narrowed) in self.narrowed.iter_mut().enumerate() {
                for_narrowed.extend(narrowed.copy(put, group)?.map(|copy| (place, copy)));
            }
        }
        // Every stream has its copies by now, so all take the blocks, or none does.
        for_main.into_iter().try_for_each(|copy| self.main.add(copy))?;
        for_narrowed.into_iter().try_for_each(|(place, copy)| self.narrowed[place].stream.add(copy))
    }

    fn describe(&mut self, variable: &str, key: &str, value: Attribute) -> Result<()> {
        Writer::describe(self, variable, key, value)
    }
}

impl Drop for Writer {
    /// Each stream waits for its own abort as it is dropped. They all begin here, so that those waits overlap.
    fn drop(&mut self) {
        self.streams().for_each(|stream| stream.abort.begin());
    }
}
