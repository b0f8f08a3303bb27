//! The files, folders and standard input that `check` reads.

use std::collections::{BTreeMap, BTreeSet};
use std::fs::File;
use std::io::Read;
use std::path::{Path, PathBuf};

use anyhow::{Context, ensure};
use portwatch_cluster::{Located, MAX_INPUT, Room, read_manifests};
use portwatch_diagnose::answers::{Given, Sight, Weight};
use portwatch_model::printable;

use crate::output::progress;

/// The manifests that `check` was given.
#[derive(Default)]
pub(super) struct Input {
    pub(super) given: Vec<Given>,
    /// The file and line of each of `given`.
    pub(super) places: Vec<(PathBuf, usize)>,
    /// How many objects are of no kind that is read, and have no pod template, by kind.
    pub(super) passed_over: BTreeMap<String, usize>,
    /// The files that have been read, so that one which is named twice is no second copy.
    files: BTreeSet<PathBuf>,
    folders: BTreeMap<PathBuf, usize>,
    /// Of any kind.
    pub(super) objects: usize,
    bytes: u64,
    room: Room,
}

pub(super) fn name(path: &Path) -> String {
    if path == "-" {
        "<stdin>".into()
    } else {
        printable(path.as_os_str().as_encoded_bytes())
    }
}

/// Reads a file or `-`, and stops one byte past `limit`.
pub(super) fn read_at_most(path: &Path, limit: u64) -> anyhow::Result<Vec<u8>> {
    let mut bytes = Vec::new();
    let read = match path == "-" {
        true => std::io::stdin().take(limit + 1).read_to_end(&mut bytes),
        false => File::open(path).and_then(|file| file.take(limit + 1).read_to_end(&mut bytes)),
    };
    read.with_context(|| format!("cannot read {}", name(path)))?;
    Ok(bytes)
}

impl Input {
    pub(super) fn read(
        paths: &[PathBuf],
        namespace: &str,
        sight: &mut Sight,
    ) -> anyhow::Result<Input> {
        let mut input = Input::default();
        for path in paths {
            if path != "-" && path.is_dir() {
                for file in manifests_under(path)? {
                    input.add(&file, namespace, true, sight)?;
                }
            } else {
                input.add(path, namespace, false, sight)?;
            }
        }
        // A `helm template` that fails prints nothing, and that must not pass for a clean manifest.
        let names = || {
            paths
                .iter()
                .map(|path| name(path))
                .collect::<Vec<_>>()
                .join(", ")
        };
        ensure!(
            input.objects > 0,
            "there is no Kubernetes object in {}",
            names()
        );
        Ok(input)
    }

    /// In a folder, a document that is no whole object is passed over.
    fn add(
        &mut self,
        path: &Path,
        namespace: &str,
        is_in_folder: bool,
        sight: &mut Sight,
    ) -> anyhow::Result<()> {
        let whole = std::path::absolute(path).unwrap_or_else(|_| path.into());
        if !self.files.insert(whole.clone()) {
            return Ok(());
        }
        let (name, bytes) = (name(path), read_at_most(path, MAX_INPUT - self.bytes)?);
        progress::begin("Reading the manifests");
        self.bytes += bytes.len() as u64;
        ensure!(
            self.bytes <= MAX_INPUT,
            "{name}: the input is over {} MiB; check it in parts",
            MAX_INPUT >> 20
        );
        let manifests = read_manifests(&bytes, namespace, &mut self.room)
            .map_err(|error| anyhow::anyhow!("{name}:{error}"))?;
        for fragment in manifests.fragments {
            ensure!(is_in_folder, "{name}:{fragment}");
            sight.add(Weight::Remark, format!("Skipped {name}:{fragment}."));
        }
        for error in manifests.unreadable {
            sight.add(
                Weight::Caveat,
                format!("Skipped the pod template at {name}:{error}."),
            );
        }
        self.objects += manifests.objects;
        for (kind, count) in manifests.passed_over {
            *self.passed_over.entry(kind).or_default() += count;
        }
        let (parent, next) = (whole.parent().filter(|_| path != "-"), self.folders.len());
        let folder = *self
            .folders
            .entry(parent.unwrap_or(path).into())
            .or_insert(next);
        for Located { line, planned } in manifests.planned {
            self.given.push(Given { planned, folder });
            self.places.push((path.into(), line));
        }
        Ok(())
    }
}

/// In order of name. Hidden entries are left out, and a link to a folder is not followed.
fn manifests_under(folder: &Path) -> anyhow::Result<Vec<PathBuf>> {
    let entries = std::fs::read_dir(folder).and_then(Iterator::collect::<Result<Vec<_>, _>>);
    let mut entries = entries.with_context(|| format!("cannot read {}", name(folder)))?;
    entries.sort_by_key(std::fs::DirEntry::file_name);
    let mut files = Vec::new();
    for entry in entries
        .iter()
        .filter(|entry| !entry.file_name().as_encoded_bytes().starts_with(b"."))
    {
        let path = entry.path();
        let has_extension = |known: &&str| {
            path.extension()
                .is_some_and(|it| it.eq_ignore_ascii_case(known))
        };
        if entry.file_type().is_ok_and(|kind| kind.is_dir()) {
            files.extend(manifests_under(&path)?);
        } else if ["yaml", "yml", "json"].iter().any(has_extension)
            && (path.is_file() || !path.exists())
        {
            files.push(path);
        }
    }
    Ok(files)
}
