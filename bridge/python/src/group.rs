//! Groups and their requests. Values cross as copies, so no NumPy array is lent to the background thread.

use std::path::PathBuf;

use parking_lot::RwLock;
use pyo3::prelude::*;
use slabwire::allocation::{self, Purpose};
use slabwire::raw::{Collective, Parts, Pending, Raw};
use slabwire::{Error, Operation, Result, Status};

use crate::arrays::{Values, View};
use crate::calls::{call, timeout};
use crate::dtypes;
use crate::handle::{Handle, Stopper};
use crate::options::Options;

/// A message's rank, tag and count.
type Envelope = (usize, u64, usize);

/// A group, which several threads may use at once.
#[pyclass(frozen)]
pub struct Group {
    raw: RwLock<Option<Raw>>,
    /// A subgroup shares its parent's stopper.
    stopper: Stopper,
    is_subgroup: bool,
}

#[pyclass(frozen)]
pub struct Request(Handle<Pending>);

impl Group {
    fn call<R: Send>(&self, py: Python, body: impl FnOnce(&Raw) -> Result<R> + Send) -> PyResult<R> {
        call(py, || body(self.raw.read().as_ref().ok_or_else(|| self.stopper.closed("group"))?))
    }

    fn request(&self, pending: Pending) -> Request {
        Request(Handle::new(pending, "request", self.stopper.clone()))
    }

    /// Takes the group out in order to close it. Other threads' calls on a subgroup are not stopped, since that would
    /// stop its parent too.
    fn take(&self) -> Result<Option<Raw>> {
        let guard = match self.is_subgroup {
            true => self.raw.try_write(),
            false => self.stopper.lock_to_close(|timeout| self.raw.try_write_for(timeout)),
        };
        let busy = || Error::Usage("another thread is using the group; call its `stop` first".into());
        Ok(guard.ok_or_else(busy)?.take())
    }
}

#[pymethods]
impl Group {
    #[new]
    fn new(
        py: Python,
        file: PathBuf,
        jobs: Vec<String>,
        options: &Options,
        seconds: Option<f64>,
    ) -> PyResult<Self> {
        let jobs = Vec::from_iter(jobs.iter().map(String::as_str));
        let stopper = Stopper::default();
        let raw = call(py, || {
            slabwire::raw::open_group(&file, &jobs, &options.stopped_by(&stopper), timeout(seconds)?)
        })?;
        Ok(Self { raw: Some(raw).into(), stopper, is_subgroup: false })
    }

    fn place(&self, py: Python) -> PyResult<(usize, usize)> {
        self.call(py, |group| Ok((group.rank(), group.size())))
    }

    fn ranks_of(&self, py: Python, job: &str) -> PyResult<Vec<usize>> {
        self.call(py, |group| group.ranks_of(job))
    }

    fn subgroup(&self, py: Python, id: u64, ranks: Vec<usize>) -> PyResult<Option<Self>> {
        let raw = self.call(py, |group| group.subgroup(id, &ranks))?;
        Ok(raw.map(|raw| Self { raw: Some(raw).into(), stopper: self.stopper.clone(), is_subgroup: true }))
    }

    fn isend(&self, array: &Bound<PyAny>, to: usize, tag: u64) -> PyResult<Request> {
        let view = View::of(array)?;
        self.call(array.py(), |group| {
            let bytes = allocation::copy(view.dense()?, Purpose::Message)?;
            group.isend(&view.element, bytes, to, tag).map(|pending| self.request(pending))
        })
    }

    fn irecv(
        &self,
        py: Python,
        dtype: Option<&Bound<PyAny>>,
        at_most: usize,
        from: Option<usize>,
        tag: Option<u64>,
    ) -> PyResult<Request> {
        let element = dtype.map(dtypes::element).transpose()?;
        self.call(py, |group| {
            group.irecv(element.as_ref(), at_most, None, from, tag).map(|pending| self.request(pending))
        })
    }

    fn probe(
        &self,
        py: Python,
        from: Option<usize>,
        tag: Option<u64>,
        seconds: Option<f64>,
    ) -> PyResult<Envelope> {
        self.call(py, |group| group.probe(from, tag, timeout(seconds)?).map(envelope))
    }

    /// In place of the array there may be the text of a fault, which fails the call on every rank.
    fn collective(
        &self,
        py: Python,
        which: (String, String, usize),
        array: Option<&Bound<PyAny>>,
        counts: Vec<usize>,
        seconds: Option<f64>,
    ) -> PyResult<Option<(Values, Vec<usize>)>> {
        let view = array.map(|array| {
            array
                .extract::<String>()
                .map_or_else(|_| View::of(array).map_err(|error| error.value(py).to_string()), Err)
        });
        self.call(py, |group| {
            let named = collective(&which.0, &which.1, which.2);
            let input = named
                .clone()
                .and(view.transpose().map_err(Error::Invalid))
                .and_then(|view| view.map(|view| parts(&view, counts)).transpose());
            let result = group.collective(named.unwrap_or(Collective::Barrier), input, timeout(seconds)?)?;
            Ok(result.map(|Parts { element, bytes, counts }| (Values::new(element, bytes), counts)))
        })
    }

    fn stop(&self) {
        self.stopper.stop();
    }

    fn close(&self, py: Python, seconds: Option<f64>) -> PyResult<()> {
        call(py, || {
            timeout(seconds).and_then(|timeout| self.take()?.map_or(Ok(()), |group| group.close(timeout)))
        })
    }

    fn abort(&self, py: Python) -> PyResult<()> {
        call(py, || self.take().map(drop))
    }
}

#[pymethods]
impl Request {
    fn wait(&self, py: Python, seconds: Option<f64>) -> PyResult<(Envelope, Values)> {
        self.0.call(py, |pending| pending.wait(timeout(seconds)?).and_then(|_| pending.take())).map(arrived)
    }

    /// Waits for a blocking receive, after which the request is closed.
    fn receive(&self, py: Python, seconds: Option<f64>) -> PyResult<Option<(Envelope, Values)>> {
        Ok(self.0.close(py, |pending| pending.receive(timeout(seconds)?))?.map(arrived))
    }
}

fn arrived(arrival: slabwire::raw::Arrival) -> (Envelope, Values) {
    (envelope(arrival.status), Values::new(arrival.element, arrival.bytes))
}

fn envelope(Status { rank, tag, count, .. }: Status) -> Envelope {
    (rank, tag, count)
}

fn parts(view: &View, counts: Vec<usize>) -> Result<Parts> {
    let element = view.element.clone();
    let bytes = allocation::copy(view.dense()?, Purpose::Collective)?;
    let counts = if counts.is_empty() { vec![bytes.len() / element.size().max(1)] } else { counts };
    Ok(Parts { element, bytes, counts })
}

fn collective(name: &str, operation: &str, root: usize) -> Result<Collective> {
    let operation = match operation {
        "sum" => Operation::Sum,
        "product" => Operation::Product,
        "min" => Operation::Min,
        "max" => Operation::Max,
        _ => {
            return Err(Error::Invalid(format!(
                "there is no operation {operation:?}; use \"sum\", \"product\", \"min\" or \"max\""
            )));
        }
    };
    Ok(match name {
        "broadcast" => Collective::Broadcast(root),
        "reduce" => Collective::Reduce(operation, root),
        "allreduce" => Collective::Allreduce(operation),
        "scan" => Collective::Scan(operation),
        "exscan" => Collective::Exscan(operation),
        "gather" => Collective::Gather(root),
        "allgather" => Collective::Allgather,
        "scatter" => Collective::Scatter(root),
        "alltoall" => Collective::Alltoall,
        _ => Collective::Barrier,
    })
}
