//! Turns what wgpu reports into errors, and remembers that a device has failed.

use std::fmt::Display;
use std::sync::{Arc, OnceLock};

use fusewire_runtime::{Error, ErrorKind, Result};
use wgpu::ErrorFilter;

#[derive(Clone)]
pub(crate) struct Health {
    name: Arc<str>,
    failure: Arc<OnceLock<Error>>,
}

impl Health {
    pub fn new(name: &str) -> Health {
        Health { name: name.into(), failure: Arc::default() }
    }

    /// Takes over the device's reports, which would otherwise panic.
    pub fn watch(&self, device: &wgpu::Device) {
        let (on_error, on_loss) = (self.clone(), self.clone());
        device.on_uncaptured_error(Arc::new(move |error| drop(on_error.fail(error))));
        device.set_device_lost_callback(move |_, why| {
            drop(on_loss.fail(format!("the device was lost: {why}")))
        });
    }

    /// Queued work was lost, so any buffer may be wrong from now on. Gives the first such failure.
    pub fn fail(&self, why: impl Display) -> Error {
        self.failure.get_or_init(|| Error::lost(&self.name, why)).clone()
    }

    pub fn check(&self) -> Result<()> {
        self.failure.get().cloned().map_or(Ok(()), Err)
    }

    /// Creates something. If that fails, only the caller hears of it, as scopes belong to a thread.
    pub fn attempt<T>(
        &self,
        device: &wgpu::Device,
        action: impl Display,
        create: impl FnOnce() -> T,
    ) -> Result<T> {
        let filters = [ErrorFilter::Internal, ErrorFilter::Validation, ErrorFilter::OutOfMemory];
        let scopes = filters.map(|filter| device.push_error_scope(filter));
        let created = create();
        let errors: Vec<_> =
            scopes.into_iter().rev().filter_map(|scope| pollster::block_on(scope.pop())).collect();
        self.check()?;
        match errors.first() {
            None => Ok(created),
            Some(wgpu::Error::OutOfMemory { .. }) => Err(Error::new(
                ErrorKind::OutOfMemory,
                format!("out of memory: `{}` cannot {action}", self.name),
            )),
            Some(error) => {
                Err(Error::new(ErrorKind::Device, format!("`{}` could not {action}: {error}", self.name)))
            }
        }
    }
}
