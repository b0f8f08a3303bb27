//! How much all the files of one run may hold. Within that, reading them takes under 1 GiB.

use super::ManifestError;
use super::yaml::Node;

const MAX_DOCUMENTS: usize = 500_000;
/// Of one workload or Service. The API server takes no object of over 3 MiB.
const MAX_VALUES_OF_ONE: u32 = 250_000;
const MAX_VALUES_OF_ALL: u32 = 3_000_000;

/// What the files have taken so far.
#[derive(Default)]
pub struct Room {
    documents: usize,
    values: u32,
}

impl Room {
    /// For each document and each item of a list, whatever it is.
    pub(super) fn take_document(&mut self, node: &Node) -> Result<(), ManifestError> {
        self.documents += 1;
        if self.documents > MAX_DOCUMENTS {
            return Err(ManifestError::new(
                node.line,
                "the input has more than 500,000 objects; check it in parts",
            ));
        }
        Ok(())
    }

    /// For an object that is to be judged. What only the API server writes is never kept, and does not count.
    pub(super) fn take_values(&mut self, object: &Node) -> Result<(), ManifestError> {
        if object.weight > MAX_VALUES_OF_ONE {
            let cause =
                "this object has more than 250,000 values, far more than any that Kubernetes runs";
            return Err(ManifestError::new(object.line, cause));
        }
        let managed = object
            .get("metadata")
            .and_then(|it| it.get("managedFields"));
        let unkept: u32 = managed
            .into_iter()
            .chain(object.get("status"))
            .map(|it| it.weight)
            .sum();
        self.values += object.weight.saturating_sub(unkept);
        if self.values > MAX_VALUES_OF_ALL {
            let cause = "the workloads and Services have more than three million values; check them in parts";
            return Err(ManifestError::new(object.line, cause));
        }
        Ok(())
    }
}
