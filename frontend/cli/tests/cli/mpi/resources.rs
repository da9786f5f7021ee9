//! Bytes and memory, as counted by others: Open MPI, GNU time and the kernel.

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::process::Command;

use super::{FUSEWIRE, OPTIONS, printed};
use crate::Folder;

const RANKS: usize = 4;
const MONITORED: &str =
    "--mca pml_monitoring_enable 2 --mca pml_monitoring_enable_output 3 --mca pml_monitoring_filename sent";

impl Folder {
    /// After a monitored job, checks that each rank has sent its neighbours this much, and nothing to any other.
    fn has_sent_halos(&self, bytes: usize) {
        for rank in 0..RANKS {
            let counts = String::from_utf8(self.read(&format!("sent.{rank}.prof"))).unwrap();
            // A line is `E`, the sender, the receiver and the bytes.
            let lines = counts.lines().filter(|line| line.starts_with("E\t"));
            let sent = lines
                .map(|line| line.split_whitespace().skip(2).take(2).map(|it| it.parse().unwrap()).collect());
            let neighbours =
                (0..RANKS).filter(|other| other.abs_diff(rank) == 1).map(|other| vec![other, bytes]);
            assert_eq!(sent.collect::<Vec<Vec<usize>>>(), neighbours.collect::<Vec<_>>(), "{counts}");
        }
    }
}

#[test]
fn a_stencil_sends_only_its_halos() {
    let folder = Folder::with_grid([50, 100]);
    printed(
        folder
            .mpirun(&format!("{MONITORED} -n {RANKS} fusewire run steps.fwm grid.npy 30 -o out.npy"))
            .output()
            .unwrap(),
    );
    folder.has_sent_halos(30 * 100 * 4);
}

#[test]
#[ignore = "it takes 10 GiB and GNU time"]
fn four_ranks_each_take_under_35_percent_of_the_memory() {
    let folder = Folder::with_grid([32_768, 16_384]);
    let mut alone = Command::new("time");
    alone.args(["-f", "%M", "-o", "alone", FUSEWIRE]).current_dir(&folder.0);
    printed(alone.args("run steps.fwm grid.npy 10 -o alone.npy --target cpu".split(' ')).output().unwrap());
    let line = format!(
        "{MONITORED} -n {RANKS} time -f %M -a -o ranks fusewire run steps.fwm grid.npy 10 -o split.npy"
    );
    printed(folder.mpirun(&line).env_remove("FUSEWIRE_MPI_SPLIT_BYTES").output().unwrap());
    folder.has_sent_halos(10 * 16_384 * 4);
    printed(Command::new("cmp").args(["alone.npy", "split.npy"]).current_dir(&folder.0).output().unwrap());

    let peaks = |name| -> Vec<u64> {
        String::from_utf8(folder.read(name))
            .unwrap()
            .lines()
            .map(|kib| kib.parse::<u64>().unwrap() >> 10)
            .collect()
    };
    let (alone, ranks) = (peaks("alone")[0], peaks("ranks"));
    println!("peak MiB: {alone} alone, and {ranks:?} on the ranks");
    assert!(ranks.len() == RANKS && ranks.iter().all(|peak| peak * 100 < alone * 35));
}

fn ip(line: &str) -> String {
    printed(Command::new("ip").args(line.split(' ')).output().unwrap())
}

/// A network namespace, which has no way out but the links that are put in it.
struct Namespace(String);

impl Namespace {
    fn new(side: &str) -> Namespace {
        let name = format!("fusewire-{}-{side}", std::process::id());
        ip(&format!("netns add {name}"));
        Namespace(name)
    }
}

impl Drop for Namespace {
    fn drop(&mut self) {
        ip(&format!("netns delete {}", self.0));
    }
}

#[test]
#[ignore = "it needs root and iproute2"]
fn a_heat_solver_runs_over_tcp_between_two_network_namespaces() {
    let (folder, sides) = (Folder::with_grid([203, 1500]), ["near", "far"].map(Namespace::new));
    let [Namespace(near), Namespace(far)] = &sides;
    ip(&format!("link add wire netns {near} type veth peer name wire netns {far}"));
    for (side, address) in [(near, "192.0.2.1"), (far, "192.0.2.2")] {
        ip(&format!("-n {side} address add {address}/24 dev wire"));
        ["wire", "lo"].iter().for_each(|link| drop(ip(&format!("-n {side} link set {link} up"))));
    }
    // This stands for ssh. The far side gets a name of its own, so that MPI takes it for another host.
    folder.write(
        "enter",
        format!("#!/bin/sh\nshift\nexec ip netns exec {far} unshare --uts sh -c \"hostname far; $*\"\n"),
    );
    fs::set_permissions(folder.path("enter"), fs::Permissions::from_mode(0o755)).unwrap();
    let mut job = Command::new("ip");
    job.args(["netns", "exec", near, "mpirun"]).args(OPTIONS.split(' ')).current_dir(&folder.0);
    job.args(["--mca", "plm_rsh_agent"]).arg(folder.path("enter"));
    job.args(
        "--mca btl self,tcp --mca btl_tcp_if_include wire --host 192.0.2.1:2,192.0.2.2:2 -n 4".split(' '),
    );
    printed(
        job.arg(FUSEWIRE)
            .args("run heat.fwm grid.npy -o split.npy -o steps.npy --target mpi".split(' '))
            .output()
            .unwrap(),
    );

    folder.run("run heat.fwm grid.npy -o alone.npy -o steps.npy");
    assert!(folder.read("split.npy") == folder.read("alone.npy"));
    let steps =
        fusewire::DynArray::load_npy(folder.path("steps.npy")).unwrap().typed::<i32>().to_scalar().unwrap();
    let received: i32 =
        ip(&format!("netns exec {far} cat /sys/class/net/wire/statistics/rx_bytes")).trim().parse().unwrap();
    println!("{steps} steps, and {received} bytes on the wire");
    assert!(steps > 10 && received > steps * 1500 * 4);
}
