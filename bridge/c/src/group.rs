//! Groups, and messages from rank to rank.

use std::ffi::c_int;
use std::fmt::Display;
use std::mem::MaybeUninit;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::time::Instant;

use slabwire::allocation::{self, Purpose};
use slabwire::raw::{Pending, Raw};
use slabwire::{ElementType, Error, Result, Status};

use crate::arguments::{Buffer, List, Out, Text, create, given, open, timeout};
use crate::constants::SLABWIRE_ANY;
use crate::options::{Place, options};
use crate::record::element_type;
use crate::status::call;
use crate::stopping::create_stoppable;

pub type GroupHandle<'a> = Option<&'a CGroup>;
type RequestHandle = Option<Box<Pending>>;

pub struct CGroup {
    pub raw: Raw,
}

#[repr(C)]
pub struct Envelope {
    rank: c_int,
    tag: i64,
    count: usize,
}

impl Envelope {
    pub fn store(out: Out<Self>, Status { rank, tag, count, .. }: Status) {
        out.map(|out| out.write(Self { rank: rank as c_int, tag: tag as i64, count }));
    }
}

pub fn non_negative<T: Copy + Display, U: TryFrom<T>>(value: T, what: &str) -> Result<U> {
    value.try_into().map_err(|_| Error::Invalid(format!("the {what} is {value}; give 0 or more")))
}

/// Returns `None` for `SLABWIRE_ANY`.
pub fn wildcard<T: Copy + Display + Into<i64>, U: TryFrom<T>>(value: T, what: &str) -> Result<Option<U>> {
    (value.into() != SLABWIRE_ANY).then(|| non_negative(value, what)).transpose()
}

pub fn isend(
    group: &Raw,
    data: Buffer,
    count: usize,
    element: &ElementType,
    to: c_int,
    tag: u64,
) -> Result<Pending> {
    group.isend_lent(element, data.lend(count, element)?, non_negative(to, "rank")?, tag)
}

pub fn irecv(
    group: &Raw,
    data: Buffer,
    count: usize,
    element: &ElementType,
    from: c_int,
    tag: Option<u64>,
) -> Result<Pending> {
    group.irecv(
        Some(element),
        count,
        Some(Box::new(data.lend(count, element)?)),
        wildcard(from, "rank")?,
        tag,
    )
}

#[unsafe(no_mangle)]
extern "C" fn slabwire_group_open(
    group: Out<Option<Box<CGroup>>>,
    file: Text,
    job: Text,
    jobs: Text,
    place: Option<&Place>,
    settings: Text,
    seconds: f64,
) -> c_int {
    let make = |stop: &Arc<AtomicBool>| {
        let jobs = Vec::from_iter(jobs.get("list of jobs")?.split([',', ' ']).filter(|job| !job.is_empty()));
        slabwire::raw::open_group(
            file.path()?,
            &jobs,
            &options(job, place, settings)?.stopped_by(stop.clone()),
            timeout(seconds)?,
        )
        .map(|raw| CGroup { raw })
    };
    call(|| create_stoppable(group, make))
}

#[unsafe(no_mangle)]
extern "C" fn slabwire_group_place(group: GroupHandle, rank: Out<c_int>, size: Out<c_int>) -> c_int {
    call(|| {
        let group = &open(group, "group")?.raw;
        rank.map(|rank| rank.write(group.rank() as c_int));
        size.map(|size| size.write(group.size() as c_int));
        Ok(())
    })
}

#[unsafe(no_mangle)]
extern "C" fn slabwire_group_ranks_of(
    group: GroupHandle,
    job: Text,
    ranks: Buffer,
    room: c_int,
    count: Out<c_int>,
) -> c_int {
    call(|| {
        let found = open(group, "group")?.raw.ranks_of(job.get("job")?)?;
        let bytes = found.iter().flat_map(|&rank| (rank as c_int).to_le_bytes());
        ranks
            .lend(non_negative(room, "room")?, &ElementType::I32)?
            .as_mut()
            .iter_mut()
            .zip(bytes)
            .for_each(|(to, from)| *to = from);
        count.map(|count| count.write(found.len() as c_int));
        Ok(())
    })
}

#[unsafe(no_mangle)]
extern "C" fn slabwire_subgroup(
    subgroup: Out<Option<Box<CGroup>>>,
    group: GroupHandle,
    id: i64,
    ranks: List<c_int>,
    count: c_int,
) -> c_int {
    call(|| {
        let subgroup = given(subgroup, "place for the result")?.write(None);
        let ranks = ranks
            .get(non_negative(count, "count")?, "list of ranks")?
            .iter()
            .map(|&rank| non_negative(rank, "rank"));
        *subgroup = open(group, "group")?
            .raw
            .subgroup(id as u64, &ranks.collect::<Result<Vec<_>>>()?)?
            .map(|raw| CGroup { raw }.into());
        Ok(())
    })
}

#[unsafe(no_mangle)]
extern "C" fn slabwire_group_close(group: Option<&mut Option<Box<CGroup>>>, seconds: f64) -> c_int {
    call(|| {
        timeout(seconds).and_then(|timeout| open(group.and_then(Option::take), "group")?.raw.close(timeout))
    })
}

#[unsafe(no_mangle)]
extern "C" fn slabwire_group_abort(group: Option<&mut Option<Box<CGroup>>>) -> c_int {
    call(|| open(group.and_then(Option::take), "group").map(drop))
}

#[unsafe(no_mangle)]
extern "C" fn slabwire_isend(
    group: GroupHandle,
    data: Buffer,
    count: usize,
    element: c_int,
    to: c_int,
    tag: i64,
    request: Out<RequestHandle>,
) -> c_int {
    call(|| {
        create(request, || {
            allocation::admit(size_of::<Pending>(), Purpose::Message)?;
            isend(
                &open(group, "group")?.raw,
                data,
                count,
                &element_type(element)?,
                to,
                non_negative(tag, "tag")?,
            )
        })
    })
}

#[unsafe(no_mangle)]
extern "C" fn slabwire_irecv(
    group: GroupHandle,
    data: Buffer,
    count: usize,
    element: c_int,
    from: c_int,
    tag: i64,
    request: Out<RequestHandle>,
) -> c_int {
    call(|| {
        create(request, || {
            allocation::admit(size_of::<Pending>(), Purpose::Message)?;
            irecv(
                &open(group, "group")?.raw,
                data,
                count,
                &element_type(element)?,
                from,
                wildcard(tag, "tag")?,
            )
        })
    })
}

#[unsafe(no_mangle)]
extern "C" fn slabwire_send(
    group: GroupHandle,
    data: Buffer,
    count: usize,
    element: c_int,
    to: c_int,
    tag: i64,
    seconds: f64,
) -> c_int {
    call(|| {
        let group = &open(group, "group")?.raw;
        let timeout = timeout(seconds)?;
        isend(group, data, count, &element_type(element)?, to, non_negative(tag, "tag")?)?.send(timeout)
    })
}

#[unsafe(no_mangle)]
extern "C" fn slabwire_recv(
    group: GroupHandle,
    data: Buffer,
    count: usize,
    element: c_int,
    from: c_int,
    tag: i64,
    seconds: f64,
    status: Out<Envelope>,
) -> c_int {
    call(|| {
        let group = &open(group, "group")?.raw;
        let timeout = timeout(seconds)?;
        let arrival = irecv(group, data, count, &element_type(element)?, from, wildcard(tag, "tag")?)?
            .receive(timeout)?;
        Envelope::store(status, arrival.status);
        Ok(())
    })
}

#[unsafe(no_mangle)]
extern "C" fn slabwire_probe(
    group: GroupHandle,
    from: c_int,
    tag: i64,
    seconds: f64,
    status: Out<Envelope>,
) -> c_int {
    call(|| {
        Envelope::store(
            status,
            open(group, "group")?.raw.probe(
                wildcard(from, "rank")?,
                wildcard(tag, "tag")?,
                timeout(seconds)?,
            )?,
        );
        Ok(())
    })
}

/// A request that has ended, well or not, is freed.
fn wait(request: &mut RequestHandle, timeout: std::time::Duration, status: Out<Envelope>) -> Result<()> {
    let Some(outcome) = request.as_mut().map(|pending| pending.wait(timeout)) else { return Ok(()) };
    request.take_if(|_| !matches!(outcome, Err(Error::Timeout { .. })));
    outcome.map(|ended| Envelope::store(status, ended))
}

#[unsafe(no_mangle)]
extern "C" fn slabwire_wait(
    request: Option<&mut RequestHandle>,
    seconds: f64,
    status: Out<Envelope>,
) -> c_int {
    call(|| wait(given(request, "request")?, timeout(seconds)?, status))
}

#[unsafe(no_mangle)]
extern "C" fn slabwire_test(
    request: Option<&mut RequestHandle>,
    has_ended: Out<c_int>,
    status: Out<Envelope>,
) -> c_int {
    call(|| {
        let request = given(request, "request")?;
        let has_ended = given(has_ended, "place for the answer")?;
        let outcome = wait(request, std::time::Duration::ZERO, status);
        has_ended.write(request.is_none().into());
        if request.is_none() { outcome } else { Ok(()) }
    })
}

#[unsafe(no_mangle)]
extern "C" fn slabwire_waitall(
    requests: List<RequestHandle>,
    count: usize,
    seconds: f64,
    statuses: *mut MaybeUninit<Envelope>,
) -> c_int {
    call(|| {
        let start = Instant::now();
        let timeout = timeout(seconds)?;
        (0..requests.get(count, "list of requests")?.len()).try_for_each(|place| {
            // SAFETY: the header asks for `count` requests, which the call may change.
            let request = unsafe { &mut *requests.0.cast_mut().add(place) };
            // SAFETY: the header asks for room for `count` envelopes, or for NULL.
            let status = (!statuses.is_null()).then(|| unsafe { &mut *statuses.add(place) });
            wait(request, timeout.saturating_sub(start.elapsed()), status)
        })
    })
}

#[unsafe(no_mangle)]
extern "C" fn slabwire_request_free(request: Option<&mut RequestHandle>) {
    request.and_then(Option::take);
}
