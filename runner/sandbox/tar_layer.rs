//! Writes layers as tar. The crate's builder cannot do it: it tidies the text of links, and its way of keeping that
//! text has no long form. It also ends an archive when it is dropped, which would make one that failed look whole.

use std::io::{self, Write};

use anyhow::Context as _;
use tar::{EntryType, Header};

use crate::model::{RepoPath, Result, WorkspaceMode};
use crate::sandbox::repository::Skeleton;
use crate::sandbox::twins::twins_among;
use crate::sandbox::{Plan, guest};
use crate::snapshot::{Item, ItemKind, MODIFIED, Mode, Objects};

const BLOCK_BYTES: usize = 512;
const NAME_FIELD_BYTES: usize = 100;
const WRITING: &str = "sending a layer to the sandbox";

#[derive(Clone, Copy)]
pub struct Owner {
    uid: u32,
    gid: u32,
    pub mode: u32,
}

impl Owner {
    pub const fn root(mode: u32) -> Self {
        Self {
            uid: 0,
            gid: 0,
            mode,
        }
    }

    pub const fn guest(mode: u32) -> Self {
        Self {
            uid: guest::ID,
            gid: guest::ID,
            mode,
        }
    }

    pub fn of_captured_folder(workspace: WorkspaceMode) -> Self {
        match workspace {
            // In a sticky folder the check can add entries, and cannot remove or rename root's.
            WorkspaceMode::ReadOnly => Self {
                uid: 0,
                gid: guest::ID,
                mode: 0o1775,
            },
            WorkspaceMode::Overlay => Self::guest(0o755),
        }
    }

    fn of_captured_file(workspace: WorkspaceMode, mode: Mode) -> Self {
        match workspace {
            WorkspaceMode::ReadOnly => Self::root(mode.permissions()),
            WorkspaceMode::Overlay => Self::guest(mode.permissions()),
        }
    }
}

pub struct TarWriter<W>(pub W);

impl<W: Write> TarWriter<W> {
    pub fn folder(&mut self, path: &str, owner: Owner) -> Result<()> {
        self.entry(path.as_bytes(), EntryType::Directory, owner, b"")
    }

    pub fn file(&mut self, path: &str, text: impl AsRef<[u8]>) -> Result<()> {
        self.entry(
            path.as_bytes(),
            EntryType::Regular,
            Owner::root(0o644),
            text.as_ref(),
        )
    }

    /// The items as the folder `root`.
    pub fn tree(
        &mut self,
        root: &str,
        items: &[Item],
        objects: &Objects,
        workspace: WorkspaceMode,
    ) -> Result<()> {
        self.folder(root, Owner::of_captured_folder(workspace))?;
        self.items(root, items, objects, workspace)
    }

    /// The same, with a hard link for each second name.
    pub fn linked_tree(
        &mut self,
        root: &str,
        items: &[Item],
        objects: &Objects,
        workspace: WorkspaceMode,
    ) -> Result<()> {
        self.folder(root, Owner::of_captured_folder(workspace))?;
        let twins = twins_among(items);
        let within = |path: &RepoPath| [root.as_bytes(), b"/", path.as_bytes()].concat();
        for item in items {
            // An engine gives the file the link's owner and time.
            let owner = Owner::of_captured_file(workspace, Mode::Executable);
            match twins.get(&item.path).zip(item.modified) {
                Some((first, modified)) => self
                    .header(
                        &within(&item.path),
                        EntryType::Link,
                        owner,
                        0,
                        modified,
                        &within(first),
                    )
                    .context(WRITING)?,
                None => self.items(root, std::slice::from_ref(item), objects, workspace)?,
            }
        }
        Ok(())
    }

    /// The same, for a `root` that is already there.
    pub fn items(
        &mut self,
        root: &str,
        items: &[Item],
        objects: &Objects,
        workspace: WorkspaceMode,
    ) -> Result<()> {
        let folder_owner = Owner::of_captured_folder(workspace);
        for item in items {
            let path = [root.as_bytes(), b"/", item.path.as_bytes()].concat();
            match item.kind {
                ItemKind::Folder => self.entry(&path, EntryType::Directory, folder_owner, b"")?,
                ItemKind::Whiteout => self.entry(&path, EntryType::Char, Owner::root(0), b"")?,
                ItemKind::File(entry) => {
                    let owner = Owner::of_captured_file(workspace, entry.mode);
                    if entry.mode == Mode::Link {
                        self.entry(&path, EntryType::Symlink, owner, &objects.blob(entry.id)?)?;
                        continue;
                    }
                    let blob = objects.open_blob(entry.id)?;
                    let size = blob.size;
                    let modified = item.modified.unwrap_or_else(|| blob.modified());
                    self.header(&path, EntryType::Regular, owner, size, modified, b"")
                        .context(WRITING)?;
                    blob.copy_to(&mut self.0)?;
                    self.pad(size).context(WRITING)?;
                }
            }
        }
        Ok(())
    }

    /// Adds the made-up repository to the tree at `root`, if the plan has one. In a pod, another user may unpack it.
    pub fn repository(&mut self, root: &str, plan: &Plan) -> Result<()> {
        let Skeleton { folders, files } = Skeleton::of(plan);
        folders
            .iter()
            .try_for_each(|folder| self.folder(&format!("{root}/{folder}"), Owner::guest(0o777)))?;
        for (name, text) in files {
            let path = format!("{root}/{name}");
            self.entry(
                path.as_bytes(),
                EntryType::Regular,
                Owner::guest(0o666),
                text.as_bytes(),
            )?;
        }
        Ok(())
    }

    pub fn finish(&mut self) -> Result<()> {
        Ok(self
            .0
            .write_all(&[0; 2 * BLOCK_BYTES])
            .and_then(|()| self.0.flush())
            .context(WRITING)?)
    }

    /// `text` is a link's target, or else the content.
    fn entry(&mut self, path: &[u8], kind: EntryType, owner: Owner, text: &[u8]) -> Result<()> {
        let (link, content): (&[u8], &[u8]) = if kind.is_symlink() {
            (text, b"")
        } else {
            (b"", text)
        };
        let header = self.header(path, kind, owner, content.len() as u64, MODIFIED, link);
        Ok(header
            .and_then(|()| self.padded(content))
            .context(WRITING)?)
    }

    fn header(
        &mut self,
        path: &[u8],
        kind: EntryType,
        owner: Owner,
        size: u64,
        modified: u64,
        link: &[u8],
    ) -> io::Result<()> {
        for (text, long_kind) in [
            (link, EntryType::GNULongLink),
            (path, EntryType::GNULongName),
        ] {
            if text.len() > NAME_FIELD_BYTES {
                let text = [text, b"\0"].concat();
                let size = text.len() as u64;
                self.header(b"././@LongLink", long_kind, Owner::root(0), size, 0, b"")?;
                self.padded(&text)?;
            }
        }
        let mut header = Header::new_gnu();
        let fields = header.as_old_mut();
        fields
            .name
            .iter_mut()
            .zip(path)
            .chain(fields.linkname.iter_mut().zip(link))
            .for_each(|(to, from)| *to = *from);
        header.set_entry_type(kind);
        header.set_uid(owner.uid.into());
        header.set_gid(owner.gid.into());
        header.set_mode(owner.mode);
        header.set_size(size);
        header.set_mtime(modified);
        header.set_device_major(0)?;
        header.set_device_minor(0)?;
        header.set_cksum();
        self.0.write_all(header.as_bytes())
    }

    fn padded(&mut self, bytes: &[u8]) -> io::Result<()> {
        self.0.write_all(bytes)?;
        self.pad(bytes.len() as u64)
    }

    fn pad(&mut self, size: u64) -> io::Result<()> {
        let padding = size.next_multiple_of(BLOCK_BYTES as u64) - size;
        self.0
            .write_all(&[0; BLOCK_BYTES][..usize::try_from(padding).unwrap_or_default()])
    }
}
