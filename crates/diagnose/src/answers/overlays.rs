//! Which manifests are applied together, where one object is defined several times.

use std::collections::BTreeMap;

use portwatch_model::ObjectKey;

/// The input's objects, by their indexes.
pub(super) struct Overlays {
    /// Those that are defined once.
    pub(super) common: Vec<usize>,
    /// For each folder, the copies of each of the other objects.
    folders: Vec<Vec<Vec<usize>>>,
}

impl Overlays {
    /// From each object's key and folder.
    pub(super) fn of(objects: impl Iterator<Item = (ObjectKey, usize)>) -> Overlays {
        let mut copies = BTreeMap::<ObjectKey, BTreeMap<usize, Vec<usize>>>::new();
        for (index, (key, folder)) in objects.enumerate() {
            copies
                .entry(key)
                .or_default()
                .entry(folder)
                .or_default()
                .push(index);
        }
        let (mut common, mut folders) = (Vec::new(), BTreeMap::<usize, Vec<_>>::new());
        for by_folder in copies.into_values() {
            let is_single = by_folder.values().flatten().count() == 1;
            for (folder, indexes) in by_folder {
                if is_single {
                    common.extend(indexes);
                } else {
                    folders.entry(folder).or_default().push(indexes);
                }
            }
        }
        common.sort_unstable();
        Overlays {
            common,
            folders: folders.into_values().collect(),
        }
    }

    /// The copies that are applied together, each time with the common objects. There is at least one such set.
    /// Within a folder the first copies go together, then the second, as do those of `prod.yaml` and of `test.yaml`.
    pub(super) fn sets(&self) -> impl Iterator<Item = Vec<usize>> {
        let sets = self.folders.iter().flat_map(|objects| {
            (0..turns(objects)).map(move |turn| {
                let copies = objects
                    .iter()
                    .filter_map(|all| all.get(turn).or(all.last()));
                let mut set = Vec::from_iter(copies.copied());
                set.sort_unstable();
                set
            })
        });
        sets.chain(self.folders.is_empty().then(Vec::new))
    }

    /// How many objects all the sets have, with the common ones of each.
    pub(super) fn work(&self) -> usize {
        let of_folder =
            |objects: &Vec<_>| turns(objects).saturating_mul(self.common.len() + objects.len());
        self.folders
            .iter()
            .map(of_folder)
            .fold(0, usize::saturating_add)
    }
}

fn turns(objects: &[Vec<usize>]) -> usize {
    objects.iter().map(Vec::len).max().unwrap_or(0)
}
