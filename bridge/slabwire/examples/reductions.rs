//! Has the writer reduce a small array `u`, with the weights `w`, in each way. Run it beside a `run.toml`.

use slabwire::{FOREVER, Fold, Options, Policy, Reader, Reduction, Result, Selection};

fn main() -> Result<()> {
    let mut reader = Reader::open("run.toml", "sim", Policy::All, Options::new("view"))?;
    reader.subscribe_reduced("stats", "u", Selection::all(), Reduction::stats())?;
    if let Some(step) = reader.next(FOREVER)? {
        let get = |reduction| step.get_reduced("u", &Selection::all(), &reduction, FOREVER);
        let stats = step.array("stats")?.stats()?;
        println!("{} {} {} {} {}", stats.count, stats.min, stats.max, stats.argmin, stats.argmax);
        print(get(Reduction::histogram(3, None))?.values::<i64>()?);
        print(get(Reduction::along(Fold::Mean, Some(&[1])).weighted_by("w"))?.values::<f64>()?);
        print(get(Reduction::coarsen(&[1, 2], Fold::Max))?.values::<f64>()?);
        print(
            get(Reduction::between(20.0, 21.0))?
                .found()?
                .iter()
                .map(|own| format!("{} {}", own.index, own.value)),
        );
    }
    reader.close()
}

fn print(values: impl IntoIterator<Item: ToString>) {
    println!("{}", Vec::from_iter(values.into_iter().map(|value| value.to_string())).join(" "));
}
