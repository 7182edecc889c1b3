//! Network addresses as users write them.

use std::fmt;
use std::io;
use std::net::{IpAddr, SocketAddr, TcpListener, ToSocketAddrs};
use std::str::FromStr;
use std::time::Duration;

/// A resolver waits 5 s for each name server that is down, and may have several to try.
const LONGEST_LOOKUP: Duration = Duration::from_secs(30);

#[derive(Debug, thiserror::Error)]
pub enum LookupError {
    #[error("cannot find the host: {0}")]
    Failed(#[from] io::Error),
    #[error("cannot find the host: no name server answered in {} s", LONGEST_LOOKUP.as_secs())]
    TimedOut,
}

/// `host:port`, `[ipv6]:port`, a host alone, or a port alone on this machine.
#[derive(Clone, Debug, PartialEq)]
pub struct Address {
    host: String,
    port: Option<u16>,
}

impl Address {
    /// The same, with `port` if the user gave none.
    pub fn or_port(self, port: u16) -> Self {
        Self { port: self.port.or(Some(port)), ..self }
    }

    pub fn host(&self) -> &str {
        &self.host
    }

    /// Blocks if the host is a name.
    pub fn resolve(&self) -> Result<Vec<SocketAddr>, LookupError> {
        Ok(self.parts().to_socket_addrs()?.collect())
    }

    /// As `resolve`, for the actors' thread, which must not block.
    pub(super) async fn look_up(&self) -> Result<Vec<SocketAddr>, LookupError> {
        let lookup = tokio::time::timeout(LONGEST_LOOKUP, tokio::net::lookup_host(self.parts()));
        Ok(lookup.await.map_err(|_| LookupError::TimedOut)??.collect())
    }

    fn parts(&self) -> (&str, u16) {
        (&self.host, self.port.unwrap_or(0))
    }

    pub fn bind(&self) -> io::Result<TcpListener> {
        let found = self.resolve().map_err(|error| io::Error::other(format!("cannot listen on {self}: {error}")))?;
        let listener = TcpListener::bind(&found[..]).map_err(|error| {
            let advice = if error.kind() == io::ErrorKind::AddrInUse {
                "; stop what is using it, or choose another --listen"
            } else {
                ""
            };
            io::Error::new(error.kind(), format!("cannot listen on {self}: {error}{advice}"))
        })?;
        // The standard library's backlog of 128 is too short when hundreds of nodes start together.
        rustix::net::listen(&listener, 4096)?;
        listener.set_nonblocking(true)?;
        Ok(listener)
    }
}

impl From<SocketAddr> for Address {
    fn from(address: SocketAddr) -> Self {
        Self { host: address.ip().to_string(), port: Some(address.port()) }
    }
}

impl FromStr for Address {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        const ALLOWED: &str = "expected HOST:PORT, such as lab-1:7105 or [::1]:7105";
        if let Ok(address) = text.parse::<SocketAddr>() {
            return Ok(address.into());
        }
        if let Ok(ip) = text.trim_start_matches('[').trim_end_matches(']').parse::<IpAddr>() {
            return Ok(Self { host: ip.to_string(), port: None });
        }
        let (host, port) = match text.split_once(':') {
            Some((host, port)) => (host, Some(port)),
            None if text.bytes().all(|byte| byte.is_ascii_digit()) => ("127.0.0.1", Some(text)),
            None => (text, None),
        };
        if host.is_empty() || !host.bytes().all(|byte| byte.is_ascii_alphanumeric() || b".-_".contains(&byte)) {
            return Err(ALLOWED);
        }
        Ok(Self { host: host.into(), port: port.map(str::parse).transpose().map_err(|_| ALLOWED)? })
    }
}

impl fmt::Display for Address {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        if self.host.contains(':') { write!(f, "[{}]", self.host) } else { f.write_str(&self.host) }?;
        self.port.map_or(Ok(()), |port| write!(f, ":{port}"))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_host_or_a_port_can_be_left_out() {
        let full = |text: &str| text.parse::<Address>().map(|address| address.or_port(7).to_string()).ok();
        let read = ["lab-1:9", "lab-1", "9", "::1", "[::1]", "[::1]:9", "0.0.0.0"].map(|text| full(text).unwrap());
        assert_eq!(read, ["lab-1:9", "lab-1:7", "127.0.0.1:9", "[::1]:7", "[::1]:7", "[::1]:9", "0.0.0.0:7"]);
        assert_eq!(["", ":9", "lab:70000", "http://lab", "a b"].map(full), [const { None }; 5]);
    }
}
