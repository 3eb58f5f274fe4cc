//! Where a process listens, and what it tells others to dial.

use std::io::ErrorKind;
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr, TcpListener, UdpSocket};

use nix::sys::resource::{Resource, getrlimit};
use socket2::{Domain, SockRef, Socket, Type};

use crate::LinkError;

/// The most addresses in a contact. It bounds a listing's size, and the handshakes that one dial starts.
pub(crate) const MAX_ADDRESSES: usize = 64;

/// A UDP socket asks for buffers that hold about 30 ms at 1 Gbit/s. The kernel silently grants less where its limit is lower.
pub(crate) const SOCKET_BUFFER: usize = 4 << 20;

/// Splits `HOST:PORT`.
pub fn split_host_port(address: &str) -> Result<(&str, u16), LinkError> {
    (address.rsplit_once(':'))
        .and_then(|(host, port)| Some((host.trim_matches(['[', ']']), port.parse().ok()?)))
        .filter(|(host, _)| !host.is_empty() && !host.contains(|c: char| c == '/' || c.is_whitespace()))
        .ok_or_else(|| {
            LinkError::Local(format!("{address:?} is not HOST:PORT; write it like \"login1:7100\""))
        })
}

/// The addresses that `HOST:PORT` stands for.
pub async fn resolve(address: &str) -> Result<Vec<SocketAddr>, LinkError> {
    match tokio::net::lookup_host(split_host_port(address)?).await {
        Ok(addresses) => Ok(addresses.collect()),
        Err(error) => Err(LinkError::Local(format!(
            "cannot look up {address:?} ({error}); check the name, or use its IP address"
        ))),
    }
}

/// Opens sockets on `interface` (a name or an address), or on all interfaces. Also returns the addresses that others
/// can dial.
pub(crate) fn bind(
    interface: Option<&str>,
    port: u16,
) -> Result<(UdpSocket, TcpListener, Vec<SocketAddr>), LinkError> {
    let own = own_addresses()?;
    let ip = choose_ip(interface, &own)?;
    let address = SocketAddr::new(ip, port);
    // The port that the system picks for UDP may be taken for TCP, so a free choice is tried several times.
    let opened = (0..if port == 0 { 32 } else { 0 })
        .find_map(|_| open(address).ok())
        .map_or_else(|| open(address), Ok);
    let (udp, tcp, port) = opened.map_err(|error| {
        let remedy = match error.kind() {
            ErrorKind::AddrInUse => "end the program that has the port, or choose another port".to_owned(),
            ErrorKind::PermissionDenied => "choose a port above 1023".to_owned(),
            _ => format!("this machine has {}", describe(&own)),
        };
        LinkError::Local(format!("cannot listen on {address} ({error}); {remedy}"))
    })?;
    let ips: Vec<IpAddr> = match ip.is_unspecified() {
        true => own.iter().map(|(_, own)| *own).filter(|own| ip.is_ipv6() || own.is_ipv4()).collect(),
        false => vec![ip],
    };
    Ok((udp, tcp, ips.into_iter().take(MAX_ADDRESSES).map(|ip| SocketAddr::new(ip, port)).collect()))
}

/// The address to bind to for `interface`. For all interfaces, it is unspecified.
pub(crate) fn own_ip(interface: Option<&str>) -> Result<IpAddr, LinkError> {
    choose_ip(interface, &own_addresses()?)
}

pub(crate) fn bind_udp(address: SocketAddr) -> std::io::Result<UdpSocket> {
    let udp = new_socket(address, Type::DGRAM)?;
    udp.set_recv_buffer_size(SOCKET_BUFFER)?;
    udp.set_send_buffer_size(SOCKET_BUFFER)?;
    udp.bind(&address.into())?;
    Ok(udp.into())
}

/// A socket that can be bound to `address`. One for IPv6 takes IPv4 too.
pub(crate) fn new_socket(address: SocketAddr, kind: Type) -> std::io::Result<Socket> {
    let socket = Socket::new(Domain::for_address(address), kind, None)?;
    if address.is_ipv6() {
        socket.set_only_v6(false)?;
    }
    Ok(socket)
}

/// How many file descriptors may go to one kind of socket that only adds speed. The rest are left to the host program.
pub(crate) fn descriptors_to_spare() -> usize {
    getrlimit(Resource::RLIMIT_NOFILE).map_or(0, |(limit, _)| limit as usize / 16)
}

/// The size of a socket's buffer for arriving packets. Linux reports twice what it has granted, for its own bookkeeping.
pub(crate) fn granted_buffer(socket: SockRef) -> usize {
    socket.recv_buffer_size().unwrap_or(0) / 2
}

/// Whether a socket bound to `own` can send to `target`.
pub(crate) fn can_reach(own: IpAddr, target: IpAddr) -> bool {
    let dual_stack = own == Ipv6Addr::UNSPECIFIED;
    (dual_stack || own.is_ipv4() == target.is_ipv4()) && (!own.is_loopback() || target.is_loopback())
}

fn choose_ip(interface: Option<&str>, own: &[(String, IpAddr)]) -> Result<IpAddr, LinkError> {
    match interface {
        Some(interface) => interface.parse().or_else(|_| by_name(interface, own)),
        None if own.iter().any(|(_, ip)| ip.is_ipv6()) => Ok(Ipv6Addr::UNSPECIFIED.into()),
        None => Ok(Ipv4Addr::UNSPECIFIED.into()),
    }
}

fn open(mut address: SocketAddr) -> std::io::Result<(UdpSocket, TcpListener, u16)> {
    let udp = bind_udp(address)?;
    let tcp = new_socket(address, Type::STREAM)?;
    address.set_port(udp.local_addr()?.port());
    // This lets a hub be restarted on its port at once.
    tcp.set_reuse_address(true)?;
    tcp.bind(&address.into())?;
    tcp.listen(1024)?;
    tcp.set_nonblocking(true)?;
    Ok((udp, tcp.into(), address.port()))
}

/// Interface names and addresses: IPv4 first, and loopback last within each family.
fn own_addresses() -> Result<Vec<(String, IpAddr)>, LinkError> {
    let all = if_addrs::get_if_addrs()
        .map_err(|error| LinkError::Local(format!("cannot list the interfaces: {error}")))?;
    let mut own: Vec<_> = (all.into_iter())
        .filter(|interface| interface.ip().is_ipv4() || !interface.is_link_local())
        .map(|interface| (interface.name, interface.addr.ip()))
        .collect();
    own.sort_by_key(|(_, ip)| (ip.is_ipv6(), ip.is_loopback()));
    Ok(own)
}

fn by_name(interface: &str, own: &[(String, IpAddr)]) -> Result<IpAddr, LinkError> {
    own.iter().find(|(name, _)| name == interface).map(|(_, ip)| *ip).ok_or_else(|| {
        LinkError::Local(format!(
            "there is no interface {interface:?} with an address; this machine has {}",
            describe(own)
        ))
    })
}

fn describe(own: &[(String, IpAddr)]) -> String {
    own.iter().map(|(name, ip)| format!("{name} ({ip})")).collect::<Vec<_>>().join(", ")
}
