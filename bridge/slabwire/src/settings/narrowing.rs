//! An entry of `keep_for`, which may ask for only some variables, or every nth index.

use slabwire_data::check_job_name;

#[derive(Debug, Clone, PartialEq)]
pub struct Narrowing {
    pub reader: String,
    /// Empty for all. Static variables are always kept.
    pub variables: Vec<String>,
    pub stride: usize,
}

impl Narrowing {
    /// From `view`, or `view variables=u+v stride=4`.
    pub fn parse(entry: &str) -> Result<Self, String> {
        let mut words = entry.split_whitespace();
        let reader = words.next().unwrap_or_default().to_owned();
        check_job_name(&reader)?;
        words.try_fold(Self { reader, variables: Vec::new(), stride: 1 }, |own, word| match word.split_once('=') {
            Some(("variables", names)) => Ok(Self { variables: names.split('+').map(str::to_owned).collect(), ..own }),
            Some(("stride", stride)) if stride.parse::<std::num::NonZeroU16>().is_ok() => Ok(Self { stride: stride.parse().unwrap_or(1), ..own }),
            _ => Err(format!("{word:?} is not understood; write it like \"view variables=u+v stride=4\", with commas between jobs")),
        })
    }

    pub fn is_whole(&self) -> bool {
        self.variables.is_empty() && self.stride == 1
    }
}
