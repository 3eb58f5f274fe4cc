//! Reductions: the calls that ask for them, and those that read their records.

use std::ffi::c_int;

use slabwire::{Error, Reduction, Result, Selection};

use crate::arguments::{List, Out, Text, given, open, timeout};
use crate::reader::ReaderHandle;
use crate::selection::or_all;
use crate::status::call;

#[repr(C)]
struct CReduction {
    name: Text,
    axes: List<c_int>,
    axis_count: usize,
    weights: Text,
    factors: List<usize>,
    factor_count: usize,
    bins: usize,
    range: List<f64>,
}

/// It has the layout of `slabwire::Found`.
#[repr(C)]
struct CFound {
    index: i64,
    value: f64,
}

#[repr(C)]
struct CStats {
    count: i64,
    min: f64,
    max: f64,
    mean: f64,
    variance: f64,
    argmin: i64,
    argmax: i64,
}

#[unsafe(no_mangle)]
extern "C" fn slabwire_subscribe_reduced(
    reader: ReaderHandle,
    label: Text,
    name: Text,
    selection: Option<&Selection>,
    reduction: Option<&CReduction>,
) -> c_int {
    call(|| {
        let reader = &mut open(reader, "reader")?.reader;
        reader.subscribe_reduced(
            label.get("label")?,
            name.get("name")?,
            or_all(selection),
            given(reduction, "reduction")?.get()?,
        )
    })
}

#[unsafe(no_mangle)]
extern "C" fn slabwire_get_reduced(
    reader: ReaderHandle,
    label: Text,
    name: Text,
    selection: Option<&Selection>,
    reduction: Option<&CReduction>,
    seconds: f64,
) -> c_int {
    call(|| {
        let reader = open(reader, "reader")?;
        let label = label.get("label")?;
        let reduction = given(reduction, "reduction")?.get()?;
        let array = reader.step()?.get_reduced(
            name.get("name")?,
            &or_all(selection),
            &reduction,
            timeout(seconds)?,
        )?;
        reader.hold(label, array);
        Ok(())
    })
}

#[unsafe(no_mangle)]
extern "C" fn slabwire_read_stats(reader: ReaderHandle, label: Text, stats: Out<CStats>) -> c_int {
    call(|| {
        let slabwire::Stats { count, min, max, mean, variance, argmin, argmax } =
            open(reader, "reader")?.array(label)?.stats()?;
        given(stats, "place for the statistics")?.write(CStats {
            count,
            min,
            max,
            mean,
            variance,
            argmin,
            argmax,
        });
        Ok(())
    })
}

#[unsafe(no_mangle)]
extern "C" fn slabwire_read_found(
    reader: ReaderHandle,
    label: Text,
    list: Out<*const CFound>,
    count: Out<usize>,
) -> c_int {
    call(|| {
        // The reader holds the array too, so it outlives this call.
        let array = open(reader, "reader")?.array(label)?;
        let found = array.found()?;
        given(list, "list")?.write(found.as_ptr().cast());
        given(count, "count")?.write(found.len());
        Ok(())
    })
}

impl CReduction {
    fn get(&self) -> Result<Reduction> {
        let range = self.range.optional(2, "range")?.map(|ends| (ends[0], ends[1]));
        let axes = self
            .axes
            .optional(self.axis_count, "list of axes")?
            .map(|axes| Vec::from_iter(axes.iter().map(|axis| *axis as isize)));
        let reduction = match self.name.get("name of the reduction")? {
            "stats" => Reduction::stats(),
            "histogram" => Reduction::histogram(self.bins, range),
            "where" => {
                let (low, high) = given(range, "range")?;
                Reduction::between(low, high)
            }
            fold @ ("mean" | "sum" | "min" | "max") => {
                match self.factors.optional(self.factor_count, "list of factors")? {
                    Some(factors) => Reduction::coarsen(factors, fold.parse()?),
                    None => Reduction::along(fold.parse()?, axes.as_deref()),
                }
            }
            other => {
                return Err(Error::Invalid(format!(
                    "there is no reduction {other:.100?}; use stats, histogram, mean, sum, min, max or where"
                )));
            }
        };
        Ok(self.weights.optional("name of the weights")?.into_iter().fold(reduction, Reduction::weighted_by))
    }
}
