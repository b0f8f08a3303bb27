//! How a total is shared out: whoever has most is cut first.
//!
//! Namespaces share first, and then the pods or programs within each. So a namespace gains nothing by splitting its load
//! over many pods.

use std::collections::BTreeMap;
use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher, Hash};

/// A namespace. None for the node's own processes.
pub type Tenant<'a> = Option<&'a str>;

/// An item that is kept whole or not at all.
#[derive(Clone, Copy, Debug)]
pub struct Demand<'a> {
    pub tenant: Tenant<'a>,
    /// A hash that tells the tenant's pods, programs or objects apart.
    pub owner: u64,
    /// A lower rank is kept longer.
    pub rank: u8,
    pub size: usize,
}

impl<'a> Demand<'a> {
    /// For a total that counts items.
    pub fn one(tenant: Tenant<'a>, owner: impl Hash) -> Self {
        Demand {
            tenant,
            owner: BuildHasherDefault::<DefaultHasher>::default().hash_one(owner),
            rank: 0,
            size: 1,
        }
    }

    pub fn ranked(self, rank: u8) -> Self {
        Demand { rank, ..self }
    }

    pub fn sized(self, size: usize) -> Self {
        Demand { size, ..self }
    }
}

/// The indexes of all the demands, from the first to keep to the first to cut. An owner's items of one rank stay in their order.
///
/// Half of the room goes to the tenants in equal parts, whatever the ranks, so a small tenant loses nothing. The rest goes
/// by rank, and within a rank to the tenants that have least.
pub fn keeping_order(demands: &[Demand], room: usize) -> Vec<usize> {
    let mut of_owners = BTreeMap::<_, usize>::new();
    let mut turns = Vec::from_iter(demands.iter().enumerate().map(|(index, it)| {
        let held = of_owners.entry((it.tenant, it.rank, it.owner)).or_default();
        *held += it.size;
        (it.rank, *held, index)
    }));
    turns.sort_unstable();

    let mut of_tenants = BTreeMap::<_, usize>::new();
    let mut order = Vec::from_iter(turns.into_iter().map(|(_, _, index)| {
        let held = of_tenants.entry(demands[index].tenant).or_default();
        *held += demands[index].size;
        (*held, index)
    }));
    order.sort_by_key(|(held, _)| *held);

    let mut order = Vec::from_iter(order.into_iter().map(|(_, index)| index));
    let assured = count_fitting(demands, &order, room / 2);
    order[assured..].sort_by_key(|&index| demands[index].rank);
    order
}

fn count_fitting(demands: &[Demand], order: &[usize], room: usize) -> usize {
    let mut used = 0;
    let fitting = order.iter().take_while(|&&index| {
        used += demands[index].size;
        used <= room
    });
    fitting.count()
}

/// Whether each demand is met.
pub fn granted(demands: &[Demand], room: usize) -> Vec<bool> {
    let all_fit = demands.iter().map(|it| it.size).sum::<usize>() <= room;
    let mut granted = vec![all_fit; demands.len()];
    if !all_fit {
        let order = keeping_order(demands, room);
        for &index in &order[..count_fitting(demands, &order, room)] {
            granted[index] = true;
        }
    }
    granted
}

/// Keeps the items that fit, in their order, and gives the rest.
pub fn share_out<T>(items: &mut Vec<T>, room: usize, demand: impl Fn(&T) -> Demand) -> Vec<T> {
    let mut granted = granted(&Vec::from_iter(items.iter().map(demand)), room).into_iter();
    items
        .extract_if(.., |_| granted.next() == Some(false))
        .collect()
}

/// For demands that can be met in part: how much of each amount is. Equal amounts of one tenant get equal portions.
pub fn portions(amounts: &[(Tenant, usize)], room: usize) -> Vec<usize> {
    let mut by_tenant = BTreeMap::<Tenant, Vec<usize>>::new();
    for &(tenant, amount) in amounts {
        by_tenant.entry(tenant).or_default().push(amount);
    }
    let sums = by_tenant.values().map(|own| own.iter().sum());
    let of_tenant = ceiling(sums.collect(), room);
    let ceilings = by_tenant
        .into_iter()
        .map(|(tenant, own)| (tenant, ceiling(own, of_tenant)));
    let ceilings = BTreeMap::from_iter(ceilings);
    amounts
        .iter()
        .map(|(tenant, amount)| ceilings[tenant].min(*amount))
        .collect()
}

/// The most that each may have, so that all fit.
fn ceiling(mut amounts: Vec<usize>, mut room: usize) -> usize {
    amounts.sort_unstable();
    for (index, &amount) in amounts.iter().enumerate() {
        let equal_part = room / (amounts.len() - index);
        if amount > equal_part {
            return equal_part;
        }
        room -= amount;
    }
    usize::MAX
}

#[cfg(test)]
mod tests {
    use super::*;

    type Item = (&'static str, usize, u8);

    fn kept(mut items: Vec<Item>, room: usize) -> Vec<Item> {
        share_out(&mut items, room, |&(tenant, owner, rank)| {
            Demand::one(Some(tenant), owner).ranked(rank)
        });
        items
    }

    fn count(items: &[Item], wanted: &str) -> usize {
        items
            .iter()
            .filter(|(tenant, ..)| *tenant == wanted)
            .count()
    }

    #[test]
    fn a_namespace_gains_nothing_by_many_pods_or_by_a_better_rank() {
        let large = (0..1000).map(|pod| ("large", pod, 0));
        let kept = kept(large.chain([("small", 0, 9); 20]).collect(), 100);
        assert_eq!((count(&kept, "large"), count(&kept, "small")), (80, 20));
    }

    #[test]
    fn among_large_namespaces_the_better_rank_gets_the_second_half() {
        let kept = kept(
            [[("details", 0, 1); 500], [("warnings", 0, 0); 500]].concat(),
            100,
        );
        assert_eq!(
            (count(&kept, "details"), count(&kept, "warnings")),
            (25, 75)
        );
    }

    #[test]
    fn within_a_namespace_the_worst_rank_goes_first_and_then_the_largest_owner() {
        let items = [vec![("a", 1, 1)], vec![("a", 2, 0); 10], vec![("a", 3, 0)]].concat();
        assert_eq!(kept(items, 3), [("a", 2, 0), ("a", 2, 0), ("a", 3, 0)]);
    }

    #[test]
    fn portions_go_to_namespaces_and_then_to_their_pods() {
        let (large, small) = (Some("large"), Some("small"));
        let amounts = [
            (large, 500),
            (large, 500),
            (large, 4),
            (small, 30),
            (None, 10),
        ];
        assert_eq!(portions(&amounts, 100), [28, 28, 4, 30, 10]);
        assert_eq!(portions(&amounts, 1044), [500, 500, 4, 30, 10]);
        assert_eq!(portions(&amounts, 0), [0; 5]);
    }
}
