//! A list of `slabwire_parameter`, and the names that it points to.

use std::ffi::{CString, c_char, c_int};

use slabwire::Parameter;

use crate::arguments::c_string;
use crate::record::type_code;

#[derive(Default)]
pub struct Parameters {
    pub list: Vec<CParameter>,
    _names: Vec<CString>,
}

#[repr(C)]
pub struct CParameter {
    name: *const c_char,
    element: c_int,
    value: f64,
    low: f64,
    high: f64,
}

impl Parameters {
    pub fn new(parameters: &[Parameter]) -> Self {
        let names = Vec::from_iter(parameters.iter().map(|parameter| c_string(parameter.name())));
        let list = parameters.iter().zip(&names).map(|(parameter, name)| {
            let (low, high) = parameter.range().into_inner();
            let element = type_code(parameter.element_type());
            CParameter { name: name.as_ptr(), element, value: parameter.value(), low, high }
        });
        Self { list: list.collect(), _names: names }
    }
}
