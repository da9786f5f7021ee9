use std::sync::{Arc, Weak};

use fusewire_ir::Family;
use fusewire_runtime::{Data, Error, ErrorKind, Evaluator, Result};
use parking_lot::Mutex;

/// The elements of an array that has no history.
pub(crate) struct Source {
    pub data: Data,
    /// The device whose own memory holds them. Elements in the host's memory go to any target.
    pub device: Option<Arc<dyn Evaluator>>,
    copies: Mutex<Vec<(Weak<dyn Evaluator>, Data)>>,
    /// Functions that capture the array share one copy on the host.
    download: Mutex<Weak<Source>>,
}

impl Source {
    pub fn on_host(data: Data) -> Arc<Source> {
        Arc::new(Source { data, device: None, copies: Mutex::default(), download: Mutex::default() })
    }

    pub fn computed_by(evaluator: &Arc<dyn Evaluator>, data: Data) -> Arc<Source> {
        let device = (evaluator.device().capabilities.family != Family::Cpu).then(|| evaluator.clone());
        Arc::new(Source { data, device, copies: Mutex::default(), download: Mutex::default() })
    }

    /// The same elements, where any target can take them.
    pub fn off_device(self: &Arc<Source>) -> Result<Arc<Source>> {
        if self.device.is_none() {
            return Ok(self.clone());
        }
        let mut known = self.download.lock();
        let download = known
            .upgrade()
            .map_or_else(|| self.data.to_host().map(|data| Source::on_host(Arc::new(data))), Ok)?;
        *known = Arc::downgrade(&download);
        Ok(download)
    }

    /// Whether nothing but this one reference can reach the elements.
    pub fn is_sole_owner(source: &Arc<Source>) -> bool {
        let own_copies =
            source.copies.lock().iter().filter(|(_, copy)| Arc::ptr_eq(copy, &source.data)).count();
        Arc::strong_count(source) == 1 && Arc::strong_count(&source.data) == 1 + own_copies
    }

    /// The elements for an evaluator. Those on the host are uploaded once.
    pub fn data_for(&self, evaluator: &Arc<dyn Evaluator>) -> Result<Data> {
        match &self.device {
            Some(home) if Arc::ptr_eq(home, evaluator) => return Ok(self.data.clone()),
            Some(home) => {
                let (home, here) = (&home.device().name, &evaluator.device().name);
                let message = format!(
                    "an array lives on `{home}`, and `{here}` is another target; move it with `to(target)`"
                );
                return Err(Error::new(ErrorKind::Invalid, message));
            }
            None => {}
        }
        let mut copies = self.copies.lock();
        if let Some((_, copy)) =
            copies.iter().find(|(holder, _)| std::ptr::addr_eq(holder.as_ptr(), Arc::as_ptr(evaluator)))
        {
            return Ok(copy.clone());
        }
        copies.retain(|(holder, _)| holder.strong_count() > 0);
        let copy = evaluator.import(&self.data)?;
        copies.push((Arc::downgrade(evaluator), copy.clone()));
        Ok(copy)
    }
}
