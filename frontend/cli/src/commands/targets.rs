use anyhow::Result;
use fusewire::{Device, Target};
use itertools::Itertools;
use serde_json::{Value, json};

/// Lists the targets on this machine.
#[derive(clap::Args)]
pub struct Targets {
    /// Print a JSON array, with each target's limits and types.
    #[arg(long)]
    json: bool,
}

impl Targets {
    pub fn run(self) -> Result<()> {
        let devices = Target::available();
        if self.json {
            return super::print(&serde_json::to_string_pretty(&devices.iter().map(describe).collect_vec())?);
        }
        let width = devices.iter().map(|device| device.name.len()).max().unwrap_or(0);
        let mut lines = devices.iter().map(|device| {
            let kind = if device.hardware { "hardware" } else { "software" };
            format!("{:width$}  {kind}  {}", device.name, device.description)
        });
        super::print(&lines.join("\n"))
    }
}

fn describe(device: &Device) -> Value {
    let capabilities = &device.capabilities;
    json!({
        "name": device.name,
        "device": device.description,
        "hardware": device.hardware,
        "types": capabilities.types.iter().map(ToString::to_string).collect_vec(),
        "compute_units": capabilities.compute_units,
        "max_buffers": capabilities.max_buffers,
        "max_buffer_bytes": capabilities.max_buffer_bytes,
        "max_scalars": capabilities.max_scalars,
        "max_group_size": capabilities.max_group_size,
        "max_shared_bytes": capabilities.max_shared_bytes,
    })
}
