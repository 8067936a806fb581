//! Reading the text of an address. Nothing here asks the system.

use core::net::{Ipv4Addr, Ipv6Addr, SocketAddr, SocketAddrV6};

use crate::sched::sys::{Errno, Result};

pub(super) enum Spelling<'a> {
    /// What follows `unix:`.
    Unix(&'a [u8]),
    Internet(Host<'a>, Port<'a>),
}

pub(super) enum Host<'a> {
    /// Empty, or `*`.
    Any,
    /// Its port is 0. It is not an `IpAddr`, since that has no room for an IPv6 scope.
    Number(SocketAddr),
    /// For the resolver: a name, or an IPv6 address with the name of an interface.
    Name(&'a str),
}

pub(super) enum Port<'a> {
    Number(u16),
    Service(&'a str),
}

/// White space, and the invisible characters that come with text from an editor or a web page.
fn is_blank(character: char) -> bool {
    character.is_whitespace() || matches!(character, '\u{200b}' | '\u{feff}')
}

pub(super) fn parse(text: &[u8]) -> Result<Spelling<'_>> {
    // A path need not be UTF-8, and may end in a space.
    let start = text.utf8_chunks().next().map_or("", |chunk| chunk.valid());
    let text = &text[start.len() - start.trim_start_matches(is_blank).len()..];
    if let Some((prefix, path)) = text.split_at_checked("unix:".len())
        && prefix.eq_ignore_ascii_case(b"unix:")
    {
        return Ok(Spelling::Unix(path));
    }
    let internet = || {
        let (host, port) =
            str::from_utf8(text).ok()?.trim_end_matches(is_blank).rsplit_once(':')?;
        Some(Spelling::Internet(parse_host(host)?, parse_port(port)?))
    };
    internet().ok_or(Errno::INVAL)
}

fn is_decimal(text: &str) -> bool {
    !text.is_empty() && text.bytes().all(|byte| byte.is_ascii_digit())
}

fn parse_port(text: &str) -> Option<Port<'_>> {
    if is_decimal(text) {
        return text.parse().ok().map(Port::Number);
    }
    let is_service = text.bytes().any(|byte| byte.is_ascii_alphabetic())
        && text.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-_".contains(&byte));
    is_service.then_some(Port::Service(text))
}

fn parse_host(text: &str) -> Option<Host<'_>> {
    if text.is_empty() || text == "*" {
        Some(Host::Any)
    } else if let Some(inside) = text.strip_prefix('[') {
        parse_ipv6(inside.strip_suffix(']')?)
    } else if text.split('.').all(|part| is_decimal(part) || hexadecimal_digits(part).is_some()) {
        parse_ipv4(text).map(|ip| Host::Number((ip, 0).into()))
    } else {
        could_be_name(text).then_some(Host::Name(text))
    }
}

/// Names in a hosts file follow no standard, so this refuses only what shows a mistake: a space,
/// quotes, a list, a pattern, or the other parts of a URL.
fn could_be_name(text: &str) -> bool {
    let is_foreign =
        |it: char| is_blank(it) || it.is_control() || "/\\:@?#%[]<>\"',;=*".contains(it);
    !text.is_empty() && !text.contains(is_foreign)
}

fn parse_ipv6(text: &str) -> Option<Host<'_>> {
    let (ip, zone) = text.split_once('%').unwrap_or((text, "0"));
    let ip: Ipv6Addr = ip.parse().ok()?;
    if !is_decimal(zone) {
        return could_be_name(zone).then_some(Host::Name(text));
    }
    Some(Host::Number(SocketAddrV6::new(ip, 0, 0, zone.parse().ok()?).into()))
}

fn hexadecimal_digits(text: &str) -> Option<&str> {
    let digits = text.strip_prefix("0x").or_else(|| text.strip_prefix("0X"))?;
    (!digits.is_empty() && digits.bytes().all(|byte| byte.is_ascii_hexdigit())).then_some(digits)
}

/// The forms of `inet_aton`: up to four numbers, of which the last fills the bytes that remain.
fn parse_ipv4(text: &str) -> Option<Ipv4Addr> {
    let mut numbers = text.split('.').map(parse_number);
    let last = numbers.next_back()??;
    let (mut address, mut bits_left) = (0, u32::BITS);
    for number in numbers {
        bits_left = bits_left.checked_sub(8).filter(|&bits| bits > 0)?;
        address |= u32::from(u8::try_from(number?).ok()?) << bits_left;
    }
    (u64::from(last) >> bits_left == 0).then(|| Ipv4Addr::from_bits(address | last))
}

/// The C library reads a leading zero as octal, and people mean decimal. So such a number stands
/// only where the two agree.
fn parse_number(text: &str) -> Option<u32> {
    match hexadecimal_digits(text) {
        Some(digits) => u32::from_str_radix(digits, 16).ok(),
        None => text.parse().ok().filter(|&number| number < 8 || !text.starts_with('0')),
    }
}
