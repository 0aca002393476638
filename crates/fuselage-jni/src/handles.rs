//! The values that Java holds, by ids that are never used twice.
//!
//! A call shares ownership of what it looks up, so closing a handle during the call is safe.

use std::any::Any;
use std::collections::HashMap;
use std::marker::PhantomData;
use std::ops::Deref;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError, RwLock};

use fuselage::Engine;
use jni::objects::JClass;
use jni::sys::{jboolean, jlong};
use jni::{Env, EnvUnowned, jni_mangle};
use rustc_hash::FxBuildHasher;

use crate::boundary::{Failure, Result, call};
use crate::stack;

/// The id of a handle. It is never 0.
pub type Id = jlong;

/// What a handle can name.
pub trait Kind: Any + Send + Sync {
    const NOUN: &str;
}

macro_rules! kinds {
    ($($type:ty: $noun:literal),*) => { $(impl Kind for $type { const NOUN: &str = $noun; })* };
}
kinds!(
    Engine: "the engine",
    fuselage::Program: "the program or its engine",
    fuselage::Matrix: "the matrix or its engine",
    crate::program::Outputs: "the set of results or its engine",
    RwLock<fuselage::Bound>: "the bound program or its engine",
    fuselage::Recording: "the recording or its engine",
    Mutex<fuselage_solvers::Cg>: "the solver or its engine",
    fuselage_solvers::Factors: "the factorisation or its engine",
    Mutex<fuselage_solvers::Pairs>: "the set of vectors or its engine"
);

struct Entry {
    value: Arc<dyn Any + Send + Sync>,
    /// The engine that owns the value; for an engine, its own id.
    engine: Id,
}

struct Table {
    entries: HashMap<Id, Entry, FxBuildHasher>,
    last: Id,
}

/// No value is dropped under this lock, since that may wait for the device.
fn table() -> MutexGuard<'static, Table> {
    static TABLE: Mutex<Table> = Mutex::new(Table { entries: HashMap::with_hasher(FxBuildHasher), last: 0 });
    TABLE.lock().unwrap_or_else(PoisonError::into_inner)
}

/// An id that should name a `T`, as a parameter of a native method.
#[repr(transparent)]
pub struct Handle<T>(Id, PhantomData<T>);

impl<T: Kind> Handle<T> {
    pub fn new(id: Id) -> Self {
        Self(id, PhantomData)
    }

    pub fn get(&self) -> Result<Held<T>> {
        let found = table().entries.get(&self.0).map(|entry| (entry.value.clone(), entry.engine));
        let held = found.and_then(|(value, engine)| Some(Held { value: value.downcast().ok()?, engine }));
        held.ok_or_else(|| Failure::Closed(T::NOUN.into()))
    }

    /// Runs the body of a native method on the value.
    pub fn call<'a, R: Default>(
        &self,
        env: EnvUnowned<'a>,
        body: impl FnOnce(&mut Env<'a>, Held<T>) -> Result<R>,
    ) -> R {
        call(env, |env| body(env, self.get()?))
    }

    /// The same on the [large stack](stack::on_large_stack), for a body that makes no JNI call.
    pub fn on_large_stack<R: Default>(
        &self,
        env: EnvUnowned,
        body: impl FnOnce(Held<T>) -> Result<R> + Send,
    ) -> R {
        self.call(env, |_, held| stack::on_large_stack(|| body(held)))
    }
}

/// The value of a handle, for the length of a call.
pub struct Held<T> {
    value: Arc<T>,
    engine: Id,
}

impl<T> Deref for Held<T> {
    type Target = T;

    fn deref(&self) -> &T {
        &self.value
    }
}

impl<T> Held<T> {
    /// A handle for `value`, which is closed at the latest with this one's engine.
    pub fn register(&self, value: impl Kind) -> Result<Id> {
        insert(Some(self.engine), Arc::new(value))
    }

    pub fn engine(&self) -> Result<Held<Engine>> {
        Handle::new(self.engine).get()
    }

    /// The number of open handles that this one's engine owns, not counting the engine's own.
    pub fn open_handles(&self) -> u64 {
        table()
            .entries
            .iter()
            .filter(|&(&id, entry)| entry.engine == self.engine && id != self.engine)
            .count() as u64
    }
}

pub fn add_engine(engine: Engine) -> Result<Id> {
    insert(None, Arc::new(engine))
}

fn insert(engine: Option<Id>, value: Arc<dyn Any + Send + Sync>) -> Result<Id> {
    let mut table = table();
    if engine.is_some_and(|engine| !table.entries.contains_key(&engine)) {
        return Err(Failure::Closed(Engine::NOUN.into()));
    }
    table.last += 1;
    let id = table.last;
    table.entries.insert(id, Entry { value, engine: engine.unwrap_or(id) });
    Ok(id)
}

/// Closes a handle, and with an engine all of its handles. Returns whether it was open.
#[jni_mangle("io.fuselage.Resource")]
pub fn native_close(env: EnvUnowned, _: JClass, id: Id) -> jboolean {
    call(env, |_| {
        let mut table = table();
        let Some(entry) = table.entries.remove(&id) else { return Ok(false) };
        let mut children = Vec::new();
        if entry.engine == id {
            children.extend(table.entries.extract_if(|_, other| other.engine == id));
        }
        drop(table);
        stack::on_large_stack(|| {
            drop((children, entry));
            Ok(true)
        })
    })
}
