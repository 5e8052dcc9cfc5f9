//! Which leases a node should take or hand over. It is a pure function of the members, so all nodes agree on it.

use xxhash_rust::xxh3::xxh3_64_with_seed;

use crate::store::leases::{Fence, Lease, Move, NodeId};
use crate::store::partition::{Partition, Partitions};

/// The node among `nodes` that should hold `partition`. It is chosen by rendezvous hashing, so that a node which joins
/// or leaves moves only its own share of the partitions.
fn preferred_holder(partition: Partition, nodes: impl Iterator<Item = NodeId>) -> Option<NodeId> {
    nodes.max_by_key(|node| (xxh3_64_with_seed(&node.0.to_be_bytes(), partition.index() as u64), *node))
}

/// The leases that the node `me` should take or hand over. A lease is handed only to a member that `is_reachable`,
/// since `me` will have to send that member commands.
pub(super) fn moves(
    me: NodeId,
    members: &[NodeId],
    leases: &[Lease],
    is_reachable: impl Fn(NodeId) -> bool,
) -> Vec<Move> {
    let reachable: Vec<NodeId> = members.iter().copied().filter(|node| *node == me || is_reachable(*node)).collect();
    let step = |(partition, &Lease { holder, epoch }): (Partition, &Lease)| {
        let to = match holder {
            None => preferred_holder(partition, members.iter().copied()).filter(|node| *node == me),
            Some(holder) if holder == me => {
                preferred_holder(partition, reachable.iter().copied()).filter(|node| *node != me)
            }
            Some(_) => None,
        };
        Some(Move { from: Fence { partition, epoch }, to: to? })
    };
    Partitions::ALL.iter().zip(leases).filter_map(step).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    const NODES: [NodeId; 3] = [NodeId(1), NodeId(2), NodeId(3)];

    fn run(members: &[NodeId], leases: &mut [Lease], reachable: bool) -> usize {
        let all: Vec<Move> = NODES.iter().flat_map(|node| moves(*node, members, leases, |_| reachable)).collect();
        all.iter().for_each(|step| leases[step.from.partition.index()].holder = Some(step.to));
        all.len()
    }

    #[test]
    fn leases_spread_in_one_round_and_only_the_newcomers_part_moves() {
        let mut leases = [Lease::default(); Partition::COUNT];
        assert_eq!(run(&NODES[..2], &mut leases, true), Partition::COUNT);
        assert_eq!(run(&NODES, &mut leases, false), 0, "nothing goes to a node that cannot be reached");
        let moved = run(&NODES, &mut leases, true);
        assert!(moved > 10 && moved == leases.iter().filter(|lease| lease.holder == Some(NODES[2])).count());
        assert_eq!(run(&NODES, &mut leases, true), 0);
        assert_eq!(run(&NODES[..2], &mut leases, true), moved, "one that leaves hands over all that it has");
    }
}
