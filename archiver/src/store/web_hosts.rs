//! Which web servers a user may have the server fetch from.
//!
//! A URL is judged twice, at every redirect: by its host as written, and if that is a name, by the very addresses that
//! are then connected to. So no answer of a name server leads into the server's own network.

use std::net::{IpAddr, Ipv4Addr, Ipv6Addr};

use url::{Host, Url};

/// From IANA's registries of special-purpose addresses, with the length of each prefix.
const INTERNAL_V4: [([u8; 4], u32); 15] = [
    ([0, 0, 0, 0], 8),
    ([10, 0, 0, 0], 8),
    ([100, 64, 0, 0], 10),
    ([127, 0, 0, 0], 8),
    ([168, 63, 129, 16], 32), // Not in the registry: in Azure, every machine's own host.
    ([169, 254, 0, 0], 16),
    ([172, 16, 0, 0], 12),
    ([192, 0, 0, 0], 24),
    ([192, 0, 2, 0], 24),
    ([192, 88, 99, 0], 24),
    ([192, 168, 0, 0], 16),
    ([198, 18, 0, 0], 15),
    ([198, 51, 100, 0], 24),
    ([203, 0, 113, 0], 24),
    ([224, 0, 0, 0], 3),
];
const GLOBAL_V6: ([u16; 2], u32) = ([0x2000, 0], 3);
const INTERNAL_V6: [([u16; 2], u32); 4] =
    [([0x2001, 0], 23), ([0x2001, 0xdb8], 32), ([0x2002, 0], 16), ([0x3fff, 0], 20)];

#[derive(Debug, Clone)]
pub enum WebHosts {
    Any,
    /// Those with public addresses, and the listed ones, each on one port or on all.
    PublicAnd(Vec<(Host, Option<u16>)>),
}

impl WebHosts {
    /// Takes `host` and `host:port`, separated by commas. An error is the entry that is neither.
    pub fn public_and(list: &str) -> Result<Self, &str> {
        let parse = |entry: &str| match entry.rsplit_once(':').filter(|_| !entry.ends_with(']')) {
            Some((host, port)) => Some((Host::parse(host).ok()?, Some(port.parse().ok()?))),
            None => Some((Host::parse(entry).ok()?, None)),
        };
        let entries = list.split(',').map(str::trim).filter(|entry| !entry.is_empty());
        entries.map(|entry| parse(entry).ok_or(entry)).collect::<Result<_, _>>().map(Self::PublicAnd)
    }

    /// A name that passes has yet to pass [`Self::admits_address`].
    pub fn admits_url(&self, url: &Url) -> bool {
        let Self::PublicAnd(listed) = self else { return true };
        let Some(host) = url.host().map(|host| host.to_owned()) else { return false };
        let mut ports = listed.iter().filter(|(listed, _)| *listed == host).map(|(_, port)| *port).peekable();
        match host {
            _ if ports.peek().is_some() => ports.any(|port| port.is_none() || port == url.port_or_known_default()),
            Host::Domain(_) => true,
            Host::Ipv4(address) => is_public(address.into()),
            Host::Ipv6(address) => is_public(address.into()),
        }
    }

    /// For an address that `name` resolves to.
    pub fn admits_address(&self, name: &str, address: IpAddr) -> bool {
        let Self::PublicAnd(listed) = self else { return true };
        is_public(address) || listed.iter().any(|(host, _)| *host == Host::Domain(name))
    }
}

fn is_public(address: IpAddr) -> bool {
    match address.to_canonical() {
        IpAddr::V4(address) => {
            let holds = |(start, length): &([u8; 4], u32)| {
                (address.to_bits() ^ u32::from_be_bytes(*start)).leading_zeros() >= *length
            };
            !INTERNAL_V4.iter().any(holds)
        }
        // NAT64 passes these on to the IPv4 address at their end.
        IpAddr::V6(address) if matches!(address.segments(), [0x64, 0xff9b, 0, 0, 0, 0, ..]) => {
            is_public(Ipv4Addr::from_bits(address.to_bits() as u32).into())
        }
        IpAddr::V6(address) => {
            let holds = |&([first, second], length): &([u16; 2], u32)| {
                (address.to_bits() ^ Ipv6Addr::new(first, second, 0, 0, 0, 0, 0, 0).to_bits()).leading_zeros() >= length
            };
            holds(&GLOBAL_V6) && !INTERNAL_V6.iter().any(holds)
        }
    }
}
