//! PostgreSQL's protocol over a Unix socket: sends messages, and gathers the replies into an [`Outcome`].
//!
//! An ordinary driver would convert values and hide command tags, and cannot leave a statement waiting.

use std::io::{ErrorKind, Read, Write};
use std::os::unix::net::UnixStream;
use std::path::Path;

use bytes::BytesMut;
use fallible_iterator::FallibleIterator;
use postgres_protocol::message::backend::{ErrorFields, Message};
use postgres_protocol::message::frontend;

use super::{Column, Outcome, PATIENCE, Report};

pub struct Wire {
    socket: UnixStream,
    received: BytesMut,
    /// The statement in flight, so far.
    outcome: Outcome,
    finished: bool,
    /// What to send if the server asks for `COPY` data.
    pub copy_input: Vec<u8>,
    pub backend_pid: i32,
    pub in_transaction: bool,
}

impl Wire {
    pub fn open(socket: &Path, parameters: &[(&str, &str)]) -> Result<Self, String> {
        let socket = UnixStream::connect(socket).map_err(|error| error.to_string())?;
        socket.set_read_timeout(Some(PATIENCE * 4)).unwrap();
        let mut wire = Self {
            socket,
            received: BytesMut::new(),
            outcome: Outcome::default(),
            finished: false,
            copy_input: Vec::new(),
            backend_pid: 0,
            in_transaction: false,
        };
        wire.send(|out| frontend::startup_message(parameters.iter().copied(), out).unwrap());
        wire.finish().error.map_or(Ok(wire), |error| Err(error.to_string()))
    }

    pub fn send(&mut self, write_messages: impl FnOnce(&mut BytesMut)) {
        let mut out = BytesMut::new();
        write_messages(&mut out);
        // If the server has closed the connection, the next read reports that, along with the server's reason.
        let _ = self.socket.write_all(&out);
    }

    /// Waits for the statement in flight.
    pub fn finish(&mut self) -> Outcome {
        assert!(self.receive(), "the server did not answer");
        self.finished = false;
        std::mem::take(&mut self.outcome)
    }

    /// Whether the statement in flight has ended. Does not wait.
    pub fn has_finished(&mut self) -> bool {
        self.socket.set_nonblocking(true).unwrap();
        let finished = self.receive();
        self.socket.set_nonblocking(false).unwrap();
        finished
    }

    /// Reads until the statement ends (true) or the socket has nothing more in time (false).
    fn receive(&mut self) -> bool {
        let mut chunk = [0; 16 * 1024];
        while !self.finished {
            if let Some(message) = Message::parse(&mut self.received).unwrap() {
                self.handle(message);
                continue;
            }
            match self.socket.read(&mut chunk) {
                Ok(length) if length > 0 => self.received.extend_from_slice(&chunk[..length]),
                Err(error) if error.kind() == ErrorKind::WouldBlock => return false,
                Err(error) if error.kind() == ErrorKind::Interrupted => {}
                _ => self.lose_connection(),
            }
        }
        true
    }

    fn lose_connection(&mut self) {
        self.finished = true;
        self.outcome.error.get_or_insert_with(|| Report {
            severity: "FATAL".into(),
            sqlstate: "08006".into(),
            message: "the server closed the connection".into(),
            ..Report::default()
        });
    }

    fn handle(&mut self, message: Message) {
        let outcome = &mut self.outcome;
        match message {
            Message::RowDescription(body) => {
                let columns = body.fields().map(|field| {
                    let (type_oid, type_modifier) = (field.type_oid(), field.type_modifier());
                    Ok(Column { name: field.name().into(), type_oid, type_modifier })
                });
                outcome.columns = columns.collect().unwrap();
            }
            Message::DataRow(body) => {
                let values = body.ranges().map(|range| Ok(range.map(|range| text(&body.buffer()[range]))));
                outcome.values.push(values.collect().unwrap());
            }
            Message::CommandComplete(body) => outcome.tag = body.tag().unwrap().into(),
            Message::CopyData(body) => outcome.copied.extend_from_slice(body.data()),
            Message::NoticeResponse(body) => outcome.notices.push(report(body.fields())),
            Message::ErrorResponse(body) => outcome.error = Some(report(body.fields())),
            Message::CopyInResponse(_) => {
                let input = std::mem::take(&mut self.copy_input);
                self.send(|out| {
                    frontend::CopyData::new(input.as_slice()).unwrap().write(out);
                    frontend::copy_done(out);
                });
            }
            Message::BackendKeyData(body) => self.backend_pid = body.process_id(),
            Message::ReadyForQuery(body) => (self.finished, self.in_transaction) = (true, body.status() != b'I'),
            _ => {}
        }
    }
}

impl Drop for Wire {
    fn drop(&mut self) {
        self.send(frontend::terminate);
    }
}

/// Bytes that are not UTF-8, as under another client encoding, are escaped so that they still compare exactly.
fn text(bytes: &[u8]) -> String {
    str::from_utf8(bytes).map_or_else(|_| bytes.escape_ascii().to_string(), String::from)
}

fn report(mut fields: ErrorFields) -> Report {
    let mut report = Report::default();
    while let Some(field) = fields.next().unwrap() {
        let slot = match field.type_() {
            b'V' => &mut report.severity,
            b'C' => &mut report.sqlstate,
            b'M' => &mut report.message,
            b'D' => &mut report.detail,
            b'H' => &mut report.hint,
            b'n' => &mut report.constraint,
            _ => continue,
        };
        *slot = text(field.value_bytes());
    }
    report
}
