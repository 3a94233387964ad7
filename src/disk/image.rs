//! The flushed state of a data directory, kept in files beside it.

use std::collections::HashMap;
use std::fs::{self, File, Metadata};
use std::io::{self, Read};
use std::os::unix::fs::{FileExt, MetadataExt};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use super::model::{Inode, Listing, Loss, Luck, Names, SECTOR_BYTES};
use crate::server::{Account, Template};

const PIECE_BYTES: usize = 128 * SECTOR_BYTES;

pub(super) struct Image {
    data: PathBuf,
    store: PathBuf,
    account: Account,
    template: Arc<Template>,
    names: Names,
    /// Where each file's flushed contents are: in the template or the store. Any other has none.
    contents: HashMap<Inode, PathBuf>,
    /// A link in the store to each written file that has had a name here. It keeps the file system
    /// from giving the number to another file, which could be born in the same tick of its clock.
    links: HashMap<Inode, PathBuf>,
    /// Directories cannot be linked, so they are held open instead.
    directories: HashMap<Inode, File>,
    links_made: u64,
}

/// The data directory as its processes see it.
struct Scan {
    names: Names,
    /// The files that are still as in the template, each with its original's path.
    untouched: HashMap<Inode, PathBuf>,
}

impl Image {
    /// Takes all that is in `data` now as flushed.
    pub(super) fn create(
        data: &Path,
        account: &Account,
        template: &Arc<Template>,
    ) -> io::Result<Self> {
        let store = data.with_extension("flushed");
        account.create_dir(&store)?;
        let (contents, links, directories) = Default::default();
        let mut image = Self {
            data: data.to_owned(),
            store,
            account: account.clone(),
            template: template.clone(),
            names: Names::new(inode_of(&data.metadata()?)),
            contents,
            links,
            directories,
            links_made: 0,
        };
        image.flush_all()?;
        Ok(image)
    }

    pub(super) fn flush_all(&mut self) -> io::Result<()> {
        let Scan { names, untouched } = self.scan()?;
        for (inode, link) in self.links.clone() {
            if !untouched.contains_key(&inode) && link.metadata()?.nlink() > 1 {
                self.copy(inode, &File::open(link)?)?;
            }
        }
        self.contents.extend(untouched);
        self.names = names;
        Ok(())
    }

    /// `file` is open at `path`, which is relative to the data directory.
    pub(super) fn flush(&mut self, path: &Path, file: &File) -> io::Result<()> {
        let inode = inode_of(&file.metadata()?);
        unless_gone(self.keep_new_names(path))?;
        if inode.is_directory {
            unless_gone(self.flush_directory(path, inode))?;
        } else if self.links.contains_key(&inode) {
            self.copy(inode, file)?;
        }
        Ok(())
    }

    /// Drops what has been written to a file since its last flush. Linux forgets it too once a
    /// flush has failed, so that a second flush succeeds and saves nothing.
    pub(super) fn drop_writes(&mut self, path: &Path) -> io::Result<()> {
        let opened = File::options().read(true).write(true).open(self.data.join(path));
        let Some(file) = unless_gone(opened)? else { return Ok(()) };
        let found = file.metadata()?;
        rewrite(&file, self.flushed(inode_of(&found))?, found.len(), &mut Luck::new(Loss::All))
    }

    /// For when no process of the node is left.
    pub(super) fn lose_power(&mut self, loss: Loss) -> io::Result<()> {
        let (cached, mut luck) = (self.scan()?, Luck::new(loss));
        let survivors = self.names.survivors(&cached.names, &mut luck);
        let (root, empty) = (survivors.root, Listing::new());
        let mut directories = vec![(self.data.clone(), root, cached.names.listing(root))];
        while let Some((directory, inode, present)) = directories.pop() {
            let wanted = survivors.listing(inode);
            for (name, inode) in present.iter().filter(|(name, it)| wanted.get(*name) != Some(it)) {
                match inode.is_directory {
                    true => fs::remove_dir_all(directory.join(name))?,
                    false => fs::remove_file(directory.join(name))?,
                }
            }
            for (name, &inode) in wanted {
                let is_present = present.get(name) == Some(&inode);
                if is_present && cached.untouched.contains_key(&inode) {
                    continue;
                }
                let path = directory.join(name);
                match self.links.get(&inode) {
                    _ if is_present => {}
                    Some(link) => fs::hard_link(link, &path)?,
                    None if inode.is_directory => self.account.create_dir(&path)?,
                    None => drop(self.account.create_file(&path)?),
                }
                if inode.is_directory {
                    let present = if is_present { cached.names.listing(inode) } else { &empty };
                    directories.push((path, inode, present));
                } else {
                    self.lose_writes(&path, inode, &mut luck)?;
                }
            }
        }
        self.flush_all()
    }

    fn lose_writes(&self, path: &Path, inode: Inode, luck: &mut Luck) -> io::Result<()> {
        let (file, flushed) =
            (File::options().read(true).write(true).open(path)?, self.flushed(inode)?);
        let flushed_bytes = flushed.as_ref().map_or(Ok(0), length)?;
        // Only a file of the template has no link, and it is made anew if it was removed or renamed.
        let written_bytes =
            if self.links.contains_key(&inode) { length(&file)? } else { flushed_bytes };
        let bytes = luck.next_file(flushed_bytes, written_bytes);
        rewrite(&file, flushed, bytes, luck)
    }

    fn flushed(&self, inode: Inode) -> io::Result<Option<File>> {
        self.contents.get(&inode).map(File::open).transpose()
    }

    fn copy(&mut self, inode: Inode, mut file: &File) -> io::Result<()> {
        let path = self.store.join(format!("flushed-{}", inode.number));
        // Writing over the earlier copy is quicker than freeing its pages first.
        let mut copy = File::options().write(true).create(true).truncate(false).open(&path)?;
        let bytes = io::copy(&mut file, &mut copy)?;
        self.contents.insert(inode, path);
        copy.set_len(bytes)
    }

    fn keep_new_names(&mut self, path: &Path) -> io::Result<()> {
        let (mut parent_path, mut parent) = (PathBuf::new(), self.names.root);
        for name in path {
            let path = parent_path.join(name);
            let inode = self.pin(&path, &self.data.join(&path).symlink_metadata()?)?;
            if !self.names.name_if_new(parent, name.to_owned(), inode) {
                self.flush_directory(&parent_path, parent)?;
            }
            (parent_path, parent) = (path, inode);
        }
        Ok(())
    }

    fn flush_directory(&mut self, path: &Path, directory: Inode) -> io::Result<()> {
        // Another process may rename a file meanwhile, which one reading can miss under both names.
        let mut listing = self.list(path, &mut HashMap::new())?;
        loop {
            let again = self.list(path, &mut HashMap::new())?;
            if std::mem::replace(&mut listing, again) == listing {
                break;
            }
        }
        self.names.replace(directory, listing);

        let names = &mut self.names;
        self.directories.retain(|inode, open| {
            let is_needed =
                open.metadata().is_ok_and(|found| found.nlink() > 0) || names.has(*inode);
            if !is_needed {
                names.forget(*inode);
            }
            is_needed
        });
        Ok(())
    }

    fn scan(&mut self) -> io::Result<Scan> {
        let (mut names, mut untouched) = (Names::new(self.names.root), HashMap::new());
        let mut directories = vec![(PathBuf::new(), names.root)];
        while let Some((path, directory)) = directories.pop() {
            let listing = unless_gone(self.list(&path, &mut untouched))?.unwrap_or_default();
            let below = listing.iter().filter(|(_, inode)| inode.is_directory);
            directories.extend(below.map(|(name, inode)| (path.join(name), *inode)));
            names.replace(directory, listing);
        }
        Ok(Scan { names, untouched })
    }

    /// It leaves out what is outside the model, such as a link to a tablespace.
    fn list(
        &mut self,
        directory: &Path,
        untouched: &mut HashMap<Inode, PathBuf>,
    ) -> io::Result<Listing> {
        let mut listing = Vec::new();
        for entry in fs::read_dir(self.data.join(directory))? {
            let entry = entry?;
            let (name, found) = (entry.file_name(), unless_gone(entry.metadata())?);
            let path = directory.join(&name);
            let is_modelled =
                |found: &Metadata| found.is_dir() || found.is_file() && !is_transient(&path);
            let Some(found) = found.filter(is_modelled) else { continue };
            let (inode, original) = (inode_of(&found), self.template.original_of(&found));
            untouched.extend(original.map(|path| (inode, self.template.directory().join(path))));
            // Most files are these. They are older than the server, so their birth tells them apart.
            let inode = match original.and(inode.birth) {
                Some(_) => Some(inode),
                None => unless_gone(self.pin(&path, &found))?,
            };
            listing.extend(inode.map(|inode| (name, inode)));
        }
        Ok(listing.into_iter().collect())
    }

    /// Keeps the number of the inode at `path` from being used again. The name may be another's by
    /// now, so it is the pin that tells which inode that is.
    fn pin(&mut self, path: &Path, found: &Metadata) -> io::Result<Inode> {
        let inode = inode_of(found);
        if self.links.contains_key(&inode) || self.directories.contains_key(&inode) {
            return Ok(inode);
        }
        if inode.is_directory {
            // Open files are scarce, and a server removes none of the directories at the top.
            if path.iter().count() == 1 {
                return Ok(inode);
            }
            let open = File::open(self.data.join(path))?;
            let inode = inode_of(&open.metadata()?);
            self.directories.insert(inode, open);
            return Ok(inode);
        }
        self.links_made += 1;
        let link = self.store.join(self.links_made.to_string());
        fs::hard_link(self.data.join(path), &link)?;
        let inode = inode_of(&link.symlink_metadata()?);
        if let Some(twin) = self.links.insert(inode, link) {
            fs::remove_file(twin)?;
        }
        Ok(inode)
    }
}

impl Drop for Image {
    fn drop(&mut self) {
        // Whatever stays goes with the trial's directory.
        let _ = fs::remove_dir_all(&self.store);
    }
}

/// The lock file and the shared memory belong to processes, and mean nothing after a loss of power.
pub(super) fn is_transient(path: &Path) -> bool {
    path == Path::new("postmaster.pid") || path.parent() == Some(Path::new("pg_dynshmem"))
}

fn inode_of(found: &Metadata) -> Inode {
    Inode { number: found.ino(), birth: found.created().ok(), is_directory: found.is_dir() }
}

fn length(file: &File) -> io::Result<u64> {
    Ok(file.metadata()?.len())
}

/// The server's other processes rename and remove files at any time.
fn unless_gone<T>(result: io::Result<T>) -> io::Result<Option<T>> {
    match result {
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(None),
        result => result.map(Some),
    }
}

/// Gives `file` this length and its flushed contents, apart from the sectors that `luck` spares.
fn rewrite(file: &File, flushed: Option<File>, bytes: u64, luck: &mut Luck) -> io::Result<()> {
    let (mut old, mut new) = (Vec::with_capacity(PIECE_BYTES), Vec::with_capacity(PIECE_BYTES));
    for offset in (0..bytes).step_by(PIECE_BYTES) {
        let piece = (bytes - offset).min(PIECE_BYTES as u64);
        old.clear();
        new.clear();
        flushed
            .iter()
            .try_for_each(|flushed| flushed.take(piece).read_to_end(&mut old).map(drop))?;
        old.resize(piece as usize, 0);
        file.take(piece).read_to_end(&mut new)?;
        luck.tear(&mut old, &new);
        if old != new {
            file.write_all_at(&old, offset)?;
        }
    }
    if length(file)? == bytes { Ok(()) } else { file.set_len(bytes) }
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeMap;

    use super::*;

    struct Tree {
        image: Image,
        _home: tempfile::TempDir,
    }

    impl Tree {
        fn new() -> Self {
            let home = tempfile::tempdir().unwrap();
            let [original, data] = ["template", "data"].map(|name| home.path().join(name));
            fs::create_dir_all(original.join("base")).unwrap();
            fs::create_dir(&data).unwrap();
            for name in ["base/a", "base/b", "base/c"] {
                fs::write(original.join(name), name).unwrap();
            }
            let template = Arc::new(Template::read(&original).unwrap());
            template.restore(&data, &Account::Own).unwrap();
            Self { image: Image::create(&data, &Account::Own, &template).unwrap(), _home: home }
        }

        fn at(&self, path: &str) -> PathBuf {
            self.image.data.join(path)
        }

        fn write(&self, path: &str, text: &str) {
            fs::write(self.at(path), text).unwrap();
        }

        fn flush(&mut self, path: &str) {
            self.image.flush(path.as_ref(), &File::open(self.at(path)).unwrap()).unwrap();
        }

        fn assert_after(&mut self, loss: Loss, expected: &[(&str, &str)]) {
            self.image.lose_power(loss).unwrap();
            let files = glob::glob(self.at("**/*").to_str().unwrap()).unwrap().flatten();
            let found: BTreeMap<_, _> = files
                .filter_map(|path| Some((path.clone(), fs::read_to_string(path).ok()?)))
                .collect();
            let expected = expected.iter().map(|(path, text)| (self.at(path), text.to_string()));
            assert_eq!(found, expected.collect());
        }
    }

    #[test]
    fn files_return_to_what_was_flushed_under_the_names_that_were() {
        let mut tree = Tree::new();
        tree.write("base/a", "flushed");
        tree.flush("base/a");
        tree.write("base/a", "written and longer");
        fs::remove_file(tree.at("base/b")).unwrap();
        // On ext4 this would get the number of the file just removed.
        tree.write("base/new", "unflushed");
        fs::rename(tree.at("base/new"), tree.at("base/c")).unwrap();
        fs::create_dir_all(tree.at("slot/deep")).unwrap();
        tree.write("slot/deep/state", "kept");
        tree.flush("slot/deep/state");
        fs::rename(tree.at("slot"), tree.at("renamed")).unwrap();
        let expected = [
            ("base/a", "flushed"),
            ("base/b", "base/b"),
            ("base/c", "base/c"),
            ("slot/deep/state", "kept"),
        ];
        tree.assert_after(Loss::All, &expected);
        tree.assert_after(Loss::Random(1), &expected);
    }

    #[test]
    fn a_name_can_survive_without_its_contents() {
        for (flushes_directory, loss) in [(true, Loss::All), (false, Loss::Contents)] {
            let mut tree = Tree::new();
            tree.write("base/draft", "unflushed");
            fs::rename(tree.at("base/draft"), tree.at("base/a")).unwrap();
            fs::remove_file(tree.at("base/b")).unwrap();
            if flushes_directory {
                tree.flush("base");
            }
            tree.assert_after(loss, &[("base/a", ""), ("base/c", "base/c")]);
        }
    }

    #[test]
    fn a_second_flush_does_not_save_what_a_failed_one_lost() {
        let mut tree = Tree::new();
        tree.write("base/a", "change");
        tree.image.drop_writes("base/a".as_ref()).unwrap();
        tree.flush("base/a");
        tree.assert_after(Loss::All, &["base/a", "base/b", "base/c"].map(|name| (name, name)));
    }
}
