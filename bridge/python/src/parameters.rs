//! Steering parameters, in the form that the Python package takes them.

use slabwire::Parameter;

/// A parameter's name, type, value and range.
pub type DescribedParameter = (String, &'static str, f64, (f64, f64));

pub fn describe_parameters(parameters: &[Parameter]) -> Vec<DescribedParameter> {
    let describe = |own: &Parameter| {
        (own.name().to_owned(), own.element_type().name(), own.value(), own.range().into_inner())
    };
    parameters.iter().map(describe).collect()
}
