//! The journal's tables. SQLite notices damage to its own structure but not to our values, so each row
//! has a checksum.

use std::collections::BTreeMap;
use std::fs::File;
use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use rusqlite::config::DbConfig;
use rusqlite::{Connection, ErrorCode, Row, TransactionBehavior, params};

use super::witness::Witness;
use super::{format, version1};
use crate::messages::mapreduce::JobId;
use crate::store::records::{EndedJob, Entry};
use crate::work::path::{BytePath, shown};

const FORMAT: i64 = 2;

/// A job has no `body` while it is open. Entries that belong to no job are waiting to be deleted.
const SCHEMA: &str = "
    CREATE TABLE jobs (job INTEGER PRIMARY KEY, is_settled INTEGER NOT NULL DEFAULT 0, crc INTEGER, body BLOB);
    CREATE TABLE job_entries (id INTEGER PRIMARY KEY, job INTEGER NOT NULL, crc INTEGER NOT NULL, body BLOB NOT NULL);
    CREATE INDEX entries_by_job ON job_entries (job);
    CREATE TABLE promises (count INTEGER NOT NULL);
    INSERT INTO promises VALUES (0);
    PRAGMA user_version = 2;";

/// Few enough not to keep other writes waiting.
const DELETED_AT_ONCE: usize = 32;

#[derive(Debug, thiserror::Error)]
pub enum JournalError {
    #[error("the journal {0} is in use; is another server running with this address?")]
    InUse(BytePath),
    #[error("the journal {0} is damaged ({1}); move it away to start without its jobs")]
    Damaged(BytePath, String),
    #[error(
        "the journal {journal} is damaged: it has lost the last {lost} of the jobs and retries that it accepted, \
         with its write-ahead log; remove {witness} to start with the rest"
    )]
    Incomplete { journal: BytePath, lost: u64, witness: BytePath },
    #[error("the journal {0} has format {1}, and this version reads format {FORMAT}; upgrade Evenkeel")]
    Newer(BytePath, i64),
    #[error("cannot use the journal {0}: {1}")]
    Unusable(BytePath, String),
}

/// What went wrong, before it is known with which journal.
#[derive(Debug, thiserror::Error)]
enum Trouble {
    #[error(transparent)]
    Sqlite(#[from] rusqlite::Error),
    #[error(transparent)]
    Io(#[from] io::Error),
    #[error("job {0} does not read back")]
    Unreadable(JobId),
}

/// What the journal's promises must survive.
#[derive(Clone, Copy, PartialEq)]
pub enum Durability {
    Crash,
    PowerCut,
}

pub enum Change {
    Open,
    Append(Vec<u8>),
    /// A client is about to be told that the job, or its retry, is safe.
    Promise,
    End(Vec<u8>),
    /// The ended job's result would survive a power cut.
    Settle,
    Reopen,
    Forget,
}

impl Change {
    pub fn append(entries: &[Entry]) -> Self {
        Self::Append(format::write_entries(entries))
    }

    pub fn end(job: &EndedJob) -> Self {
        Self::End(format::write_end(job))
    }
}

/// A job's end, if it has one, and whether that is settled.
pub type Listed = (JobId, Option<EndedJob>, bool);

pub struct Journal {
    connection: Connection,
    path: PathBuf,
    witness: Option<Witness>,
}

impl Journal {
    /// Creates or migrates it if need be. One that is refused is left as it was.
    pub fn open(path: &Path, durability: Durability) -> Result<Self, JournalError> {
        // One that was moved away is a fresh start, but not one that was cut to nothing.
        let is_new = !path.exists();
        let connection = Connection::open(path).map_err(|error| explain(path, error.into()))?;
        let mut journal = Self { connection, path: path.into(), witness: None };
        let (format, verdict) = journal.examine(durability).map_err(|trouble| explain(path, trouble))?;
        if format > FORMAT {
            return Err(JournalError::Newer(shown(path), format));
        } else if verdict != "ok" {
            return Err(JournalError::Damaged(shown(path), verdict));
        }
        let promises =
            if format == FORMAT { journal.promises().map_err(|trouble| explain(path, trouble))? } else { 0 };
        let lost = if is_new { 0 } else { Witness::read(path).saturating_sub(promises) };
        if lost > 0 {
            return Err(JournalError::Incomplete { journal: shown(path), lost, witness: shown(Witness::path(path)) });
        }
        journal.prepare(format, durability).map_err(|trouble| explain(path, trouble))?;
        Ok(journal)
    }

    /// Locks it. Returns its format, and SQLite's verdict on it.
    fn examine(&mut self, durability: Durability) -> Result<(i64, String), Trouble> {
        let connection = &mut self.connection;
        connection.set_db_config(DbConfig::SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE, true)?;
        connection.busy_timeout(std::time::Duration::ZERO)?;
        // With exclusive locking the write-ahead log needs no shared memory, which NFS lacks.
        connection.pragma_update(None, "locking_mode", "EXCLUSIVE")?;
        connection.pragma_update(
            None,
            "synchronous",
            if durability == Durability::PowerCut { "NORMAL" } else { "OFF" },
        )?;
        let is_new = connection.query_row("PRAGMA page_count", [], |row| row.get::<_, i64>(0))? == 0;
        if is_new && durability == Durability::PowerCut {
            connection.pragma_update(None, "auto_vacuum", "FULL")?;
        }
        connection.execute_batch("PRAGMA journal_mode = WAL; PRAGMA journal_size_limit = 16777216;")?;
        let lock = connection.transaction_with_behavior(TransactionBehavior::Exclusive)?;
        let format = lock.query_row("PRAGMA user_version", [], |row| row.get(0))?;
        Ok((format, lock.query_row("PRAGMA integrity_check(1)", [], |row| row.get(0))?))
    }

    fn prepare(&mut self, format: i64, durability: Durability) -> Result<(), Trouble> {
        if format < FORMAT {
            let upgrade = self.connection.transaction()?;
            upgrade.execute_batch(SCHEMA)?;
            if format == 1 {
                migrate(&upgrade)?;
            }
            upgrade.commit()?;
        }
        if durability == Durability::PowerCut {
            self.witness = Some(Witness::new(&self.path, self.promises()?)?);
        }
        Ok(())
    }

    fn promises(&self) -> Result<u64, Trouble> {
        Ok(self.connection.prepare_cached("SELECT count FROM promises")?.query_row([], |row| row.get::<_, i64>(0))?
            as u64)
    }

    /// Folds the write-ahead log into the database, so that a stopped server's journal is one file.
    pub fn close(self) {
        let _ = self.connection.set_db_config(DbConfig::SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE, self.witness.is_none());
    }

    fn explained<T>(&self, action: impl FnOnce(&Connection) -> Result<T, Trouble>) -> Result<T, JournalError> {
        action(&self.connection).map_err(|trouble| explain(&self.path, trouble))
    }

    /// The changes take effect together, and then survive a crash.
    pub fn write(&self, changes: &[(JobId, Change)]) -> Result<(), JournalError> {
        self.explained(|connection| {
            // Refusing a job now keeps its tasks from starting.
            if let Some(witness) = &self.witness {
                witness.check_names()?;
            }
            let transaction = connection.unchecked_transaction()?;
            changes.iter().try_for_each(|(job, change)| apply(&transaction, *job, change))?;
            Ok(transaction.commit()?)
        })
    }

    /// Makes all that is written as durable as the journal was opened to be.
    pub fn confirm(&self) -> Result<(), JournalError> {
        let Some(witness) = &self.witness else { return Ok(()) };
        self.explained(|_| Ok(witness.confirm(self.promises()?)?))
    }

    /// The file that another thread can sync to the same effect, if that is ever wanted.
    pub fn log(&self) -> Option<Arc<File>> {
        self.witness.as_ref().map(Witness::log)
    }

    pub fn jobs(&self) -> Result<Vec<Listed>, JournalError> {
        self.explained(|connection| {
            let mut query = connection.prepare("SELECT job, crc, body, is_settled FROM jobs")?;
            let listed = |row: &Row| {
                let job = job_of(row)?;
                let is_open = row.get_ref(2)?.data_type() == rusqlite::types::Type::Null;
                let end = (!is_open).then(|| read(row, |body| format::read_end(job, body))).transpose()?;
                Ok((job, end, row.get(3)?))
            };
            query.query_and_then([], listed)?.collect()
        })
    }

    /// The pages of inputs come as one, where the first was.
    pub fn entries(&self, job: JobId) -> Result<Vec<Entry>, JournalError> {
        self.explained(|connection| {
            let mut query =
                connection.prepare_cached("SELECT job, crc, body FROM job_entries WHERE job = ? ORDER BY id")?;
            let (mut entries, mut inputs, mut first_page) = (Vec::new(), Vec::new(), None);
            for more in query.query_and_then([job.0 as i64], |row| read(row, format::read_entries))? {
                for entry in more? {
                    match entry {
                        Entry::Inputs(page) => {
                            first_page.get_or_insert(entries.len());
                            inputs.extend(page);
                        }
                        entry => entries.push(entry),
                    }
                }
            }
            if let Some(place) = first_page {
                entries.insert(place, Entry::Inputs(inputs));
            }
            Ok(entries)
        })
    }

    pub fn jobs_with_entries(&self) -> Result<Vec<JobId>, JournalError> {
        self.explained(|connection| {
            connection.prepare("SELECT DISTINCT job FROM job_entries")?.query_and_then([], job_of)?.collect()
        })
    }

    /// Deletes some of a job's entries, and returns whether there may be more.
    pub fn delete_some(&self, job: JobId) -> Result<bool, JournalError> {
        self.explained(|connection| {
            let delete = "DELETE FROM job_entries WHERE id IN (SELECT id FROM job_entries WHERE job = ? LIMIT ?)";
            Ok(connection.prepare_cached(delete)?.execute([job.0 as i64, DELETED_AT_ONCE as i64])? == DELETED_AT_ONCE)
        })
    }
}

fn apply(connection: &Connection, job: JobId, change: &Change) -> rusqlite::Result<()> {
    let id = job.0 as i64;
    let run = |sql| connection.prepare_cached(sql)?.execute([id]).map(drop);
    let store =
        |sql, body: &[u8]| connection.prepare_cached(sql)?.execute(params![id, checksum(job, body), body]).map(drop);
    match change {
        Change::Open => {
            run("DELETE FROM job_entries WHERE job = ?").and_then(|()| run("REPLACE INTO jobs (job) VALUES (?)"))
        }
        Change::Append(body) => store("INSERT INTO job_entries (job, crc, body) VALUES (?1, ?2, ?3)", body),
        Change::Promise => connection.prepare_cached("UPDATE promises SET count = count + 1")?.execute([]).map(drop),
        Change::End(body) => store("UPDATE jobs SET crc = ?2, body = ?3 WHERE job = ?1", body),
        Change::Settle => run("UPDATE jobs SET is_settled = 1 WHERE job = ?"),
        Change::Reopen => run("REPLACE INTO jobs (job) VALUES (?)"),
        Change::Forget => run("DELETE FROM jobs WHERE job = ?"),
    }
}

/// Moves format 1's one table into ours.
fn migrate(connection: &Connection) -> Result<(), Trouble> {
    let mut jobs = BTreeMap::<JobId, version1::Job>::new();
    let mut query = connection.prepare("SELECT job, crc, body FROM entries ORDER BY ends, id")?;
    let mut rows = query.query([])?;
    while let Some(row) = rows.next()? {
        let id = job_of(row)?;
        jobs.entry(id).or_default().read(id, body_of(row)?)?;
    }
    for (id, job) in jobs {
        let entries = job.entries.chunks(16).map(Change::append);
        let end = job.end.iter().flat_map(|end| [Change::end(end), Change::Settle]);
        for change in [Change::Open].into_iter().chain(entries).chain(end) {
            apply(connection, id, &change)?;
        }
    }
    Ok(connection.execute_batch("DROP TABLE entries")?)
}

// Each of these takes a row that starts with a job, a checksum and a body.

fn job_of(row: &Row) -> Result<JobId, Trouble> {
    Ok(JobId(row.get::<_, i64>(0)? as u64))
}

fn body_of<'a>(row: &'a Row) -> Result<&'a [u8], Trouble> {
    let (job, crc, body) = (job_of(row)?, row.get_ref(1)?.as_i64().ok(), row.get_ref(2)?.as_blob().ok());
    body.filter(|body| crc == Some(checksum(job, body).into())).ok_or(Trouble::Unreadable(job))
}

fn read<T>(row: &Row, decode: impl FnOnce(&[u8]) -> io::Result<T>) -> Result<T, Trouble> {
    decode(body_of(row)?).or(Err(Trouble::Unreadable(job_of(row)?)))
}

fn checksum(job: JobId, body: &[u8]) -> u32 {
    crc32fast::hash(body) ^ crc32fast::hash(&job.0.to_le_bytes())
}

fn explain(path: &Path, trouble: Trouble) -> JournalError {
    let code = if let Trouble::Sqlite(error) = &trouble { error.sqlite_error_code() } else { None };
    match (code, &trouble) {
        // SQLite says the same of a file system that has no locks.
        (Some(ErrorCode::DatabaseBusy), _) if lacks_locks(path) => JournalError::Unusable(
            shown(path),
            "its file system has no locks; set XDG_STATE_HOME to a local directory".into(),
        ),
        (Some(ErrorCode::DatabaseBusy), _) => JournalError::InUse(shown(path)),
        (Some(ErrorCode::DatabaseCorrupt | ErrorCode::NotADatabase), _) | (_, Trouble::Unreadable(_)) => {
            JournalError::Damaged(shown(path), trouble.to_string())
        }
        _ => JournalError::Unusable(shown(path), trouble.to_string()),
    }
}

fn lacks_locks(journal: &Path) -> bool {
    use rustix::fs::{FlockOperation, fcntl_lock};
    let probe = tempfile::tempfile_in(journal.parent().unwrap_or(journal));
    probe.is_ok_and(|file| fcntl_lock(file, FlockOperation::NonBlockingLockExclusive) == Err(rustix::io::Errno::NOLCK))
}
