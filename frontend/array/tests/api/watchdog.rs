//! A long launch is cut between its groups, so that no watchdog ends it.

use std::ops::Range;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use fusewire::ir::kernel::Kernel;
use fusewire::ir::{Capabilities, Family};
use fusewire::prelude::*;
use fusewire::runtime::{Backend, Pipeline};
use fusewire::{Device, Result, Scalar};
use itertools::Itertools;

/// The groups that take a tenth of a second at the slow pace.
const SLOW_GROUPS: u32 = 200;

#[derive(Default)]
struct Record {
    parts: Vec<Range<u64>>,
    time_per_group: Duration,
    queued: Duration,
}

/// A GPU that computes nothing, and takes at least a set time for each group.
struct Idler(Device, Arc<Mutex<Record>>);

impl Backend for Idler {
    type Buffer = ();
    type Code = ();

    fn device(&self) -> &Device {
        &self.0
    }

    fn compile(&self, _: &Kernel) -> Result<()> {
        Ok(())
    }

    fn listing(&self, _: &Kernel) -> Result<String> {
        Ok(String::new())
    }

    fn allocate(&self, _: usize) -> Result<()> {
        Ok(())
    }

    fn write(&self, (): &mut (), _: &[u8]) -> Result<()> {
        Ok(())
    }

    fn read(&self, (): &(), _: &mut [u8]) -> Result<()> {
        self.finish()
    }

    fn cuts_launches(&self) -> bool {
        true
    }

    unsafe fn launch(&self, (): &(), _: u64, _: &[&()], _: &[Scalar]) -> Result<()> {
        unreachable!("it is given parts")
    }

    unsafe fn launch_part(&self, (): &(), groups: Range<u64>, _: &[&()], _: &[Scalar]) -> Result<()> {
        let record = &mut *self.1.lock().unwrap();
        record.queued += record.time_per_group * (groups.end - groups.start) as u32;
        record.parts.push(groups);
        Ok(())
    }

    fn finish(&self) -> Result<()> {
        std::thread::sleep(std::mem::take(&mut self.1.lock().unwrap().queued));
        Ok(())
    }
}

/// A busy host can only make the device seem slower, and so the parts smaller.
#[test]
fn a_long_launch_is_cut_into_bounded_parts_that_cover_it() {
    let record = Arc::new(Mutex::new(Record::default()));
    let device = Device::new("idler", "a made-up GPU", true, Capabilities::new(Family::Gpu));
    let target = Target::new(Pipeline::new(Idler(device, record.clone())));
    let parts_for = |bound: i32, time_per_group| {
        record.lock().unwrap().time_per_group = time_per_group;
        let start = Array::<i32>::positions([256 * 1000], 0);
        drop(target.eval(while_each(bound, start, |x| x.gt(1), |x| x / 2)).unwrap());
        target.finish().unwrap();
        std::mem::take(&mut record.lock().unwrap().parts)
    };
    let slow = Duration::from_millis(100) / SLOW_GROUPS;
    // The kernel is new; it is known to be slow; it is quick; and a larger bound has made it slow again.
    for (bound, time) in [(10, slow), (10, slow), (10, Duration::ZERO), (10_000, slow)] {
        let parts = parts_for(bound, time);
        assert!(parts[0].start == 0 && parts[parts.len() - 1].end == 1000, "{parts:?}");
        assert!(parts.iter().tuple_windows().all(|(earlier, later)| earlier.end == later.start), "{parts:?}");
        assert!(
            time.is_zero() || parts.iter().all(|part| part.end - part.start <= SLOW_GROUPS.into()),
            "{parts:?}"
        );
    }
}
