//! Finds out how much memory this process may use.

use std::fs::read_to_string;
use std::path::Path;

/// The lowest of the machine's memory, the limits of the process's control groups, and its resource limits.
pub(super) fn allowed() -> u64 {
    let root = Path::new("/");
    [machine(root), control_groups(root), resource_limits()].into_iter().flatten().min().unwrap_or(u64::MAX)
}

fn machine(root: &Path) -> Option<u64> {
    let text = read_to_string(root.join("proc/meminfo")).ok()?;
    let kibibytes = text.lines().find_map(|line| line.strip_prefix("MemTotal:"))?.split_whitespace().next()?;
    kibibytes.parse::<u64>().ok()?.checked_mul(1_024)
}

/// A group is also bound by the groups above it. In a container, only the topmost of those folders may exist.
fn control_groups(root: &Path) -> Option<u64> {
    let text = read_to_string(root.join("proc/self/cgroup")).ok()?;
    let limit = |line: &str| {
        let (controllers, group) = line.split_once(':')?.1.split_once(":/")?;
        let (mount, file) = match controllers {
            "" => ("sys/fs/cgroup", "memory.max"),
            _ if controllers.split(',').any(|name| name == "memory") => {
                ("sys/fs/cgroup/memory", "memory.limit_in_bytes")
            }
            _ => return None,
        };
        let read = |group| read_to_string(root.join(mount).join(group).join(file)).ok()?.trim().parse().ok();
        Path::new(group).ancestors().filter_map(read).min()
    };
    text.lines().filter_map(limit).min()
}

#[cfg(any(target_os = "linux", target_os = "macos"))]
fn resource_limits() -> Option<u64> {
    use rustix::process::{Resource, getrlimit};
    // Much of the address space goes to the program's code, and to what the allocator maps and does not use.
    let address_space = getrlimit(Resource::As).current.map(|bytes| bytes / 2);
    getrlimit(Resource::Data).current.into_iter().chain(address_space).min()
}

#[cfg(not(any(target_os = "linux", target_os = "macos")))]
fn resource_limits() -> Option<u64> {
    None
}

#[cfg(test)]
mod tests {
    use super::*;

    fn limit_of(files: &[(&str, &str)]) -> Option<u64> {
        let root = tempfile::tempdir().unwrap();
        for (name, text) in files {
            let file = root.path().join(name);
            std::fs::create_dir_all(file.parent().unwrap()).unwrap();
            std::fs::write(file, text).unwrap();
        }
        control_groups(root.path())
    }

    #[test]
    fn the_lowest_limit_of_a_control_group_and_those_above_it_counts_in_both_versions() {
        let own = [("proc/self/cgroup", "0::/pods/shop\n"), ("sys/fs/cgroup/pods/shop/memory.max", "max\n")];
        assert_eq!(limit_of(&own), None);
        let above = [("sys/fs/cgroup/pods/memory.max", "512\n"), ("sys/fs/cgroup/memory.max", "900\n")];
        assert_eq!(limit_of(&[own, above].concat()), Some(512));
        let groups = ("proc/self/cgroup", "5:cpu:/\n4:memory:/docker/1\n0::/\n");
        assert_eq!(limit_of(&[groups, ("sys/fs/cgroup/memory/memory.limit_in_bytes", "256\n")]), Some(256));
    }
}
