//! Pods that do as they are told.

use std::io::{BufRead, BufReader, Write};
use std::process::{Child, ChildStdout, Command, Stdio};

use portwatch_host::Host;
use portwatch_model::{AskNamespaces, Depth, NetnsId, Network};

/// A process in a pod's cgroup and a network namespace of its own. It runs the lines of Python that it is told.
pub(crate) struct Pod {
    shell: Child,
    replies: BufReader<ChildStdout>,
}

const OBEYS: &str = "
import os, socket, sys
os.system('ip link set lo up')
listen = lambda port: socket.create_server(('0.0.0.0', port))
for line in sys.stdin:
    exec(line)
    print(flush=True)";

impl Pod {
    pub(crate) fn start(letter: &str) -> Pod {
        let script = format!(
            "mountpoint -q /mnt || mount -t cgroup2 none /mnt
            own=/mnt$(sed -n 's/^0:://p' /proc/self/cgroup); top=$own/test$(date +%N)
            pod=$top/pod{}/{}; mkdir -p $pod
            sh -c 'echo $$ >$0/cgroup.procs; exec unshare --net python3 -c \"$1\"' $pod \"$0\"
            find $top -depth -type d -delete",
            letter.repeat(32),
            letter.repeat(64),
        );
        let mut shell = Command::new("sh")
            .args(["-ec", &script, OBEYS])
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .spawn()
            .unwrap();
        let replies = BufReader::new(shell.stdout.take().unwrap());
        Pod { shell, replies }
    }

    pub(crate) fn run(&mut self, line: &str) {
        self.begin(line);
        self.finish();
    }

    pub(crate) fn begin(&mut self, line: &str) {
        writeln!(self.shell.stdin.as_mut().unwrap(), "{line}").unwrap();
    }

    pub(crate) fn finish(&mut self) {
        assert_eq!(self.replies.read_line(&mut String::new()).unwrap(), 1);
    }
}

impl Drop for Pod {
    fn drop(&mut self) {
        self.shell.wait().unwrap();
    }
}

pub(crate) fn pod_netns(host: &mut Host) -> NetnsId {
    let all = host.ask(AskNamespaces { depth: Depth::New }).unwrap().all;
    let mut pods = all.into_iter();
    let pod = pods.find(|(_, network)| matches!(network, Network::Pod(_)));
    pod.unwrap().0
}
