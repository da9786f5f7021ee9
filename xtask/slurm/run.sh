#!/usr/bin/env bash
# usage: run.sh ROOT FUSEWIRE PYTHON
# Submits the batch script of docs/mpi.md to a one-node Slurm, whose packages are unpacked in ROOT, and compares the
# result with one process's. It works in the current folder.
# The cluster has a network and processes of its own, so nothing else can reach it, and it ends with this script.
set -euo pipefail
if [[ $1 != --inside ]]; then
    exec unshare --net --uts --pid --mount-proc --kill-child bash "$0" --inside "$@"
fi
root=$2
python=$4
manual=$(dirname "$0")/../../docs/mpi.md
PATH=$(dirname "$3"):$root/usr/bin:$root/usr/sbin:$root/bin:$PATH
export SLURM_CONF=$PWD/slurm.conf
plugins=$(echo "$root"/usr/lib/*/slurm-wlm)
export LD_LIBRARY_PATH=$plugins:$LD_LIBRARY_PATH

start_network() {
    hostname localhost
    ip link set lo up
    # glibc resolves no name for Slurm while 127.0.0.1 is the only address.
    ip address add 127.0.0.2/8 dev lo
}

# The node claims the 64 cores that the script asks for.
configure() {
    mkdir state spool
    echo CgroupPlugin=cgroup/v1 >cgroup.conf
    cat >slurm.conf <<END
ClusterName=fusewire
SlurmctldHost=localhost
SlurmUser=root
PluginDir=$plugins
AuthInfo=socket=$PWD/munge.socket
StateSaveLocation=$PWD/state
SlurmdSpoolDir=$PWD/spool
SlurmctldPidFile=$PWD/slurmctld.pid
SlurmdPidFile=$PWD/slurmd.pid
TmpFS=$PWD
MailProg=/bin/true
ProctrackType=proctrack/linuxproc
SelectType=select/cons_tres
SlurmdParameters=config_overrides
NodeName=localhost CPUs=64
PartitionName=all Nodes=localhost Default=YES MaxTime=5
END
}

start_daemons() {
    mungekey --create --keyfile=munge.key
    munged --force --key-file="$PWD/munge.key" --socket="$PWD/munge.socket" --pid-file="$PWD/munged.pid" \
        --log-file="$PWD/munged.log" --seed-file="$PWD/munged.seed"
    slurmctld-wlm -D >slurmctld.log 2>&1 &
    slurmd-wlm -D -d "$root/usr/sbin/slurmstepd-wlm" >slurmd.log 2>&1 &
    while ((SECONDS < 60)); do
        [[ $(sinfo --noheader --format=%T 2>/dev/null) == idle ]] && return
        sleep 1
    done
    echo "Slurm did not start; its logs are in $PWD" >&2
    return 1
}

write_job() {
    "$python" "$(dirname "$0")/inputs.py"
    sed -n '/^#!\/bin\/sh/,/^```/p' "$manual" | sed -e '$d' -e "s|/scratch/|$PWD/|g" >job.sh
}

submit() {
    timeout 360 sbatch --quiet --wait --nodes=1 --output="$1.log" "$1" || { cat "$1.log" >&2 && return 1; }
}

start_network
configure
start_daemons
write_job
submit job.sh
fusewire run heat.fwm grid.npy -o alone.npy --target cpu
cmp out.npy alone.npy
# Ranks that had not found one another would each give that result alone, so they are counted too.
sed 's/fusewire run/fusewire explain/; s/-o [^ ]*//' job.sh >explain.sh
submit explain.sh
grep -F 'on rank 0 of 2' explain.sh.log
echo "Under $(sinfo --version), two ranks wrote what one process does"
