//! A web server on loopback with one file, which it serves in several ways and never by range.

use std::io::{BufRead, BufReader, Write};
use std::net::TcpListener;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

pub struct Site {
    pub port: u16,
    connections: Arc<AtomicUsize>,
}

impl Site {
    pub fn start(contents: Vec<u8>) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let site = Self { port: listener.local_addr().unwrap().port(), connections: Arc::default() };
        let connections = Arc::clone(&site.connections);
        std::thread::spawn(move || {
            for mut connection in listener.incoming().flatten() {
                connections.fetch_add(1, Ordering::SeqCst);
                let lines = BufReader::new(&connection).lines().map_while(Result::ok);
                let request: Vec<_> = lines.take_while(|line| !line.is_empty()).collect();
                let (head, body) = answer(request.first().and_then(|line| line.split(' ').nth(1)), &contents);
                drop(
                    connection.write_all(
                        &[format!("HTTP/1.1 {head}\r\nConnection: close\r\n\r\n").as_bytes(), body].concat(),
                    ),
                );
            }
        });
        site
    }

    pub fn connections(&self) -> usize {
        self.connections.load(Ordering::SeqCst)
    }
}

fn answer<'a>(target: Option<&str>, contents: &'a [u8]) -> (String, &'a [u8]) {
    let measured = format!("200 OK\r\nContent-Length: {}", contents.len());
    match target.unwrap_or_default() {
        "/my%20files/o.parquet?key=hunter2" => (measured, contents),
        "/cut.parquet" => (measured, &contents[1..]),
        target if target.starts_with("/unmeasured.") => ("200 OK".into(), contents),
        target => match target.strip_prefix("/moved.parquet?") {
            Some(location) => (format!("302 Found\r\nLocation: {location}"), &[]),
            None => ("404 Not Found".into(), &[]),
        },
    }
}

impl std::fmt::Display for Site {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(formatter, "http://127.0.0.1:{}", self.port)
    }
}
