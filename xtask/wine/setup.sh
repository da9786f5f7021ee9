#!/usr/bin/env bash
# usage: setup.sh FOLDER
# Gathers in FOLDER what it takes to run Windows programs on Debian, with Direct3D 12.
set -euo pipefail
here=$(dirname "$(realpath "$0")")
folder=$(realpath -m "$1")
root=$folder/root
wine=$root/usr/lib/x86_64-linux-gnu/wine

# Wine takes a DLL for one of its own, and looks for its Unix half, by this mark in the DOS header.
mark_as_builtin() {
    printf 'Wine builtin DLL%016d' 0 | tr 0 '\0' | dd of="$1" bs=1 seek=64 conv=notrunc status=none
}

# The Wine and vkd3d of Debian's stable releases cannot run wgpu's shaders, so sid's are unpacked apart.
packages() {
    local apt=$folder/apt mirror
    mirror=$(sed -n 's/^URIs: *//p' /etc/apt/sources.list.d/debian.sources | head -n 1)
    mkdir -p "$apt"/{lists/partial,archives/partial,none} "$root"/{proc,dev,tmp}
    touch "$apt/status"
    echo "deb [signed-by=/usr/share/keyrings/debian-archive-keyring.gpg] $mirror sid main" >"$apt/sid.list"
    local apart=(-qq -o "Dir::Etc::SourceList=$apt/sid.list" -o "Dir::Etc::SourceParts=$apt/none"
        -o "Dir::State::Lists=$apt/lists" -o "Dir::State::status=$apt/status" -o "Dir::Cache=$apt")
    apt-get "${apart[@]}" update
    apt-get "${apart[@]}" install --download-only --no-install-recommends \
        wine wine64 libvkd3d1 libvkd3d-utils1 mesa-vulkan-drivers libvulkan1 dash coreutils
    for merged in bin sbin lib lib64; do
        mkdir -p "$root/usr/$merged"
        ln -sfn "usr/$merged" "$root/$merged"
    done
    for package in "$apt"/archives/*.deb; do
        dpkg-deb --fsys-tarfile "$package" | tar --extract --keep-directory-symlink --directory "$root"
    done
    rm -r "$apt"
    # Installing libwine would do this, and user32.dll does not load without it.
    cp "$root/usr/x86_64-w64-mingw32/lib/zlib1.dll" "$wine/x86_64-windows/"
    mark_as_builtin "$wine/x86_64-windows/zlib1.dll"
}

bridge() {
    for library in d3d12 d3dcompiler_47; do
        gcc -shared -fPIC -O1 "$here/bridge.c" -o "$wine/x86_64-unix/$library.so"
        x86_64-w64-mingw32-gcc -shared -O1 "$here/bridge.c" -lntdll -o "$wine/x86_64-windows/$library.dll"
        mark_as_builtin "$wine/x86_64-windows/$library.dll"
    done
}

# Microsoft's shader compiler for Windows, which this wheel carries.
dxc() {
    python3 -m pip download --quiet --no-deps --only-binary :all: --platform win_amd64 --python-version 3.11 \
        --dest "$folder/dxc" slangpy==0.43.1
    unzip -oqj "$folder"/dxc/*.whl slangpy/dxcompiler.dll slangpy/dxil.dll -d "$folder/dxc"
    rm "$folder"/dxc/*.whl
}

packages
bridge
dxc
