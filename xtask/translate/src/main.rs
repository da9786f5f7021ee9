//! Translates each WGSL file in a folder as wgpu would for DX12 and for Metal, and fails if naga cannot.

use std::error::Error;
use std::{env, fs};

use naga::back::hlsl::{self, ShaderModel};
use naga::back::msl;
use naga::valid::{Capabilities, ValidationFlags, Validator};

const USAGE: &str = "usage: fusewire-translate 5.1|6.0 FOLDER";

/// A shader model, and a version of Metal's language that offers as much.
struct Languages {
    hlsl: ShaderModel,
    msl: (u8, u8),
    offered: Capabilities,
}

/// What Windows compiles without `dxcompiler.dll`.
const OLDER: Languages = Languages { hlsl: ShaderModel::V5_1, msl: (2, 0), offered: Capabilities::empty() };
const NEWER: Languages = Languages {
    hlsl: ShaderModel::V6_0,
    msl: (2, 3),
    offered: Capabilities::SHADER_INT64.union(Capabilities::SUBGROUP),
};

fn main() -> Result<(), Box<dyn Error>> {
    let (model, folder) = env::args().nth(1).zip(env::args_os().nth(2)).ok_or(USAGE)?;
    let languages = match model.as_str() {
        "5.1" => OLDER,
        "6.0" => NEWER,
        _ => return Err(USAGE.into()),
    };
    let mut count = 0;
    for entry in fs::read_dir(folder)? {
        let path = entry?.path();
        let source = fs::read_to_string(&path)?;
        translate(&source, &languages).map_err(|error| format!("{}: {error:?}", path.display()))?;
        count += 1;
    }
    let (major, minor) = languages.msl;
    println!("{count} shaders were translated to HLSL for shader model {model}, and to MSL {major}.{minor}");
    if count == 0 { Err("there were no shaders".into()) } else { Ok(()) }
}

fn translate(source: &str, languages: &Languages) -> Result<(), Box<dyn Error>> {
    let module = naga::front::wgsl::parse_str(source)?;
    let info = Validator::new(ValidationFlags::all(), languages.offered).validate(&module)?;

    let options = hlsl::Options { shader_model: languages.hlsl, ..Default::default() };
    let reflection =
        hlsl::Writer::new(String::new(), &options, &Default::default()).write(&module, &info, None)?;
    reflection.entry_point_names.into_iter().collect::<Result<Vec<_>, _>>()?;

    let options = msl::Options { lang_version: languages.msl, ..Default::default() };
    let (_, translation) = msl::write_string(&module, &info, &options, &Default::default())?;
    translation.entry_point_names.into_iter().collect::<Result<Vec<_>, _>>()?;
    Ok(())
}
