//! Translates each WGSL file in a folder as wgpu would for DX12 and for Metal, and fails if naga cannot.

use std::error::Error;
use std::{env, fs};

use naga::back::{hlsl, msl};
use naga::valid::{Capabilities, ValidationFlags, Validator};

fn main() -> Result<(), Box<dyn Error>> {
    let (folder, mut count) = (env::args_os().nth(1).ok_or("usage: fusewire-translate FOLDER")?, 0);
    for entry in fs::read_dir(folder)? {
        let path = entry?.path();
        translate(&fs::read_to_string(&path)?).map_err(|error| format!("{}: {error:?}", path.display()))?;
        count += 1;
    }
    println!("{count} shaders were translated to HLSL and to MSL");
    if count == 0 { Err("there were no shaders".into()) } else { Ok(()) }
}

fn translate(source: &str) -> Result<(), Box<dyn Error>> {
    let module = naga::front::wgsl::parse_str(source)?;
    let info = Validator::new(ValidationFlags::all(), Capabilities::SHADER_INT64 | Capabilities::SUBGROUP).validate(&module)?;

    let options = hlsl::Options { shader_model: hlsl::ShaderModel::V6_0, ..Default::default() };
    let reflection =
        hlsl::Writer::new(String::new(), &options, &Default::default()).write(&module, &info, None)?;
    reflection.entry_point_names.into_iter().collect::<Result<Vec<_>, _>>()?;

    let options = msl::Options { lang_version: (2, 3), ..Default::default() };
    let (_, translation) = msl::write_string(&module, &info, &options, &Default::default())?;
    translation.entry_point_names.into_iter().collect::<Result<Vec<_>, _>>()?;
    Ok(())
}
