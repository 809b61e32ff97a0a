//! As much of a Kafka broker as it takes to refuse a password.

use std::io::{Read, Write};
use std::net::{TcpListener, TcpStream};

const SASL_HANDSHAKE: u8 = 17;
const API_VERSIONS: u8 = 18;
const SASL_AUTHENTICATE: u8 = 36;
const UNSUPPORTED_VERSION: u8 = 35;
const SASL_AUTHENTICATION_FAILED: u8 = 58;

/// Gives its address.
pub fn refuse_kafka_logins() -> String {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let address = listener.local_addr().unwrap().to_string();
    std::thread::spawn(move || {
        listener.incoming().flatten().for_each(|socket| drop(std::thread::spawn(|| serve(socket))))
    });
    address
}

fn serve(mut socket: TcpStream) -> std::io::Result<()> {
    loop {
        let mut length = [0; 4];
        socket.read_exact(&mut length)?;
        let mut request = vec![0; u32::from_be_bytes(length) as usize];
        socket.read_exact(&mut request)?;
        let (key, version, correlation) = (request[1], request[3], &request[4..8]);
        let body: &[u8] = match key {
            API_VERSIONS if version > 0 => &[0, UNSUPPORTED_VERSION, 0, 0, 0, 0],
            API_VERSIONS => &[
                0,
                0,
                0,
                0,
                0,
                3,
                0,
                SASL_HANDSHAKE,
                0,
                0,
                0,
                1,
                0,
                API_VERSIONS,
                0,
                0,
                0,
                0,
                0,
                SASL_AUTHENTICATE,
                0,
                0,
                0,
                0,
            ],
            SASL_HANDSHAKE => b"\0\0\0\0\0\x01\0\x05PLAIN",
            _ => &[0, SASL_AUTHENTICATION_FAILED, 0, 2, b'n', b'o', 0, 0, 0, 0],
        };
        socket.write_all(&[&(4 + body.len() as u32).to_be_bytes(), correlation, body].concat())?;
    }
}
