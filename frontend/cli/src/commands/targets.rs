use anyhow::Result;
use fusewire::{AutoChoice, Device, Target};
use itertools::Itertools;
use serde_json::{Value, json};

/// Lists the targets on this machine, and tells which `auto` takes.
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
            let choice = Target::auto_choice()?;
            let described = devices.iter().map(|device| describe(device, &choice)).collect_vec();
            return super::print(&serde_json::to_string_pretty(&described)?);
        }
        let width = devices.iter().map(|device| device.name.len()).max().unwrap_or(0);
        let mut lines = devices.iter().map(|device| {
            let kind = if device.hardware { "hardware" } else { "software" };
            let emulated = device.capabilities.emulated.types();
            let note = if emulated.is_empty() {
                String::new()
            } else {
                format!("; emulates {}", emulated.iter().format(", "))
            };
            format!("{:width$}  {kind}  {}{note}", device.name, device.description)
        });
        // The list comes first, since a broken driver may end the process when it is tried.
        super::print(&lines.join("\n"))?;
        let AutoChoice { target, passed_over, .. } = Target::auto_choice()?;
        let reasons = passed_over.iter().map(|(name, why)| format!("\n  not {name}: {why}")).join("");
        super::print(&format!("\nauto takes {}{reasons}", target.device().name))
    }
}

fn describe(device: &Device, choice: &AutoChoice) -> Value {
    let passed_over = choice.passed_over.iter().find(|(name, _)| *name == device.name);
    let capabilities = &device.capabilities;
    json!({
        "name": device.name,
        "device": device.description,
        "hardware": device.hardware,
        "auto": device.name == choice.target.device().name,
        "passed_over": passed_over.map(|(_, why)| why),
        "types": capabilities.types.iter().map(ToString::to_string).collect_vec(),
        "emulated_types": capabilities.emulated.types().iter().map(ToString::to_string).collect_vec(),
        "compute_units": capabilities.compute_units,
        "max_buffers": capabilities.max_buffers,
        "max_buffer_bytes": capabilities.max_buffer_bytes,
        "max_scalars": capabilities.max_scalars,
        "max_group_size": capabilities.max_group_size,
        "max_shared_bytes": capabilities.max_shared_bytes,
    })
}
