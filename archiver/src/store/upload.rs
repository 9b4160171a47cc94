//! Writes an object of any size in bounded memory. One that is dropped unfinished leaves nothing behind.

use std::collections::VecDeque;
use std::io::{self, Write};
use std::time::Instant;

use object_store::{MultipartUpload, ObjectStoreExt};

use super::{Store, Task, local};
use crate::error::Result;
use crate::threads::grace_period;

/// Every part but the last has exactly this size, as some stores demand.
pub(crate) const PART_BYTES: usize = 8 << 20;

/// On local disk a part is one write, from a buffer that stays in the processor's cache.
const LOCAL_PART_BYTES: usize = 512 << 10;

const PARTS_IN_FLIGHT: usize = 3;

pub(crate) struct Upload {
    store: Store,
    path: String,
    buffer: Vec<u8>,
    /// Begun once there is more than a part to write.
    multipart: Option<Box<dyn MultipartUpload>>,
    in_flight: VecDeque<Task<()>>,
}

impl Upload {
    pub fn new(store: &Store, path: &str) -> Self {
        Self { store: store.clone(), path: path.into(), buffer: vec![], multipart: None, in_flight: VecDeque::new() }
    }

    pub fn finish(mut self) -> Result<()> {
        if self.multipart.is_none() {
            return self.store.put(&self.path, std::mem::take(&mut self.buffer));
        }
        self.send_part()?;
        self.wait_until_in_flight(0)?;
        let mut multipart = self.multipart.take().expect("a part was sent");
        let completion = self.store.start(&self.path, |_, _| async move {
            let outcome = multipart.complete().await;
            if outcome.is_err() {
                drop(multipart.abort().await);
            }
            outcome
        });
        completion?.wait()?;
        self.store.make_durable(&self.path)
    }

    fn send_part(&mut self) -> Result<()> {
        let multipart = match &mut self.multipart {
            Some(multipart) => multipart,
            absent => {
                let begin =
                    self.store.start(&self.path, |objects, key| async move { objects.put_multipart(&key).await });
                absent.insert(begin?.wait()?)
            }
        };
        let part = multipart.put_part(std::mem::take(&mut self.buffer).into());
        self.in_flight.push_back(self.store.start(&self.path, |_, _| part)?);
        if !self.store.is_local() {
            return self.wait_until_in_flight(PARTS_IN_FLIGHT);
        }
        self.wait_until_in_flight(0)?;
        local::start_writing_back(&self.store.key(&self.path)?);
        Ok(())
    }

    fn wait_until_in_flight(&mut self, parts: usize) -> Result<()> {
        let excess = self.in_flight.len().saturating_sub(parts);
        self.in_flight.drain(..excess).try_for_each(Task::wait)
    }
}

impl Write for Upload {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let part_bytes = if self.store.is_local() { LOCAL_PART_BYTES } else { PART_BYTES };
        if self.buffer.len() == part_bytes {
            self.send_part().map_err(io::Error::other)?;
            self.buffer.reserve_exact(part_bytes);
        }
        let taken = bytes.len().min(part_bytes - self.buffer.len());
        self.buffer.extend_from_slice(&bytes[..taken]);
        Ok(taken)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

impl Drop for Upload {
    fn drop(&mut self) {
        self.in_flight.clear();
        if let Some(mut multipart) = self.multipart.take()
            && let Ok(task) = self.store.start(&self.path, |_, _| async move { multipart.abort().await })
        {
            task.settle(Instant::now() + grace_period());
        }
    }
}
