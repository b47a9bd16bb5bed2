//! Records in the DynamoDB table. Every save is conditional on the write that was read.

use std::collections::BTreeMap;
use std::sync::Arc;

use jiff::SignedDuration;
use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::aws::Aws;
use crate::aws::table::Item;
use crate::{Error, Result};

/// The format that this release writes, and the newest that it reads.
pub const FORMAT: u32 = 1;

pub trait Record: Serialize + DeserializeOwned + Clone {
    const KIND: &'static str;
    /// How long after its last write DynamoDB may delete it.
    const KEPT: Option<SignedDuration> = None;

    /// Takes in what [`Store::note`] has added since the record was saved.
    fn take_notes(&mut self, _notes: &[String]) -> serde_json::Result<()> {
        Ok(())
    }
}

/// A record's place in the table, and what was there when it was read.
#[derive(Clone, Debug)]
pub struct Stored<T> {
    pub name: String,
    pub value: Option<T>,
    pub(crate) write: Option<String>,
}

impl<T: Record> Stored<T> {
    pub fn empty(name: &str) -> Stored<T> {
        Stored { name: name.to_owned(), value: None, write: None }
    }

    fn open(Item { name, format, write, body, notes, .. }: Item) -> Result<Stored<T>> {
        let key = format!("{} {name}", T::KIND);
        let mut value: T = decode(&key, format, &body)?;
        value.take_notes(&notes).map_err(|cause| Error::BadRecord { key, cause: cause.to_string() })?;
        Ok(Stored { name, value: Some(value), write: Some(write) })
    }
}

/// Reads a record's body.
pub fn decode<T: Record>(key: &str, format: Option<u32>, body: &str) -> Result<T> {
    let bad = |cause: String| Error::BadRecord { key: key.to_owned(), cause };
    match format {
        None => Err(bad("it has no format".into())),
        Some(format) if format > FORMAT => Err(Error::NewerRecord { key: key.to_owned(), format }),
        Some(_) => serde_json::from_str(body).map_err(|cause| bad(cause.to_string())),
    }
}

fn write_id() -> String {
    format!("{:016x}", fastrand::u64(..))
}

#[derive(Clone)]
pub struct Store {
    aws: Arc<Aws>,
    table: String,
}

impl Store {
    pub fn new(aws: Arc<Aws>, table: &str) -> Store {
        Store { aws, table: table.to_owned() }
    }

    pub async fn load<T: Record>(&self, name: &str) -> Result<Stored<T>> {
        self.aws.get_item(&self.table, T::KIND, name).await?.map_or(Ok(Stored::empty(name)), Stored::open)
    }

    pub async fn get<T: Record>(&self, name: &str) -> Result<Option<T>> {
        Ok(self.load(name).await?.value)
    }

    /// Every record of a kind whose name starts with `prefix`. One that cannot be read is an error of its
    /// own, so that a caller can hold just what it concerns.
    pub async fn load_each<T: Record>(&self, prefix: &str) -> Result<BTreeMap<String, Result<Stored<T>>>> {
        let items = self.aws.query(&self.table, T::KIND, prefix).await?;
        Ok(items.into_iter().map(|item| (item.name.clone(), Stored::open(item))).collect())
    }

    /// With those that cannot be read.
    pub async fn count<T: Record>(&self) -> Result<usize> {
        Ok(self.load_each::<T>("").await?.len())
    }

    /// For a caller that can do without those that cannot be read.
    pub async fn get_readable<T: Record>(&self) -> Result<Vec<T>> {
        Ok(self.load_each("").await?.into_values().filter_map(|stored| stored.ok()?.value).collect())
    }

    /// For a caller that needs them all.
    pub async fn get_all<T: Record>(&self, prefix: &str) -> Result<BTreeMap<String, T>> {
        let all = self.load_each(prefix).await?.into_values().collect::<Result<Vec<_>>>()?;
        Ok(all.into_iter().filter_map(|stored| Some((stored.name, stored.value?))).collect())
    }

    /// Stores `value`, unless the record has changed since it was read.
    pub async fn save<T: Record>(&self, stored: &mut Stored<T>, value: &T) -> Result<()> {
        let key = format!("{} {}", T::KIND, stored.name);
        let body =
            serde_json::to_string(value).map_err(|it| Error::BadRecord { key, cause: it.to_string() })?;
        let (write, expires) = (write_id(), T::KEPT.map(|kept| self.aws.now() + kept));
        let item = Item {
            name: stored.name.clone(),
            format: Some(FORMAT),
            write: write.clone(),
            body,
            notes: Vec::new(),
            expires,
        };
        self.aws.put_item(&self.table, T::KIND, item, stored.write.as_deref()).await?;
        (stored.value, stored.write) = (Some(value.clone()), Some(write));
        Ok(())
    }

    /// Adds to a record that exists, and returns it, in one call that cannot lose a race. Whoever read the record
    /// before must read it again to save it, with or without a `note`.
    pub async fn note<T: Record>(&self, name: &str, note: Option<String>) -> Result<Stored<T>> {
        let item = self.aws.update_item((&self.table, T::KIND, name), FORMAT, write_id(), note).await?;
        item.map_or(Ok(Stored::empty(name)), Stored::open)
    }

    /// Deletes the record, unless it has changed since it was read.
    pub async fn delete<T: Record>(&self, stored: &mut Stored<T>) -> Result<()> {
        let Some(write) = &stored.write else { return Ok(()) };
        self.aws.delete_item(&self.table, T::KIND, &stored.name, write).await?;
        (stored.value, stored.write) = (None, None);
        Ok(())
    }
}

/// Runs a pass again, from a fresh read, each time that it loses a race for a record.
pub(crate) async fn until_no_conflict<T>(mut pass: impl AsyncFnMut() -> Result<T>) -> Result<T> {
    for _ in 0..7 {
        match Box::pin(pass()).await {
            Err(Error::Conflict(_)) => {}
            result => return result,
        }
    }
    Box::pin(pass()).await
}

/// The same for a pass over one record. The first try starts from `read`, if that is at hand.
pub(crate) async fn with_record<T: Record>(
    store: &Store,
    name: &str,
    mut read: Option<Stored<T>>,
    mut pass: impl AsyncFnMut(Stored<T>) -> Result<()>,
) -> Result<()> {
    until_no_conflict(async || {
        let stored = match read.take() {
            Some(stored) => stored,
            None => store.load(name).await?,
        };
        pass(stored).await
    })
    .await
}
