#!/usr/bin/env bash
# usage: run.sh PROGRAM [ARGUMENT]...
# Runs a Windows program with the Wine that setup.sh unpacked in $WINE_FOLDER. Of this machine's folders it sees
# only the checkout and cargo's target folder. The mounts belong to this process, and go when it ends.
set -euo pipefail
if [[ $1 != --mounting ]]; then
    exec xvfb-run --auto-servernum unshare --mount bash "$0" --mounting "$@"
fi
checkout=$(realpath "$(dirname "$0")/../..")
folder=$(realpath "$WINE_FOLDER")
program=$(realpath "$2")
shift 2
root=$folder/root
wine=/usr/lib/x86_64-linux-gnu/wine

mount --rbind /proc "$root/proc"
mount --rbind /dev "$root/dev"
for shown in "$checkout" "$(dirname "$folder")" /tmp/.X11-unix "$(dirname "$XAUTHORITY")"; do
    mkdir -p "$root$shown"
    mount --bind "$shown" "$root$shown"
done

export HOME=$folder/home XDG_RUNTIME_DIR=/tmp LC_ALL=C.UTF-8 WINEDEBUG=${WINEDEBUG:--all}
export WINELOADER=$wine/wine WINESERVER=$wine/wineserver WINEPATH="Z:${folder//\//\\}\\dxc"
export WINEDLLOVERRIDES='mscoree,mshtml,winemenubuilder.exe=' WINE_D3D_CONFIG=renderer=vulkan
export VK_ICD_FILENAMES=/usr/share/vulkan/icd.d/lvp_icd.json VKD3D_DEBUG=${VKD3D_DEBUG:-err}
# vkd3d refuses unoptimised shaders that have atomics on shared arrays.
export WGPU_DX12_COMPILER=dxc WGPU_DEBUG=0
mkdir -p "$HOME"
# shellcheck disable=SC2016
chroot "$root" env --chdir="$PWD" dash -c '"$WINELOADER" "$@"; status=$?; "$WINESERVER" --wait; exit $status' \
    wine "$program" "$@"
