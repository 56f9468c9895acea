//! The HTTP server behind the stand-ins for Prometheus and for BMCs.

use std::io::{BufRead, BufReader, Write};
use std::net::{Ipv4Addr, TcpListener};
use std::thread;

/// Answers each request by its head, on loopback. Returns the URL.
pub fn serve(answer: impl Fn(&str) -> String + Send + 'static) -> String {
    let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).unwrap();
    let url = format!("http://{}", listener.local_addr().unwrap());
    thread::spawn(move || {
        for mut connection in listener.incoming().flatten() {
            let lines = BufReader::new(&connection).lines().map_while(Result::ok);
            let body = answer(&lines.take_while(|line| !line.is_empty()).collect::<String>());
            let head = format!("HTTP/1.1 200 OK\r\nconnection: close\r\ncontent-length: {}\r\n\r\n", body.len());
            // wattplan may have been ended meanwhile.
            let _ = connection.write_all((head + &body).as_bytes());
        }
    });
    url
}
