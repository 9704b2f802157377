//! Connections between nodes: TCP with TLS 1.3, in which each end knows the other's certificate.
//!
//! Every listener has keys of its own. Workers get theirs in the environment, with a secret that
//! is their launch's alone, and which they send first.

use std::collections::VecDeque;
use std::error::Error;
use std::io;
use std::net::{Ipv4Addr, SocketAddr, ToSocketAddrs};
use std::os::fd::{AsFd, BorrowedFd};
use std::os::unix::net::UnixStream;
use std::sync::Arc;
use std::time::{Duration, Instant};

use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::{TcpListener, TcpSocket, TcpStream};
use tokio::task::{AbortHandle, JoinSet};
use tokio_rustls::rustls::pki_types::{CertificateDer, PrivatePkcs8KeyDer};
use tokio_rustls::rustls::server::WebPkiClientVerifier;
use tokio_rustls::rustls::{ClientConfig, RootCertStore, ServerConfig, crypto};
use tokio_rustls::{TlsAcceptor, TlsConnector, client, server};

use crate::os::tcp;

type Result<T> = std::result::Result<T, Box<dyn Error + Send + Sync>>;

/// The random number by which a listener knows the peers of one launch or one job.
pub(crate) type Secret = u128;

pub(crate) const KEYS_VARIABLE: &str = "WASMPI_KEYS";
/// The name in both certificates. It is never looked up.
const NAME: &str = "wasmpi.invalid";
/// How many unfinished handshakes are kept beyond those of the ranks. Past that the oldest is
/// dropped.
const SPARE_HANDSHAKES: usize = 256;
/// The time between attempts at the driver's addresses, and then the time for all of them.
const STAGGER: Duration = Duration::from_millis(250);
const DIAL_LIMIT: Duration = Duration::from_secs(30);
/// The time between a worker's looks at whether its driver's machine answers.
const WATCH_INTERVAL: Duration = Duration::from_millis(200);

#[allow(
    deprecated,
    reason = "the alternative adds post-quantum ciphers, and minutes of C to every build"
)]
fn provider() -> Arc<crypto::CryptoProvider> {
    // The driver shakes hands with every rank, and the default's P-384 takes milliseconds each time.
    let kx_groups = vec![crypto::ring::kx_group::X25519];
    Arc::new(crypto::CryptoProvider { kx_groups, ..crypto::ring::default_provider() })
}

fn trusting(certificate: &[u8]) -> Result<RootCertStore> {
    let mut roots = RootCertStore::empty();
    roots.add(CertificateDer::from(certificate))?;
    Ok(roots)
}

pub(crate) struct TlsListener {
    socket: TcpListener,
    acceptor: TlsAcceptor,
    handshakes: JoinSet<io::Result<(Secret, server::TlsStream<TcpStream>)>>,
    oldest_first: VecDeque<AbortHandle>,
    ranks: usize,
    /// Where workers may find it, between commas.
    pub(crate) addresses: String,
    worker_keys: String,
}

impl TlsListener {
    /// Listens at `HOST` or `HOST:PORT`. The default is any port of every IPv4 interface.
    pub(crate) fn bind(address: Option<&str>, ranks: u32) -> Result<Self> {
        let address = match address {
            None => SocketAddr::from((Ipv4Addr::UNSPECIFIED, 0)),
            Some(text) => text
                .to_socket_addrs()
                .or_else(|_| (text, 0).to_socket_addrs())?
                .next()
                .ok_or("it has no address")?,
        };
        let socket = if address.is_ipv4() { TcpSocket::new_v4() } else { TcpSocket::new_v6() }?;
        socket.set_reuseaddr(true)?;
        socket.bind(address)?;
        let socket = socket.listen(4096)?;
        let bound = socket.local_addr()?;
        let addresses = if bound.ip().is_unspecified() {
            let interfaces = if_addrs::get_if_addrs()?
                .into_iter()
                .filter(|i| !i.is_loopback() && i.ip().is_ipv4() == bound.is_ipv4());
            let numeric = interfaces
                .map(|interface| SocketAddr::new(interface.ip(), bound.port()).to_string());
            // The name first: it leads to the network that the site means nodes to use.
            [format!("{}:{}", crate::os::machine::host_name(), bound.port())]
                .into_iter()
                .chain(numeric)
                .collect()
        } else {
            vec![bound.to_string()]
        };

        let identity = || rcgen::generate_simple_self_signed([NAME.to_owned()]);
        let driver = identity()?;
        let worker = identity()?;
        let provider = provider();
        let workers = WebPkiClientVerifier::builder_with_provider(
            trusting(worker.cert.der())?.into(),
            provider.clone(),
        );
        let config = ServerConfig::builder_with_provider(provider)
            .with_safe_default_protocol_versions()?
            .with_client_cert_verifier(workers.build()?)
            .with_single_cert(
                vec![driver.cert.der().clone()],
                PrivatePkcs8KeyDer::from(driver.signing_key.serialize_der()).into(),
            )?;
        let keys: [&[u8]; 3] =
            [driver.cert.der(), worker.cert.der(), worker.signing_key.serialized_der()];
        Ok(Self {
            socket,
            acceptor: Arc::new(config).into(),
            handshakes: JoinSet::new(),
            oldest_first: VecDeque::new(),
            ranks: ranks as usize,
            addresses: addresses.join(","),
            worker_keys: keys.map(hex::encode).join("."),
        })
    }

    /// What the holders of a secret need to [`connect`].
    pub(crate) fn keys_for(&self, secret: Secret) -> String {
        format!("{}.{}", self.worker_keys, hex::encode(secret.to_be_bytes()))
    }

    /// The next peer that has the key, and its secret. Handshakes run side by side, so a stranger
    /// delays nobody.
    pub(crate) async fn accept(&mut self) -> io::Result<(Secret, server::TlsStream<TcpStream>)> {
        loop {
            let accepted = tokio::select! {
                biased;
                Some(shaken) = self.handshakes.join_next() => match shaken {
                    Ok(Ok(stream)) => return Ok(stream),
                    _ => continue,
                },
                accepted = self.socket.accept() => accepted,
            };
            self.oldest_first.retain(|handshake| !handshake.is_finished());
            if accepted.is_err() || self.oldest_first.len() >= self.ranks + SPARE_HANDSHAKES {
                match (self.oldest_first.pop_front(), &accepted) {
                    (Some(oldest), _) => oldest.abort(),
                    (None, Err(error)) if error.raw_os_error() == Some(libc::EMFILE) => {
                        return Err(io::Error::from_raw_os_error(libc::EMFILE));
                    }
                    (None, _) => {}
                }
                tokio::task::yield_now().await;
            }
            if let Ok((stream, _)) = accepted {
                let _ = stream.set_nodelay(true);
                let handshake = self.acceptor.accept(stream);
                self.oldest_first.push_back(self.handshakes.spawn(async move {
                    let mut stream = handshake.await?;
                    Ok((stream.read_u128().await?, stream))
                }));
            }
        }
    }
}

/// Connects a worker to its driver.
pub async fn connect(addresses: &str, keys: &str) -> Result<client::TlsStream<TcpStream>> {
    let keys: Vec<_> = keys.split('.').map(hex::decode).collect::<std::result::Result<_, _>>()?;
    let [driver, certificate, key, secret] =
        <[_; 4]>::try_from(keys).map_err(|_| "the keys are malformed")?;
    let config = ClientConfig::builder_with_provider(provider())
        .with_safe_default_protocol_versions()?
        .with_root_certificates(trusting(&driver)?)
        .with_client_auth_cert(vec![certificate.into()], PrivatePkcs8KeyDer::from(key).into())?;
    let mut stream = first_to_answer(addresses, Arc::new(config).into()).await?;
    stream.write_all(&secret).await?;
    stream.flush().await?;
    Ok(stream)
}

/// Connects a worker to its driver, and gives a local socket that a thread keeps joined to that.
/// The thread hangs up if the driver's machine has not answered for as long as `patience`.
pub(crate) fn dial(addresses: &str, keys: &str, patience: Duration) -> Result<UnixStream> {
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
    let connected = runtime
        .block_on(async { tokio::time::timeout(DIAL_LIMIT, connect(addresses, keys)).await });
    let mut remote = match connected {
        Ok(Ok(remote)) => remote,
        failed => {
            // A name that is still being looked up must not hold this up.
            runtime.shutdown_background();
            return Err(failed?.err().unwrap_or_else(|| "no answer".into()));
        }
    };
    let socket = remote.get_ref().0.as_fd().try_clone_to_owned()?;
    let (ours, theirs) = UnixStream::pair()?;
    theirs.set_nonblocking(true)?;
    std::thread::Builder::new().name("wasmpi-tls".into()).spawn(move || {
        runtime.block_on(async {
            let mut local = tokio::net::UnixStream::from_std(theirs)?;
            let copying = tokio::io::copy_bidirectional_with_sizes(
                &mut local,
                &mut remote,
                64 << 10,
                64 << 10,
            );
            tokio::select! {
                copied = copying => copied.map(drop),
                () = until_unanswered(socket.as_fd(), patience) => Ok(()),
            }
        })
    })?;
    Ok(ours)
}

/// Completes once what is sent on a socket has gone unacknowledged for so long. The rank's
/// heartbeats see to it that something always is sent.
async fn until_unanswered(socket: BorrowedFd<'_>, patience: Duration) {
    let mut silence = Duration::ZERO;
    while silence < patience {
        let before = Instant::now();
        tokio::time::sleep(WATCH_INTERVAL).await;
        silence = match tcp::is_unanswered_for(socket, WATCH_INTERVAL) {
            // Any more is time for which this process was suspended.
            true => silence + before.elapsed().min(2 * WATCH_INTERVAL),
            false => Duration::ZERO,
        };
    }
}

async fn first_to_answer(
    addresses: &str,
    connector: TlsConnector,
) -> Result<client::TlsStream<TcpStream>> {
    let mut attempts: JoinSet<Result<_>> = JoinSet::new();
    for (turn, address) in (0..).zip(addresses.split(',').map(String::from)) {
        let connector = connector.clone();
        attempts.spawn(async move {
            tokio::time::sleep(STAGGER * turn).await;
            loop {
                let stream = TcpStream::connect(&address).await?;
                stream.set_nodelay(true)?;
                rustix::net::sockopt::set_socket_keepalive(&stream, true)?;
                match connector.connect(NAME.try_into()?, stream).await {
                    // Not a wrong certificate: strangers may have crowded this handshake out.
                    Err(error) if error.kind() != io::ErrorKind::InvalidData => {
                        tokio::time::sleep(STAGGER).await
                    }
                    shaken => return Ok(shaken?),
                }
            }
        });
    }
    let mut failure = "there is no address".into();
    while let Some(attempt) = attempts.join_next().await {
        match attempt? {
            Ok(stream) => return Ok(stream),
            Err(error) => failure = error,
        }
    }
    Err(failure)
}

#[cfg(test)]
mod tests {
    use std::io::{Read, Write};

    use super::*;

    #[tokio::test]
    async fn only_the_holder_of_the_keys_gets_through_and_strangers_delay_nobody() {
        let [mut ours, other] = [(); 2].map(|()| TlsListener::bind(Some("127.0.0.1"), 1).unwrap());
        let address = ours.addresses.clone();
        let keys = ours.keys_for(7);
        let other_keys = other.keys_for(7);
        let dial = |address: &str, keys: &str| dial(address, keys, DIAL_LIMIT);
        let peers = std::thread::spawn(move || {
            let connect = || std::net::TcpStream::connect(&address).unwrap();
            let silent: Vec<_> = (0..SPARE_HANDSHAKES + 20).map(|_| connect()).collect();
            let mut garbage = connect();
            let mut answer = Vec::new();
            garbage.write_all(b"GET / HTTP/1.0\r\n\r\n").unwrap();
            let _ = garbage.read_to_end(&mut answer);
            assert!(answer.len() <= 7, "more than a TLS alert");

            assert!(
                dial(&address, &other_keys).is_err(),
                "a worker must refuse a driver that is not its own"
            );
            let mixed = format!(
                "{}.{}",
                keys.split_once('.').unwrap().0,
                other_keys.split_once('.').unwrap().1
            );
            if let Ok(mut impostor) = dial(&address, &mixed) {
                let _ = impostor.write_all(b"x");
                assert_eq!(impostor.read(&mut [0]).unwrap_or(0), 0);
            }
            let mut worker = dial(&address, &keys).unwrap();
            worker.write_all(b"w").unwrap();
            (silent, worker)
        });
        let (secret, mut accepted) =
            tokio::time::timeout(Duration::from_secs(60), ours.accept()).await.unwrap().unwrap();
        assert_eq!((secret, accepted.read_u8().await.unwrap()), (7, b'w'));
        peers.join().unwrap();
    }
}
