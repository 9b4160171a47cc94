//! Makes a plain Rust function callable from DuckDB's SQL.
//!
//! This goes through the C API itself, because the safe wrappers cost allocations for every vector of every chunk.

use std::marker::PhantomData;
use std::panic::{AssertUnwindSafe, catch_unwind};

use duckdb_neo::connection::{Connection, HasFactory};
use duckdb_neo::enums::{FunctionProperty, FunctionPropertyStability};
use duckdb_neo::signature::FunctionParameterKind;
use duckdb_neo::{AsRaw, ffi};

use super::repeats::Repeats;
use super::vector::{Argument, Output, Sink, View, api};
use super::{Error, Physical};
use crate::exact::{Declined, Exact};
use crate::stateful::State;

/// What a statement fails with when a function declines.
pub(super) const DECLINED: &str = "a value needs PostgreSQL's own function";

/// The [`Kernel`] for a function of [`crate::exact`], or of [`crate::stateful`], named by its path there.
macro_rules! kernel {
    (in $module:ident $($path:tt)*) => {
        $crate::engine::Kernel {
            path: stringify!($($path)*),
            body: |invocation| $crate::engine::Function::invoke($crate::$module::$($path)*, invocation),
            is_volatile: false,
        }
    };
    // For a function of one value that takes about a nanosecond, and so must be inlined into the loop over the rows.
    (inlined stateful $($path:tt)*) => {
        $crate::engine::Kernel {
            body: |invocation| {
                $crate::engine::Function::invoke(
                    #[inline(always)]
                    |state: &mut _, value| $crate::stateful::$($path)*(state, value),
                    invocation,
                )
            },
            ..kernel!(stateful $($path)*)
        }
    };
    (stateful $($path:tt)*) => { kernel!(in stateful $($path)*) };
    ($($path:tt)*) => { kernel!(in exact $($path)*) };
}
pub(crate) use kernel;

type Body = for<'a> fn(Invocation<'a>) -> Exact<()>;

/// One of our functions. It is registered when a statement first needs it.
#[derive(Clone, Copy)]
pub struct Kernel {
    pub path: &'static str,
    pub body: Body,
    /// Whether it must be called exactly once for each row.
    pub is_volatile: bool,
}

#[derive(Default)]
pub struct Signature {
    pub parameters: Vec<Physical>,
    pub result: Option<Physical>,
}

pub enum Invocation<'a> {
    /// Asks only for the types.
    Describe(&'a mut Signature),
    Run(Chunk<'a>),
}

/// The rows that DuckDB is calling a function for.
pub struct Chunk<'a>(ffi::duckdb_v2_scalar_function_exec_info_handle, PhantomData<&'a ()>);

/// A Rust function whose parameters and result have physical types.
pub trait Function<'a, Parameters> {
    fn invoke(self, invocation: Invocation<'a>) -> Exact<()>;
}

/// Marks a first parameter that is made once for a chunk, from the constant number of some state.
pub struct Kept<S>(PhantomData<S>);

impl<S> Kept<S> {
    const NUMBER: Physical = Physical::BigInt;
}

/// Only a closure that is an argument can have attributes.
fn as_is<T, F: FnMut(T) -> Exact<()>>(closure: F, _takes: &T) -> F {
    closure
}

macro_rules! arity {
    ($is_pure:literal $($kept:ident $state:ident)?; $($index:literal $parameter:ident $value:ident),*) => {
        impl<'a, F, R, $($kept,)? $($parameter),*> Function<'a, ($(Kept<$kept>,)? $($parameter,)*)> for F
        where
            F: Fn($(&mut $kept,)? $($parameter),*) -> Exact<R>,
            R: Output,
            $($kept: State,)?
            $($parameter: Argument<'a>),*
        {
            fn invoke(self, invocation: Invocation<'a>) -> Exact<()> {
                let call = match invocation {
                    Invocation::Describe(signature) => {
                        let parameters = vec![$(Kept::<$kept>::NUMBER,)? $($parameter::physical()),*];
                        *signature = Signature { parameters, result: Some(R::physical()) };
                        return Ok(());
                    }
                    Invocation::Run(Chunk(call, _)) => call,
                };
                // SAFETY: `call` is the running call of the function that was registered with these very types.
                let argument = |index, physical| unsafe {
                    View::open(api!(duckdb_v2_scalar_function_exec_get_arg(call, index) -> _)?, &physical)
                };
                // SAFETY: Likewise.
                let (rows, mut sink) = unsafe {
                    let rows: u64 = api!(duckdb_v2_scalar_function_exec_get_row_count(call) -> _)?;
                    (rows as usize, Sink::open(api!(duckdb_v2_scalar_function_exec_get_result(call) -> _)?, rows as usize)?)
                };
                if rows == 0 {
                    return Ok(());
                }
                $(let mut $state = $kept::open(i64::read(&argument(0, Physical::BigInt)?, 0, &mut ())?.ok_or(Declined)?, rows)?;)?
                let views = [$(argument($index, $parameter::physical())?),*];
                // Each use of this is compiled on its own, without the tests that its views make needless.
                let mut for_each_row = as_is(#[inline(always)] |views| {
                    let mut repeats = ($is_pure && A::IS_TEXT).then(|| Repeats::among(&views)).flatten();
                    let [$($value),*] = views;
                    $(let mut $value = ($value, $parameter::Memory::default());)*
                    for row in 0..rows {
                        if let Some(earlier) = repeats.as_mut().and_then(|repeats| repeats.earlier(row)) {
                            sink.repeat::<R>(earlier, row)?;
                            continue;
                        }
                        $(let Some($value) = $parameter::read(&$value.0, row, &mut $value.1)? else {
                            sink.put_null(row)?;
                            continue;
                        };)*
                        self($(&mut $state,)? $($value),*)?.write(&mut sink, row)?;
                    }
                    Ok(())
                }, &views);
                match views[..] {
                    [only] if let Some(dense) = only.dense(rows) => for_each_row(views.map(|_| dense)),
                    _ => for_each_row(views),
                }
            }
        }
    };
}

arity!(true; 0 A first);
arity!(true; 0 A first, 1 B second);
arity!(true; 0 A first, 1 B second, 2 C third);
arity!(false S state; 1 A first);
arity!(false S state; 1 A first, 2 B second);

unsafe extern "C" fn run(
    call: ffi::duckdb_v2_scalar_function_exec_info_handle,
    _: ffi::duckdb_v2_context_handle,
    error: *mut ffi::duckdb_v2_error_info_handle,
) {
    let outcome = catch_unwind(AssertUnwindSafe(|| {
        // SAFETY: `register` stored the body as the function's user data.
        let body = unsafe {
            let address = api!(duckdb_v2_scalar_function_exec_get_user_data(call) -> _)?;
            std::mem::transmute::<*mut std::ffi::c_void, Body>(address)
        };
        body(Invocation::Run(Chunk(call, PhantomData)))
    }));
    if !matches!(outcome, Ok(Ok(()))) {
        // SAFETY: DuckDB passes a place for the error, and copies the text.
        unsafe {
            ffi::duckdb_v2_error_info_set_code(*error, ffi::DUCKDB_V2_ERROR::DUCKDB_V2_ERROR_INPUT_INVALID);
            ffi::duckdb_v2_error_info_set_text(*error, &DECLINED.into());
        }
    }
}

impl Kernel {
    pub fn volatile(self) -> Self {
        Self { is_volatile: true, ..self }
    }

    /// The name in SQL.
    pub fn name(&self) -> String {
        let words = self.path.split(|character: char| !character.is_alphanumeric()).filter(|word| !word.is_empty());
        ["cf"].into_iter().chain(words).collect::<Vec<_>>().join("_")
    }

    pub fn signature(&self) -> Signature {
        let mut signature = Signature::default();
        (self.body)(Invocation::Describe(&mut signature)).expect("describing a function cannot fail");
        signature
    }

    pub(super) fn register(&self, connection: &Connection) -> Result<(), Error> {
        let Signature { parameters, result } = self.signature();
        let types = result.iter().chain(&parameters).map(|physical| physical.logical(connection));
        let types = types.collect::<Result<Vec<_>, _>>()?;
        let (factory, name) = (connection.factory()?, self.name());
        let mut body = ffi::duckdb_v2_opaque { ptr: self.body as *mut _, destroy: None, equals: None };
        // Some functions take NULL, and some return it for other arguments.
        let mut properties = vec![FunctionProperty::HasSpecialNullHandling(true)];
        properties.extend(self.is_volatile.then_some(FunctionProperty::Stability(FunctionPropertyStability::Volatile)));
        let kind = FunctionParameterKind::PositionalOnly.into();
        // SAFETY: The handles outlive these calls, each of which copies what it is given.
        let registered = unsafe {
            api!(duckdb_v2_scalar_function_create(factory.get_raw()) -> _).and_then(|mut function| {
                let mut define = || {
                    api!(duckdb_v2_scalar_function_set_name(function, &(&name).into()))?;
                    let signature = api!(duckdb_v2_scalar_function_get_signature(function) -> _)?;
                    api!(duckdb_v2_function_signature_set_return_type(signature, types[0].get_raw()))?;
                    for (name, logical) in ["a", "b", "c"].into_iter().zip(&types[1..]) {
                        let (logical, default) = (logical.get_raw(), std::ptr::null_mut());
                        api!(duckdb_v2_function_signature_add_parameter(
                            signature,
                            &name.into(),
                            logical,
                            default,
                            kind
                        ))?;
                    }
                    for (property, setting) in properties.drain(..).map(Into::into) {
                        api!(duckdb_v2_scalar_function_set_property(function, property, setting))?;
                    }
                    api!(duckdb_v2_scalar_function_set_user_data(function, &mut body))?;
                    api!(duckdb_v2_scalar_function_set_exec_callback(function, Some(run)))?;
                    api!(duckdb_v2_connection_register_scalar_function(connection.get_raw(), function))
                };
                let outcome = define();
                ffi::duckdb_v2_scalar_function_destroy(&mut function);
                outcome
            })
        };
        registered.map_err(|Declined| Error::Engine(format!("could not register function {name}")))
    }
}
