//! Stands between a client and an object store on loopback, to count its traffic and to slow or break it.
//!
//! The archive's own tests include this file too, so it uses nothing else of the harness.

use std::io::{self, Read, Write};
use std::net::{Shutdown, TcpListener, TcpStream};
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, Mutex};
use std::time::Duration;

#[derive(Debug, Clone, Default, PartialEq)]
pub enum Behaviour {
    #[default]
    Forward,
    /// Holds back the start of each answer.
    Delay(Duration),
    /// Takes requests and never answers.
    Silent,
    /// The same, but only for requests whose first line has this text.
    SilentAbout(&'static str),
    /// Closes the connection instead of forwarding, this many times.
    HangUp(u32),
    /// Answers by itself, with this status and body.
    Answer(u16, String),
    /// Answers 503 by itself, this many times.
    Unavailable(u32),
    /// Forwards this many more requests and one beyond them, whose answer it withholds. Then it is silent.
    FreezeAfter(u32),
    /// Forwards writes, but closes the connection instead of answering, this many times.
    LoseWriteAnswers(u32),
    /// Closes the connection partway through every answer to a read.
    CutReadsShort,
    /// Flips a bit at the end of every part of an answer to a read.
    AlterReads,
}

#[derive(Debug, Clone, Default)]
pub struct Traffic {
    /// The first line of each request.
    pub requests: Vec<String>,
    pub bytes_received: u64,
    /// The longest chain of requests of which each began after the one before was answered.
    pub round_trips: u32,
}

#[derive(Default)]
struct State {
    behaviour: Behaviour,
    traffic: Traffic,
}

/// Lives as long as the process.
pub struct Proxy {
    port: u16,
    state: Arc<Mutex<State>>,
}

impl Proxy {
    pub fn new(store_port: u16) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let proxy = Self { port: listener.local_addr().unwrap().port(), state: Arc::default() };
        let state = Arc::clone(&proxy.state);
        std::thread::spawn(move || {
            for client in listener.incoming().flatten() {
                let (state, store) = (Arc::clone(&state), TcpStream::connect(("127.0.0.1", store_port)).unwrap());
                let (awaited, is_reading, is_ignored) = Default::default();
                std::thread::spawn(move || {
                    Connection { client, store, state, awaited, is_reading, is_ignored }.serve()
                });
            }
        });
        proxy
    }

    pub fn endpoint(&self) -> String {
        format!("http://127.0.0.1:{}", self.port)
    }

    pub fn behave(&self, behaviour: Behaviour) {
        self.state.lock().unwrap().behaviour = behaviour;
    }

    pub fn behaviour(&self) -> Behaviour {
        self.state.lock().unwrap().behaviour.clone()
    }

    /// What has passed since the last call.
    pub fn take_traffic(&self) -> Traffic {
        std::mem::take(&mut self.state.lock().unwrap().traffic)
    }
}

struct Connection {
    client: TcpStream,
    store: TcpStream,
    state: Arc<Mutex<State>>,
    /// The place in its chain of the request that has no answer yet. Clients send one request at a time.
    awaited: Mutex<Option<u32>>,
    is_reading: AtomicBool,
    is_ignored: AtomicBool,
}

impl Connection {
    fn serve(&self) {
        std::thread::scope(|scope| {
            scope.spawn(|| self.relay(&self.store, Self::pass_answer));
            self.relay(&self.client, Self::pass_request);
        });
    }

    fn relay(&self, mut source: &TcpStream, pass: impl Fn(&Self, &[u8]) -> io::Result<()>) {
        drop(source.set_nodelay(true));
        let mut buffer = vec![0; 256 << 10];
        while let Ok(length @ 1..) = source.read(&mut buffer) {
            if pass(self, &buffer[..length]).is_err() {
                break;
            }
        }
        drop((self.client.shutdown(Shutdown::Both), self.store.shutdown(Shutdown::Both)));
    }

    fn pass_request(&self, bytes: &[u8]) -> io::Result<()> {
        let mut state = self.state.lock().unwrap();
        self.awaited.lock().unwrap().get_or_insert_with(|| {
            let line = bytes.split(|&byte| byte == b'\r').next().unwrap_or_default();
            self.is_reading.store(line.starts_with(b"GET"), Relaxed);
            let line = String::from_utf8_lossy(line).into_owned();
            self.is_ignored
                .store(matches!(state.behaviour, Behaviour::SilentAbout(text) if line.contains(text)), Relaxed);
            state.traffic.requests.push(line);
            state.traffic.round_trips + 1
        });
        match &mut state.behaviour {
            Behaviour::Silent => Ok(()),
            _ if self.is_ignored.load(Relaxed) => Ok(()),
            Behaviour::HangUp(times @ 1..) => {
                *times -= 1;
                Err(io::ErrorKind::ConnectionAborted.into())
            }
            Behaviour::Answer(status, body) => self.answer(*status, body),
            Behaviour::Unavailable(times @ 1..) => {
                *times -= 1;
                self.answer(503, "")
            }
            _ => {
                drop(state);
                (&self.store).write_all(bytes)
            }
        }
    }

    fn answer(&self, status: u16, body: &str) -> io::Result<()> {
        let head = format!("HTTP/1.1 {status} -\r\nConnection: close\r\nContent-Length: {}", body.len());
        (&self.client).write_all(format!("{head}\r\n\r\n{body}").as_bytes())
    }

    fn pass_answer(&self, bytes: &[u8]) -> io::Result<()> {
        let answered = self.awaited.lock().unwrap().take();
        let behaviour = self.state.lock().unwrap().behaviour.clone();
        if let (Some(_), Behaviour::Delay(delay)) = (answered, behaviour) {
            std::thread::sleep(delay);
        }
        let (mut state, mut bytes) = (self.state.lock().unwrap(), bytes.to_vec());
        match (&mut state.behaviour, answered, self.is_reading.load(Relaxed)) {
            (behaviour @ Behaviour::FreezeAfter(0), Some(_), _) => {
                *behaviour = Behaviour::Silent;
                return Ok(());
            }
            (Behaviour::FreezeAfter(requests), Some(_), _) => *requests -= 1,
            (Behaviour::LoseWriteAnswers(times @ 1..), Some(_), false) => {
                *times -= 1;
                return Err(io::ErrorKind::ConnectionAborted.into());
            }
            (Behaviour::CutReadsShort, _, true) => {
                (&self.client).write_all(&bytes[..bytes.len() - 1])?;
                return Err(io::ErrorKind::ConnectionAborted.into());
            }
            (Behaviour::AlterReads, _, true) if !bytes.ends_with(b"\r\n\r\n") => *bytes.last_mut().unwrap() ^= 1,
            _ => {}
        }
        state.traffic.round_trips = state.traffic.round_trips.max(answered.unwrap_or(0));
        state.traffic.bytes_received += bytes.len() as u64;
        drop(state);
        (&self.client).write_all(&bytes)
    }
}
